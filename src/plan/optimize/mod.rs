//! The optimizer's passes. None changes a result, adds an error or repeats a side effect.
//!
//! Three more gains need no pass of their own. Typing drops the fields that nothing reads. A node with several
//! consumers runs once, unless it is a cheap scan. What does not depend on a loop's variables is outside the loop.

mod balance;
mod exchanges;
mod filters;
mod join_all;
mod join_chains;
mod join_order;
mod joins;
mod partitions;
mod ranges;
mod rankings;
mod scans;
mod terms;

pub use balance::hand_out_scans;
pub use exchanges::{combine_before_exchanges, keep_only_the_top, reuse_partitioning};
pub use filters::filter_before_exchanges;
pub use join_all::{Links, order_joins};
pub use join_chains::gather_joins;
pub use join_order::MAX_TABLES;
pub use joins::{choose_join_sides, update_solutions_in_place};
pub use ranges::search_ranges;
pub use rankings::rank_scans;
pub use scans::{read_again_for_joins, tell_scans};
pub use terms::push_terms_down;

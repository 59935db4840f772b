//! The `over` node: for each record, columns that depend on its place among the others of its group.
//!
//! No worker runs it: [`expand`] spells it out.

mod expand;

use serde::{Deserialize, Serialize};

pub(super) use expand::expand;

use super::{Aggregation, Expr, Key, Need, Order};
use crate::error::{Error, Result};
use crate::fail;
use crate::function::compile::Call;
use crate::value::Value;

/// Gives `(record, (columns…))`. It places its input itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Over {
    /// Without one, all records are one group.
    pub key: Option<Key>,
    /// Without one, a group's records stay in the order in which they come.
    pub order: Order,
    pub columns: Vec<Analytic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a plan has few")]
pub enum Analytic {
    /// Without a frame, it takes the rows up to this one if there is an order, and else all.
    Aggregate(Aggregation, Option<Frame>),
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    /// Which of so many tiles the row is in.
    Ntile(i64),
    /// The value so many rows on, or the default where the group has no such row.
    Shift {
        of: Expr,
        by: i64,
        default: Value,
    },
    FillForward(Expr),
}

/// The rows of its group that an aggregate takes for one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Rows(Bounds<i64>),
    /// By how far their key lies from the row's own, in the direction of the order.
    Range(Bounds<Expr>),
}

/// Both are included. None is the group's own start or end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds<T> {
    pub from: Option<T>,
    pub to: Option<T>,
}

/// Takes `(carried, state, (key, from, to))` in the order of the groups, and gives `(carried, is_empty, result)` for each
/// row's frame. What is carried starts with the row's number in its group. The keys are there only for a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slide {
    pub extent: Extent,
    pub method: Sliding,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Extent {
    Rows(Bounds<i64>),
    Range { bounds: Bounds<()>, descends: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "most frames merge")]
pub enum Sliding {
    /// The result is the frame's states, reduced in their order.
    Merge(Call),
    /// The states are values, which are counted in and out.
    Count { need: Need, fraction: f64 },
}

impl Analytic {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Analytic::Aggregate(aggregation, _) => aggregation.exprs_mut(),
            Analytic::Shift { of, .. } | Analytic::FillForward(of) => vec![of],
            _ => Vec::new(),
        }
    }
}

impl Frame {
    pub const WHOLE: Frame = Frame::Rows(Bounds { from: None, to: None });
    const SO_FAR: Frame = Frame::Rows(Bounds { from: None, to: Some(0) });

    /// Whether it has a bound that is some way from the row's key, and so does arithmetic on that.
    fn has_distances(&self) -> bool {
        let Frame::Range(Bounds { from, to }) = self else { return false };
        from.iter().chain(to).any(|distance| *distance != Expr::int(0))
    }

    /// False where it surely has the row itself.
    fn may_be_empty(&self) -> bool {
        match self {
            Frame::Rows(Bounds { from, to }) => from.is_some_and(|from| from > 0) || to.is_some_and(|to| to < 0),
            Frame::Range(_) => self.has_distances(),
        }
    }
}

impl Over {
    pub fn check(&self, is_input_sorted: bool) -> Result<()> {
        for column in &self.columns {
            if let Analytic::Aggregate(aggregation, None) = column
                && is_input_sorted
                && self.order.is_empty()
            {
                let name = aggregation.function.name();
                let error = Error::new(format!("the rows were sorted earlier, so `{name}` needs a frame"));
                return Err(error.note("add `.rows((), 0)` for the rows so far, or `.rows((), ())` for all of them"));
            }
            let frame = if let Analytic::Aggregate(_, frame) = column { frame.as_ref() } else { None };
            let needing_order = match column {
                Analytic::Rank | Analytic::DenseRank | Analytic::PercentRank => Some("a rank"),
                _ => matches!(frame, Some(Frame::Range(_))).then_some("`range`"),
            };
            if let Some(what) = needing_order.filter(|_| self.order.is_empty()) {
                let error = Error::new(format!("{what} needs an order"));
                return Err(
                    error.note("call `sort_group` on the groups, or `sort_by` on the data set, right before `over`")
                );
            }
            if self.order.len() > 1 && frame.is_some_and(Frame::has_distances) {
                fail!("`range` measures along one sort key, but there are {}", self.order.len());
            }
        }
        Ok(())
    }
}

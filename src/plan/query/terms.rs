//! The terms that follow from others, and can go where those cannot.

use super::{Id, column, id_of, ids_in, substituted};
use crate::plan::Expr;
use crate::plan::logic::{AND, OR};

/// Whether it only compares columns with constants. Such a term cannot fail, and is the same for equal values of any type.
pub fn is_simple(term: &Expr) -> bool {
    match term {
        Expr::Call(name, terms) if name == AND || name == OR => terms.iter().all(is_simple),
        _ => term
            .as_comparison()
            .is_some_and(|(_, [subject, constant])| id_of(subject).is_some() && constant.is_literal()),
    }
}

/// Whether it needs no guard. Any other term might fail without those that come before it.
pub fn is_safe(term: &Expr) -> bool {
    is_simple(term) || is_null_test(term) || equal_columns(term).is_some()
}

/// Whether it asks if a column is null, or if it is not.
fn is_null_test(term: &Expr) -> bool {
    let Expr::Call(name, operands) = term else { return false };
    ["==", "!="].contains(&name.as_str()) && operands[1] == Expr::NULL && id_of(&operands[0]).is_some()
}

/// The terms that make up `term`. Those that all branches of an `OR` have are taken out of it.
pub fn factored(term: Expr) -> Vec<Expr> {
    let branches = match term {
        Expr::Call(name, terms) if name == AND => return terms.into_iter().flat_map(factored).collect(),
        Expr::Call(name, branches) if name == OR => branches,
        always if always == Expr::flag(true) => return Vec::new(),
        other => return vec![other],
    };
    let mut branches: Vec<_> = branches.into_iter().map(|branch| branch.split(AND)).collect();
    let is_shared = |term: &&Expr| is_safe(term) && branches.iter().all(|branch| branch.contains(term));
    let mut terms: Vec<_> = branches[0].iter().filter(is_shared).cloned().collect();
    branches.iter_mut().for_each(|branch| branch.retain(|term| !terms.contains(term)));
    terms.push(Expr::connect(OR, branches.into_iter().map(|branch| Expr::connect(AND, branch))));
    terms
}

/// What `term` requires of the columns that `is_own` picks out, if each of its branches requires something.
pub fn implied(term: &Expr, is_own: &impl Fn(&Id) -> bool) -> Option<Expr> {
    match term {
        _ if is_simple(term) && ids_in(term).all(is_own) => Some(term.clone()),
        Expr::Call(name, branches) if name == OR => {
            let of_each: Option<Vec<_>> = branches.iter().map(|branch| implied(branch, is_own)).collect();
            Some(Expr::connect(OR, of_each?))
        }
        Expr::Call(name, terms) if name == AND => {
            let own: Vec<_> = terms.iter().filter_map(|term| implied(term, is_own)).collect();
            (!own.is_empty()).then(|| Expr::connect(AND, own))
        }
        _ => None,
    }
}

fn equal_columns(term: &Expr) -> Option<[&Id; 2]> {
    let [a, b] = term.as_equality()?.sides;
    Some([id_of(a)?, id_of(b)?])
}

/// The simple terms on one column among `known`, on each other column that `equalities` make equal to it.
pub fn carried(known: &[Expr], equalities: &[Expr]) -> Vec<Expr> {
    let pairs: Vec<_> = equalities.iter().filter_map(equal_columns).flat_map(|[a, b]| [(a, b), (b, a)]).collect();
    let mut carried = Vec::new();
    for term in known.iter().filter(|term| is_simple(term)) {
        let Some(subject) = ids_in(term).next().filter(|first| ids_in(term).all(|id| id == *first)) else { continue };
        let mut reached = indexmap::IndexSet::from([subject]);
        let mut visited = 0;
        while let Some(from) = reached.get_index(visited).copied() {
            reached.extend(pairs.iter().filter(|(own, _)| *own == from).map(|(_, other)| *other));
            visited += 1;
        }
        for other in reached.into_iter().skip(1) {
            let copy = substituted(term, &|_| Some(column(other)));
            if !known.contains(&copy) && !carried.contains(&copy) {
                carried.push(copy);
            }
        }
    }
    carried
}

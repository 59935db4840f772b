//! Patterns that are only literals, choices of literals, groups and greedy runs of a class, as most for logs are.
//! They are matched without an automaton.
//!
//! Each run takes all that it can, and each choice the first that fits, as a regex engine does at first. So a match here
//! is the engine's match. Where going back might have helped, or a run meets a byte beyond ASCII, the engine decides.

use regex_syntax::hir::{Hir, HirKind, Look, Repetition};

use super::class::{Class, Window};

/// More starts than this are not tried, so that time stays linear.
const MAX_STARTS: usize = 16;
/// An automaton is quicker with more.
const MAX_CHOICES: usize = 12;

/// A literal, which may be empty, and what follows it.
#[derive(Default)]
struct Step {
    literal: Vec<u8>,
    then: Then,
}

#[derive(Default)]
enum Then {
    #[default]
    End,
    Run(Class, usize, usize),
    OneOf(Vec<Box<[u8]>>),
}

#[derive(Default)]
pub struct Runs {
    steps: Vec<Step>,
    is_at_start: bool,
    is_at_end: bool,
    /// Whether no step can help what follows by taking something else.
    is_decisive: bool,
    first_characters: u128,
    /// Where each group starts and ends, as a step and how far into its literal.
    groups: Vec<[(usize, usize); 2]>,
    /// Where each step started, in the last match.
    starts: Vec<usize>,
}

impl Runs {
    pub fn new(hir: &Hir, groups: usize) -> Option<Runs> {
        let mut runs =
            Runs { steps: vec![Step::default()], groups: vec![Default::default(); groups], ..Runs::default() };
        runs.add(hir)?;
        runs.groups[0][1] = runs.place();
        runs.is_decisive = runs.steps.iter().enumerate().all(|(at, step)| match &step.then {
            Then::Run(class, min, max) if min < max => first_characters(&runs.steps[at + 1..]) & class.members == 0,
            Then::OneOf(all) => all.iter().all(|one| all.iter().filter(|other| other.starts_with(one)).count() == 1),
            _ => true,
        });
        runs.first_characters = first_characters(&runs.steps);
        runs.starts = vec![0; runs.steps.len()];
        Some(runs)
    }

    /// The end of what has been added.
    fn place(&self) -> (usize, usize) {
        (self.steps.len() - 1, self.steps[self.steps.len() - 1].literal.len())
    }

    fn add(&mut self, hir: &Hir) -> Option<()> {
        let then = match hir.kind() {
            _ if self.is_at_end => return None,
            HirKind::Class(_) => Then::Run(Class::of(hir)?, 1, 1),
            HirKind::Alternation(choices) if choices.len() <= MAX_CHOICES => {
                let literal = |choice: &Hir| match choice.kind() {
                    HirKind::Literal(literal) => Some(literal.0.clone()),
                    _ => None,
                };
                Then::OneOf(choices.iter().map(literal).collect::<Option<_>>()?)
            }
            HirKind::Repetition(Repetition { min, max, greedy: true, sub }) => {
                Then::Run(Class::of(sub)?, *min as usize, max.map_or(usize::MAX, |max| max as usize))
            }
            other => {
                match other {
                    HirKind::Literal(literal) => self.steps.last_mut()?.literal.extend(&literal.0),
                    HirKind::Capture(group) => {
                        let start = self.place();
                        self.add(&group.sub)?;
                        self.groups[group.index as usize] = [start, self.place()];
                    }
                    HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.add(part))?,
                    HirKind::Look(Look::Start) if self.place() == (0, 0) => self.is_at_start = true,
                    HirKind::Look(Look::End) => self.is_at_end = true,
                    _ => return None,
                }
                return Some(());
            }
        };
        self.steps.last_mut()?.then = then;
        self.steps.push(Step::default());
        Some(())
    }

    /// The whole match and its groups, once [`Self::is_match`] has found them.
    #[inline]
    pub fn groups<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.groups.iter().map(move |bounds| {
            let [start, end] = bounds.map(|(step, offset)| self.starts[step] + offset);
            &text[start..end]
        })
    }

    /// `None` if the engine must say.
    #[inline]
    pub fn is_match(&mut self, text: &[u8]) -> Option<bool> {
        let mut from = 0;
        for _ in 0..MAX_STARTS {
            let rest = &text[from..];
            let skipped = match &self.steps[0] {
                _ if self.is_at_start => (from == 0).then_some(0),
                Step { literal, .. } if !literal.is_empty() => memchr::memchr(literal[0], rest),
                Step { then: Then::Run(_, 1.., _) | Then::OneOf(_), .. } => {
                    rest.iter().position(|byte| !byte.is_ascii() || self.first_characters >> byte & 1 == 1)
                }
                _ => Some(0),
            };
            let Some(start) = skipped.map(|skipped| from + skipped) else { return Some(false) };
            if match_at(self, text, start)? {
                return Some(true);
            }
            from = Some(start + 1).filter(|next| self.is_decisive && *next <= text.len())?;
        }
        None
    }
}

/// A whole window is tested for each step, since that need not wait for the step before.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn match_at(runs: &mut Runs, text: &[u8], mut at: usize) -> Option<bool> {
    const AVX2: bool = multiversion::target::target_cfg_f!(target_feature = "avx2");
    let mut spare = [0; Window::LEN];
    let padded = Window::padded(text, &mut spare);
    let mut window = Window::at(padded, at);
    for (Step { literal, then }, start) in runs.steps.iter().zip(&mut runs.starts) {
        *start = at;
        if !is_at(literal, text, at) {
            return Some(false);
        }
        at += literal.len();
        let (class, min, max) = match then {
            Then::End => break,
            Then::Run(class, min, max) => (class, min, max),
            Then::OneOf(choices) => {
                let Some(choice) = choices.iter().find(|choice| is_at(choice, text, at)) else { return Some(false) };
                at += choice.len();
                continue;
            }
        };
        let from = at;
        while at < text.len() {
            while at - window.start >= Window::LEN {
                window = Window::at(padded, window.start + Window::LEN);
            }
            let outsiders = class.outsiders::<AVX2>(&window) >> (at - window.start);
            if outsiders != 0 {
                at += outsiders.trailing_zeros() as usize;
                break;
            }
            at = window.start + Window::LEN;
            if at - from >= *max {
                break;
            }
        }
        if at - from >= *max {
            std::hint::cold_path();
            at = from + max;
        } else if text.get(at).is_some_and(|next| !next.is_ascii()) {
            return None;
        } else if at - from < *min {
            return Some(false);
        }
    }
    Some(!runs.is_at_end || at == text.len())
}

/// Literals are short, so this is quicker than a call.
#[inline(always)]
fn is_at(literal: &[u8], text: &[u8], at: usize) -> bool {
    text.get(at..at + literal.len()).is_some_and(|found| literal.iter().zip(found).all(|(a, b)| a == b))
}

/// The ASCII characters that a match of these steps may start with.
fn first_characters(steps: &[Step]) -> u128 {
    let first_of = |literal: &[u8]| 1u128.checked_shl(literal[0].into()).unwrap_or(0);
    match steps {
        [Step { literal, .. }, ..] if !literal.is_empty() => first_of(literal),
        [Step { then: Then::Run(class, min, _), .. }, rest @ ..] => {
            class.members | if *min == 0 { first_characters(rest) } else { 0 }
        }
        [Step { then: Then::OneOf(choices), .. }, ..] => choices.iter().fold(0, |all, choice| all | first_of(choice)),
        _ => 0,
    }
}

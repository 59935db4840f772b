//! Patterns that are only literals, groups and greedy runs of a class, as most for logs are, matched without an automaton.
//!
//! Each run takes all that it can, which is also a regex engine's first choice. So a match here is the engine's match.
//! Where giving some back might have helped, or a run meets a byte beyond ASCII, the engine decides.

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

/// More starts than this are not tried, so that time stays linear.
const MAX_STARTS: usize = 16;

pub type Members = Box<[bool; 256]>;

enum Step {
    Literal(Box<[u8]>),
    Run {
        members: Members,
        min: usize,
        max: usize,
    },
    /// Notes the position, as the start or end of a group.
    Mark(usize),
    Start,
    End,
}

pub struct Runs {
    steps: Vec<Step>,
    /// Whether no run can help what follows by giving some back.
    is_decisive: bool,
    /// Each group's start and end, after a match.
    pub marks: Vec<usize>,
}

/// The ASCII characters of a class.
pub fn members(hir: &Hir) -> Option<Members> {
    let is_member = |byte: u8| match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            Some(class.ranges().iter().any(|range| (range.start()..=range.end()).contains(&char::from(byte))))
        }
        HirKind::Literal(literal) if literal.0.len() == 1 => Some(literal.0[0] == byte),
        _ => None,
    };
    is_member(0).map(|_| Box::new(std::array::from_fn(|byte| byte < 128 && is_member(byte as u8) == Some(true))))
}

fn add_steps(hir: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Literal(literal) => steps.push(Step::Literal(literal.0.clone())),
        HirKind::Class(_) => steps.push(Step::Run { members: members(hir)?, min: 1, max: 1 }),
        HirKind::Repetition(Repetition { min, max, greedy: true, sub }) => steps.push(Step::Run {
            members: members(sub)?,
            min: *min as usize,
            max: max.map_or(usize::MAX, |max| max as usize),
        }),
        HirKind::Capture(group) => {
            steps.push(Step::Mark(2 * group.index as usize));
            add_steps(&group.sub, steps)?;
            steps.push(Step::Mark(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| add_steps(part, steps))?,
        HirKind::Look(Look::Start) => steps.push(Step::Start),
        HirKind::Look(Look::End) => steps.push(Step::End),
        _ => return None,
    }
    Some(())
}

/// Whether the steps cannot match text that starts with one of these characters.
fn excludes(steps: &[Step], members: &Members) -> bool {
    match steps {
        [] | [Step::End, ..] => true,
        [Step::Start, ..] => false,
        [Step::Mark(_), rest @ ..] => excludes(rest, members),
        [Step::Literal(literal), ..] => !members[usize::from(literal[0])],
        [Step::Run { members: next, min, .. }, rest @ ..] => {
            (0..128).all(|byte| !(members[byte] && next[byte])) && (*min > 0 || excludes(rest, members))
        }
    }
}

impl Runs {
    pub fn new(hir: &Hir, groups: usize) -> Option<Runs> {
        let mut steps = Vec::new();
        add_steps(hir, &mut steps)?;
        let is_decisive = steps.iter().enumerate().all(|(at, step)| match step {
            Step::Run { members, min, max } if min < max => excludes(&steps[at + 1..], members),
            _ => true,
        });
        Some(Runs { steps, is_decisive, marks: vec![0; 2 * groups] })
    }

    /// Whether there is a match from `from` on, or `None` if the engine must say.
    #[inline]
    pub fn find(&mut self, text: &[u8], mut from: usize) -> Option<bool> {
        for _ in 0..MAX_STARTS {
            let rest = &text[from..];
            let skipped = match self.steps.iter().find(|step| !matches!(step, Step::Mark(_)))? {
                Step::Literal(literal) => memchr::memchr(literal[0], rest),
                Step::Run { members, min: 1.., .. } => {
                    rest.iter().position(|byte| members[usize::from(*byte)] || !byte.is_ascii())
                }
                Step::Start => (from == 0).then_some(0),
                _ => Some(0),
            };
            let Some(start) = skipped.map(|skipped| from + skipped) else { return Some(false) };
            if self.match_at(text, start)? {
                return Some(true);
            }
            from = Some(start + 1).filter(|next| self.is_decisive && *next <= text.len())?;
        }
        None
    }

    #[inline]
    fn match_at(&mut self, text: &[u8], start: usize) -> Option<bool> {
        let mut at = start;
        for step in &self.steps {
            let rest = &text[at..];
            at += match step {
                Step::Literal(literal)
                    if literal.len() <= rest.len() && literal.iter().zip(rest).all(|(a, b)| a == b) =>
                {
                    literal.len()
                }
                Step::Run { members, min, max } => {
                    let most = rest.len().min(*max);
                    let len = rest[..most].iter().position(|byte| !members[usize::from(*byte)]).unwrap_or(most);
                    if len < most && !rest[len].is_ascii() {
                        return None;
                    } else if len < *min {
                        return Some(false);
                    }
                    len
                }
                Step::Mark(mark) => {
                    self.marks[*mark] = at;
                    0
                }
                Step::Start if at == 0 => 0,
                Step::End if rest.is_empty() => 0,
                _ => return Some(false),
            };
        }
        (self.marks[0], self.marks[1]) = (start, at);
        Some(true)
    }
}

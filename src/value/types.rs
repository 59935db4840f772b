//! Static types. A type describes a set of values exactly: `1` stays an integer in a `long | double`.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Names, Value};
use crate::error::Result;
use crate::fail;

const MAX_FIELDS: usize = 100_000;
/// Longer arrays are laid out as lists.
const MAX_TUPLE_WORDS: usize = 256;
/// A union with more members becomes `any`.
const MAX_UNION_MEMBERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// No value at all: the element of an empty list.
    Never,
    Null,
    Bool,
    Int,
    Float,
    Char,
    Str,
    Time,
    Duration,
    /// An encoded [`Value`], or JSON. What it is can only be found out from each record.
    Any,
    Tuple(Arc<[Type]>),
    List(Arc<Type>),
    Row(Names, Arc<[Type]>),
    Map(Arc<Type>),
    /// Members of different kinds, with null last. The words are a tag, then every member's; unused ones are zero.
    Union(Arc<[Type]>),
    /// A field that nothing reads, and that therefore takes no room. See [`Reads`].
    Unread(u32),
    /// A closure, range or context, which exists only while compiling.
    Handle(u32),
}

pub struct Column {
    pub name: String,
    pub offset: usize,
    pub ty: Type,
}

impl Type {
    /// Starts the name of a field that follows a JSON object through a plan. The rest is its path in the record.
    pub const MARK: &str = "\0object";

    pub fn tuple(fields: impl IntoIterator<Item = Type>) -> Type {
        Type::Tuple(fields.into_iter().collect())
    }

    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    /// How rows of this type are laid out in a stream, which may have event time.
    pub fn with_trailer(&self, has_event_time: bool) -> Type {
        if has_event_time { Type::tuple([self.clone(), Type::tuple([Type::Int, Type::Int])]) } else { self.clone() }
    }

    pub fn nullable(&self) -> Type {
        self.unify(&Type::Null, &Reads::default())
    }

    /// The narrowest type that holds `value`.
    pub fn of(value: &Value) -> Type {
        match value {
            Value::Null => Type::Null,
            Value::Bool(_) => Type::Bool,
            Value::Int(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Char(_) => Type::Char,
            Value::Str(_) => Type::Str,
            Value::Time(_) => Type::Time,
            Value::Duration(_) => Type::Duration,
            Value::Array(items) => {
                let tuple = (items.len() <= MAX_TUPLE_WORDS).then(|| Type::tuple(items.iter().map(Type::of)));
                tuple.filter(|t| t.width() <= MAX_TUPLE_WORDS).unwrap_or_else(|| Type::list(Type::of_all(items)))
            }
            Value::Row(names, fields) => Type::Row(names.clone(), fields.iter().map(Type::of).collect()),
            Value::Map(entries) => Type::Map(Arc::new(Type::of_all(entries.values()))),
        }
    }

    pub fn of_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Type {
        let reads = Reads::default();
        values.into_iter().fold(Type::Never, |all, value| all.unify(&Type::of(value), &reads))
    }

    /// How many 64-bit words a value takes.
    pub fn width(&self) -> usize {
        match self {
            Type::Never | Type::Null | Type::Unread(_) | Type::Handle(_) => 0,
            Type::Bool | Type::Int | Type::Float | Type::Char | Type::Time | Type::Duration => 1,
            Type::Str | Type::Any => 2,
            Type::List(_) | Type::Map(_) => 3,
            Type::Tuple(fields) | Type::Row(_, fields) => fields.iter().map(Type::width).sum(),
            Type::Union(members) => 1 + members.iter().map(Type::width).sum::<usize>(),
        }
    }

    /// The fields of a tuple or row, or the members of a union.
    pub fn parts(&self) -> &[Type] {
        match self {
            Type::Tuple(parts) | Type::Row(_, parts) | Type::Union(parts) => parts,
            _ => &[],
        }
    }

    /// Each of [`Self::parts`] with the offset of its first word.
    pub fn offsets(&self) -> impl Iterator<Item = (usize, &Type)> {
        let first = usize::from(matches!(self, Type::Union(_)));
        self.parts().iter().scan(first, |next, part| Some((std::mem::replace(next, *next + part.width()), part)))
    }

    /// A record as a table has it: its fields, or else itself.
    pub fn columns(&self) -> Vec<Column> {
        let column = |name, (offset, ty): (usize, &Type)| Column { name, offset, ty: ty.clone() };
        match self {
            Type::Row(names, _) => {
                names.iter().cloned().zip(self.offsets()).map(|(name, field)| column(name, field)).collect()
            }
            Type::Tuple(_) => {
                self.offsets().enumerate().map(|(position, field)| column(format!("f{position}"), field)).collect()
            }
            _ => vec![column("value".into(), (0, self))],
        }
    }

    /// A union's members, or else this type alone.
    pub fn members(&self) -> &[Type] {
        match self {
            Type::Union(members) => members,
            Type::Never => &[],
            other => std::slice::from_ref(other),
        }
    }

    /// The same tuple or row with other field types.
    pub fn with_fields(&self, fields: impl IntoIterator<Item = Type>) -> Type {
        match self {
            Type::Row(names, _) => Type::Row(names.clone(), fields.into_iter().collect()),
            _ => Type::tuple(fields),
        }
    }

    /// What a list holds. A map holds pairs of key and value.
    pub fn element(&self) -> Option<Type> {
        match self {
            Type::List(element) => Some(Type::clone(element)),
            Type::Map(value) => Some(Type::tuple([Type::Str, Type::clone(value)])),
            _ => None,
        }
    }

    pub fn children(&self) -> &[Type] {
        match self {
            Type::List(inner) | Type::Map(inner) => std::slice::from_ref(inner),
            other => other.parts(),
        }
    }

    pub fn contains(&self, test: &dyn Fn(&Type) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.contains(test))
    }

    /// The names of each row in it, itself included.
    pub fn rows(&self) -> Vec<&Names> {
        let own = if let Type::Row(names, _) = self { Some(names) } else { None };
        own.into_iter().chain(self.children().iter().flat_map(Type::rows)).collect()
    }

    /// Refuses a type that no table has, such as that of a tuple which is doubled again and again.
    pub fn check_size(&self) -> Result<()> {
        fn fits(ty: &Type, room: &mut usize) -> bool {
            *room = room.saturating_sub(usize::from(!matches!(ty, Type::Union(_))));
            let mut children = ty.children().iter();
            // A field that may be null counts once.
            let is_nullable = matches!(ty.members(), [_, .., Type::Null]);
            if is_nullable {
                children.next_back();
            }
            *room > 0 && children.all(|child| fits(child, room))
        }
        if !fits(self, &mut (MAX_FIELDS + 2)) {
            fail!("a record may have at most {MAX_FIELDS} fields, nested ones included; use a list for more");
        }
        Ok(())
    }

    pub fn depth(&self) -> usize {
        1 + self.children().iter().map(Type::depth).max().unwrap_or(0)
    }

    /// False for the records of an input that is known to be empty.
    pub fn has_values(&self) -> bool {
        *self != Type::Never && self.parts().iter().all(Type::has_values)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int | Type::Float)
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Type::Tuple(_) | Type::List(_))
    }

    /// As [`Value::kind`].
    pub fn kind(&self) -> &'static str {
        match self {
            Type::Null => "null",
            Type::Bool => "boolean",
            Type::Int => "long",
            Type::Float => "double",
            Type::Char => "char",
            Type::Str => "string",
            Type::Time => "time",
            Type::Duration => "duration",
            Type::Tuple(_) | Type::List(_) => "array",
            Type::Row(..) => "row",
            Type::Map(_) => "map",
            _ => "any",
        }
    }

    /// Whether one member of a union serves for both.
    pub fn same_kind(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Row(a, _), Type::Row(b, _)) => a == b,
            _ => self.kind() == other.kind(),
        }
    }

    /// The narrowest type that holds the values of both.
    pub fn unify(&self, other: &Type, reads: &Reads) -> Type {
        match (self, other) {
            _ if self == other => self.clone(),
            (Type::Never, only) | (only, Type::Never) => only.clone(),
            // The compiler refuses whatever holds one.
            (Type::Handle(_), Type::Handle(_)) => self.clone(),
            (Type::Unread(_), _) => reads.read(self).unify(other, reads),
            (_, Type::Unread(_)) => self.unify(&reads.read(other), reads),
            (Type::Any, other) | (other, Type::Any) => {
                // A value of any type is whole.
                reads.read_all(other);
                Type::Any
            }
            (Type::Tuple(a), Type::Tuple(b)) | (Type::Row(_, a), Type::Row(_, b))
                if a.len() == b.len() && self.same_kind(other) =>
            {
                self.with_fields(a.iter().zip(b.iter()).map(|(a, b)| a.unify(b, reads)))
            }
            _ if self.is_array() && other.is_array() => {
                Type::list(Type::unify_all(self.children().iter().chain(other.children()), reads))
            }
            (Type::Map(a), Type::Map(b)) => Type::Map(Arc::new(a.unify(b, reads))),
            _ => {
                let mut members = self.members().to_vec();
                for new in other.members() {
                    match members.iter_mut().find(|member| member.same_kind(new)) {
                        Some(member) => *member = member.unify(new, reads),
                        None => members.push(new.clone()),
                    }
                }
                members.sort_by_key(|member| (*member == Type::Null, member.kind() != "long", member.kind()));
                if members.len() > MAX_UNION_MEMBERS { Type::Any } else { Type::Union(members.into()) }
            }
        }
    }

    pub fn unify_all<'a>(types: impl IntoIterator<Item = &'a Type>, reads: &Reads) -> Type {
        types.into_iter().fold(Type::Never, |all, next| all.unify(next, reads))
    }

    /// Rewrites each field that is not itself a tuple or row.
    pub fn map_leaves(&self, rewrite: &mut dyn FnMut(&Type) -> Type) -> Type {
        match self {
            Type::Tuple(fields) | Type::Row(_, fields) => {
                self.with_fields(fields.iter().map(|field| field.map_leaves(rewrite)))
            }
            leaf => rewrite(leaf),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |types: &[Type], separator| types.iter().map(Type::to_string).collect::<Vec<_>>().join(separator);
        match self {
            Type::Never => f.write_str("nothing"),
            Type::Unread(_) => f.write_str("_"),
            Type::Tuple(fields) => write!(f, "({})", joined(fields, ", ")),
            Type::List(element) => write!(f, "[{element}]"),
            Type::Map(value) => write!(f, "map<{value}>"),
            Type::Row(names, fields) => {
                let fields = names.iter().zip(fields.iter()).map(|(name, ty)| format!("{name}: {ty}"));
                write!(f, "{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            Type::Union(members) => match &members[..] {
                [only, Type::Null] => write!(f, "{only}?"),
                _ => f.write_str(&joined(members, " | ")),
            },
            scalar => f.write_str(scalar.kind()),
        }
    }
}

/// Finds out which fields a plan reads.
///
/// The planner hides each field behind a [`Type::Unread`] and types the plan. Whatever needs to know more of a
/// field than that it can be moved calls [`Reads::read`], which leaves a mark. Unmarked fields are dropped.
#[derive(Default)]
pub struct Reads(RefCell<Vec<(Type, bool)>>);

impl Reads {
    pub fn hide(&self, ty: &Type) -> Type {
        let mut fields = self.0.borrow_mut();
        fields.push((ty.clone(), false));
        Type::Unread(fields.len() as u32 - 1)
    }

    /// The type behind `ty`. Its own fields may still be hidden.
    pub fn read(&self, ty: &Type) -> Type {
        let mut ty = ty.clone();
        while let Type::Unread(id) = ty {
            let field = &mut self.0.borrow_mut()[id as usize];
            field.1 = true;
            ty = field.0.clone();
        }
        ty
    }

    /// `ty` with nothing hidden, at any depth.
    pub fn read_all(&self, ty: &Type) -> Type {
        match self.read(ty) {
            Type::List(element) => Type::list(self.read_all(&element)),
            Type::Map(value) => Type::Map(Arc::new(self.read_all(&value))),
            Type::Union(members) => Type::Union(members.iter().map(|member| self.read_all(member)).collect()),
            record @ (Type::Tuple(_) | Type::Row(..)) => record.map_leaves(&mut |leaf| self.read_all(leaf)),
            scalar => scalar,
        }
    }

    /// The type behind `ty`, without a mark. Once the plan is typed, there is none.
    pub fn peek(&self, ty: &Type) -> Type {
        match ty {
            Type::Unread(id) if let Some((hidden, _)) = self.0.borrow().get(*id as usize) => self.peek(hidden),
            _ => ty.clone(),
        }
    }

    pub fn was_read(&self, hidden: &Type) -> bool {
        !matches!(hidden, Type::Unread(id) if !self.0.borrow()[*id as usize].1)
    }
}

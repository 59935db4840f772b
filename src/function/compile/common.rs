//! Gives a value that may be of several kinds the one type that a column of SQL has.

use super::emitter::Emitter;
use super::val::Val;
use super::{Emit, unsupported};
use crate::value::{Reads, Type};

/// Numbers become the widest among them, or texts if any is one. Texts beside times are read as times.
fn common_type(ty: &Type) -> Type {
    let members = ty.members();
    let time = members.iter().find(|member| member.is_time());
    let own = |member: &Type| match member {
        Type::Tuple(fields) | Type::Row(_, fields) => member.with_fields(fields.iter().map(common_type)),
        Type::List(item) => Type::list(common_type(item)),
        Type::Str if let Some(time) = time => time.clone(),
        number if number.is_number() && members.contains(&Type::Str) => Type::Str,
        number if number.is_number() && members.contains(&Type::Float) => Type::Float,
        other => other.clone(),
    };
    Type::unify_all(&members.iter().map(own).collect::<Vec<_>>(), &Reads::default()).settled()
}

impl Emitter<'_, '_> {
    pub fn as_common_type(&mut self, value: &Val) -> Emit {
        let ty = self.reads.peek(&value.ty);
        if common_type(&ty) == ty {
            return Ok(value.clone());
        }
        let value = self.reveal_all(value);
        self.converted(&value, &common_type(&value.ty))
    }

    fn converted(&mut self, value: &Val, target: &Type) -> Emit {
        if value.ty == *target {
            return Ok(value.clone());
        }
        self.members(value, &mut |emitter, member| {
            let alike = emitter.converted_member(member, target.members())?;
            emitter.coerce(&alike, target)
        })
    }

    /// A value of one kind, as one that fits the `targets`.
    fn converted_member(&mut self, value: Val, targets: &[Type]) -> Emit {
        let of_its_kind = targets.iter().find(|target| target.kind() == value.ty.kind());
        match (&value.ty, of_its_kind) {
            (Type::Tuple(_) | Type::Row(..), Some(target @ (Type::Tuple(types) | Type::Row(_, types))))
                if value.ty.same_kind(target) =>
            {
                let fields = value.parts().into_iter().zip(types.iter()).map(|(field, ty)| self.converted(&field, ty));
                Ok(Val::shaped_like(target, &fields.collect::<Emit<Vec<_>>>()?))
            }
            (Type::List(item), Some(target)) if **item != Type::Never => {
                self.convert_elements(&value, target, Self::converted)
            }
            (Type::Str, None) => {
                let Some(time) = targets.iter().find(|target| target.is_time()) else {
                    return unsupported("this text");
                };
                let parsed = self.helper(if *time == Type::DATE { "parse_date" } else { "parse_time" }, &[&value]);
                self.coerce(&parsed, time)
            }
            (number, None) if number.is_number() && targets.contains(&Type::Str) => self.text(&value),
            (number, None) if number.is_number() && targets.contains(&Type::Float) => {
                Ok(Val::new(Type::Float, [self.float(&value)]))
            }
            _ => Ok(value),
        }
    }
}

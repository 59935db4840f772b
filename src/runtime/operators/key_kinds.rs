//! Notices a join of string keys with number keys, where only the records tell which a key is.

use foldhash::HashMap;

use crate::error::Result;
use crate::plan::unequal_keys;
use crate::value::ops::as_float;
use crate::value::{Type, Value, ordered_float, spelt_number};

/// In which forms keys have come.
#[derive(Clone, Copy, Default, PartialEq)]
struct Forms {
    text: bool,
    number: bool,
}

impl Forms {
    fn add(&mut self, key: &Value) {
        self.text |= matches!(key, Value::Str(_));
        self.number |= matches!(key, Value::Int(_) | Value::Float(_));
    }

    fn has_that_of(self, key: &Value) -> bool {
        if let Value::Str(_) = key { self.text } else { self.number }
    }
}

pub struct KeyKinds {
    /// For each number that the held side has or spells.
    held: HashMap<u64, Forms>,
    /// For the held side and the passing one, unless the keys' type says that they may mix.
    sides: Option<[Forms; 2]>,
}

fn number_of(key: &Value) -> Option<u64> {
    as_float(key).or_else(|| as_float(&spelt_number(key)?)).map(ordered_float)
}

impl KeyKinds {
    /// `None` where a key's type tells what it is.
    pub fn new(key: &Type) -> Option<KeyKinds> {
        let mixes = |ty: &Type| ty.members().contains(&Type::Str) && ty.members().iter().any(Type::is_number);
        let is_unknown = key.contains(&|ty| *ty == Type::Any);
        let sides = is_unknown.then(Default::default);
        (is_unknown || key.contains(&mixes)).then(|| KeyKinds { held: HashMap::default(), sides })
    }

    pub fn hold(&mut self, key: &Value) {
        self.sides.iter_mut().for_each(|[held, _]| held.add(key));
        if let Some(number) = number_of(key) {
            self.held.entry(number).or_default().add(key);
        }
    }

    /// Refuses a key that is held only in the other form.
    pub fn pass(&mut self, key: &Value) -> Result<()> {
        self.sides.iter_mut().for_each(|[_, passing]| passing.add(key));
        match number_of(key).and_then(|number| self.held.get(&number)) {
            Some(forms) if !forms.has_that_of(key) => Err(unequal_keys(&Type::Str, &Type::Int)),
            _ => Ok(()),
        }
    }

    /// Refuses a side of only strings beside one of only numbers.
    pub fn finish(&self) -> Result<()> {
        match self.sides {
            Some([held, passing])
                if held.text != held.number && passing == (Forms { text: held.number, number: held.text }) =>
            {
                Err(unequal_keys(&Type::Str, &Type::Int))
            }
            _ => Ok(()),
        }
    }

    pub fn bytes(&self) -> usize {
        self.held.capacity() * size_of::<(u64, Forms)>()
    }

    pub fn forget_held(&mut self) {
        self.held = HashMap::default();
    }
}

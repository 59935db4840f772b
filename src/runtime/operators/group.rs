//! Brings each key's records together as a list. It holds all of its input, and emits when that ends.

use super::order;
use super::spilling::Table;
use crate::connector::Progress;
use crate::error::Result;
use crate::function::compile::NEW_GROUP;
use crate::runtime::chain::{Operator, Output, SLICE};
use crate::runtime::context::Site;
use crate::runtime::keys::KeyTable;
use crate::value::list::List;
use crate::value::{KeyCodec, RowStore, Rows, Type, reserve_generously};

/// One input's keyed rows, each with its key's number.
pub struct Side {
    pub store: RowStore,
    pub record_width: usize,
    codec: KeyCodec,
    numbers: Vec<u32>,
    scratch: Vec<u64>,
}

/// A side's records, key after key.
#[derive(Default)]
pub struct Arranged {
    pub words: Vec<u64>,
    /// Where each key's records start, and where the last one's end.
    pub starts: Vec<u32>,
}

impl Side {
    pub fn new(keyed: &Type) -> Side {
        let (record_width, codec) = (keyed.parts()[0].width(), KeyCodec::new(keyed, 0..1));
        Side { store: RowStore::new(keyed), record_width, codec, numbers: Vec::new(), scratch: Vec::new() }
    }

    pub fn add(&mut self, rows: Rows, keys: &mut KeyTable) {
        keys.read_as(&self.codec);
        reserve_generously(&mut self.numbers, rows.len);
        for rows in rows.chunks(SLICE) {
            keys.add(rows, &mut self.scratch);
            self.numbers.extend(self.scratch.iter().map(|number| (number & !NEW_GROUP) as u32));
        }
        self.store.extend(rows);
    }

    /// With what arranging takes.
    pub fn bytes(&self) -> usize {
        self.store.bytes() + self.store.len * (12 + 8 * self.record_width)
    }

    /// Moves the records out. They keep their order within a key, unless they are sorted by `order`.
    pub fn arrange(&mut self, keys: usize, order: Option<&KeyCodec>) -> Arranged {
        let (rows, mut starts) = (self.store.rows(), vec![0u32; keys + 2]);
        self.numbers.iter().for_each(|number| starts[*number as usize + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut places = std::mem::take(&mut self.numbers);
        for number in &mut places {
            let next = &mut starts[*number as usize + 1];
            *number = std::mem::replace(next, *next + 1);
        }
        starts.pop();
        if let Some(order) = order {
            let mut entries = vec![0; rows.len];
            places.iter().enumerate().for_each(|(row, place)| entries[*place as usize] = row as u64);
            starts
                .windows(2)
                .for_each(|ends| order::sort(rows, order, &mut entries[ends[0] as usize..ends[1] as usize]));
            entries.iter().enumerate().for_each(|(place, row)| places[*row as usize] = place as u32);
        }
        let mut words = vec![0; rows.len * self.record_width];
        rows.scatter(&places, self.record_width, &mut words);
        (self.store.words, self.store.len) = (Vec::new(), 0);
        Arranged { words, starts }
    }

    pub fn clear(&mut self) {
        self.store.clear();
        self.numbers = Vec::new();
    }
}

pub struct Group {
    keys: KeyTable,
    sides: Vec<(Side, Option<KeyCodec>)>,
    arranged: Vec<Arranged>,
    gives_empty: bool,
    emitted: usize,
}

impl Group {
    pub fn new(ports: &[Type], orders: &[Vec<bool>], gives_empty: bool, site: &Site) -> Group {
        let order =
            |keyed, descending: &Vec<bool>| (!descending.is_empty()).then(|| KeyCodec::ordered(keyed, 1, descending));
        let sides = ports.iter().zip(orders).map(|(keyed, descending)| (Side::new(keyed), order(keyed, descending)));
        let keys = KeyTable::new(KeyCodec::new(&ports[0], 0..1), site.memory.budget);
        Group { keys, sides: sides.collect(), arranged: Vec::new(), gives_empty, emitted: 0 }
    }
}

impl Operator for Group {
    fn push(&mut self, port: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.sides[port].0.add(rows, &mut self.keys);
        Ok(())
    }

    fn produce(&mut self, out: &mut Output) -> Result<Progress> {
        let groups = self.keys.len.max(usize::from(self.gives_empty));
        if self.arranged.is_empty() {
            self.arranged = self.sides.iter_mut().map(|(side, order)| side.arrange(groups, order.as_ref())).collect();
        }
        let (next, mut words) = (self.emitted..groups.min(self.emitted + SLICE), Vec::new());
        for group in next.clone() {
            for (Arranged { words: records, starts }, (side, _)) in self.arranged.iter().zip(&self.sides) {
                let (start, end) = (starts[group] as usize, starts[group + 1] as usize);
                words.extend(List::fixed(&records[start * side.record_width..], end - start).to_words());
            }
        }
        self.emitted = next.end;
        out.push(Rows::new(&words, 3 * self.sides.len(), next.len()))?;
        Ok(if next.is_empty() { Progress::Done } else { Progress::More })
    }
}

impl Table for Group {
    fn bytes(&self) -> usize {
        self.keys.bytes() + self.sides.iter().map(|(side, _)| side.bytes()).sum::<usize>()
    }

    fn keys(&self) -> usize {
        self.keys.len
    }

    fn held(&self, port: usize) -> Rows<'_> {
        self.sides[port].0.store.rows()
    }

    fn clear(&mut self) {
        self.keys.clear();
        self.sides.iter_mut().for_each(|(side, _)| side.clear());
        (self.arranged, self.emitted) = (Vec::new(), 0);
    }
}

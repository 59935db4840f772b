//! From an expression to the IR that closures have, and so to their compiler.

use super::{Expr, Field, Routine, logic};
use crate::error::Span;
use crate::function::Function;
use crate::function::builtin::RECORD;
use crate::function::ir::{self, Access, Kind, Link};
use crate::value::{Type, Value};

impl Expr {
    /// A function of one record. Plans show it as `label`, and its failures are placed at `span`.
    pub fn function(&self, label: &str, span: Span) -> Function {
        if let Some(closure) = self.as_closure() {
            return closure.clone();
        }
        let mut writer = Writer::default();
        let body = writer.expr(self);
        Function::builtin(label, body, writer.closures, span)
    }

    /// The closure, where it only hands the record to one.
    pub fn as_closure(&self) -> Option<&Function> {
        match self {
            Expr::Closure(function, arguments) if matches!(arguments[..], [Expr::Record]) => Some(function),
            _ => None,
        }
    }

    /// Its type, unless it could fail on a record of this type.
    pub fn type_if_total(&self, record: &Type) -> Option<Type> {
        if !self.is_plain() {
            return None;
        }
        self.function("", Span::NONE).type_if_total(record)
    }
}

fn call(name: &str, arguments: impl Into<Vec<ir::Expr>>) -> ir::Expr {
    Kind::Call(name.into(), arguments.into()).into()
}

fn constant(value: Value) -> ir::Expr {
    Kind::Constant(value).into()
}

fn declare(name: &str, value: ir::Expr) -> ir::Expr {
    Kind::Let { name: name.into(), value: value.into(), constant: false }.into()
}

fn link(access: Access, argument: ir::Expr) -> Vec<Link> {
    vec![Link { access, arguments: vec![argument], optional: false, span: Span::NONE }]
}

fn for_each(item: &str, iterable: ir::Expr, body: Kind) -> ir::Expr {
    Kind::For { item: item.into(), counter: None, iterable: iterable.into(), body: Box::new(body.into()) }.into()
}

/// A field that can be taken in one step with its neighbours.
struct Pick<'a> {
    of: &'a Expr,
    field: &'a Field,
    function: &'static str,
}

fn as_pick(expr: &Expr) -> Option<Pick<'_>> {
    match expr {
        Expr::Field(of, field) => Some(Pick { of, field, function: "pick$" }),
        Expr::FieldOrNull(of, field) => Some(Pick { of, field, function: "pick_or_null$" }),
        _ => None,
    }
}

fn are_picked_together(a: &Expr, b: &Expr) -> bool {
    let Some((a, b)) = as_pick(a).zip(as_pick(b)) else { return false };
    a.function == b.function && a.of.path().is_some_and(|path| Some(path) == b.of.path())
}

#[derive(Default)]
struct Writer {
    closures: Vec<Function>,
}

impl Writer {
    fn all(&mut self, all: &[Expr]) -> Vec<ir::Expr> {
        all.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> ir::Expr {
        let kind = match expr {
            Expr::Record => return ir::Expr::variable(RECORD),
            Expr::Field(of, field) => return call("field_at", [self.expr(of), constant(field.into())]),
            Expr::FieldOrNull(..) => {
                return call("field_at", [self.picked(std::slice::from_ref(expr)), constant(Value::Int(0))]);
            }
            Expr::Literal(value) => Kind::Constant(value.clone()),
            Expr::Null(ty) => Kind::Widen(constant(Value::Null).into(), ty.nullable()),
            Expr::Cast(value, Type::Int) => return call("to_int", [self.expr(value)]),
            Expr::Cast(value, Type::Float) => return call("to_float", [self.expr(value)]),
            Expr::Cast(value, Type::Str) => return call("to_string", [self.expr(value)]),
            Expr::Cast(value, ty) => Kind::Widen(self.expr(value).into(), ty.clone()),
            Expr::If(parts) => Kind::If(Box::new(parts.each_ref().map(|part| self.expr(part)))),
            Expr::Call(name, operands) => match name.as_str() {
                "&&" => Kind::And(self.all(operands)),
                "||" => Kind::Or(self.all(operands)),
                logic::AND | logic::OR => return self.connected(operands, name == logic::OR),
                "??" => Kind::Coalesce(self.all(operands)),
                _ => Kind::Call(name.clone(), self.all(operands)),
            },
            Expr::Tuple(fields) => return self.tuple(fields),
            Expr::Row(names, fields) if fields.chunk_by(are_picked_together).count() == fields.len() => {
                Kind::Row(names.clone(), self.all(fields))
            }
            Expr::Row(names, fields) => {
                let names = names.iter().cloned().map(Value::Str).collect();
                return call("name$", [self.tuple(fields), constant(Value::Array(names))]);
            }
            Expr::Then(pair) => Kind::Block(vec![declare(RECORD, self.expr(&pair[0])), self.expr(&pair[1])]),
            Expr::Fold(pair) => self.fold(&pair[0], &pair[1]),
            Expr::EachItem(pair) => self.each_item(&pair[0], &pair[1]),
            Expr::EachValue(pair) => self.each_value(&pair[0], &pair[1]),
            Expr::Chosen(pair) => self.chosen(&pair[0], &pair[1]),
            Expr::Scatter(pair) => self.scatter(&pair[0], &pair[1]),
            Expr::Paired(pair) => self.paired(&pair[0], &pair[1]),
            Expr::OrNull(value) => self.or_null(value),
            Expr::Routine(routine, operands) => return self.routine(routine, operands),
            Expr::Fail(message) => Kind::Throw(constant(message.as_str().into()).into()),
            Expr::Closure(function, arguments) => {
                let arguments = self.all(arguments);
                self.closures.push(function.clone());
                Kind::Embedded(self.closures.len() - 1, arguments)
            }
            Expr::Unknown => unreachable!("only plain parts of an opened closure are run"),
        };
        kind.into()
    }

    /// `let operand0 = …; let operand1 = …; let record = [operand0, operand1]; body`.
    fn routine(&mut self, routine: &Routine, operands: &[Expr]) -> ir::Expr {
        let placed = |kind: Kind| ir::Expr { kind, span: routine.span };
        let names: Vec<_> = (0..operands.len()).map(|position| format!("operand{position}")).collect();
        let record = Kind::Array(names.iter().map(|name| ir::Expr::variable(name)).collect());
        let mut body = placed(Kind::Block(vec![declare(RECORD, record.into()), self.expr(&routine.body)]));
        for (name, operand) in names.into_iter().zip(operands).rev() {
            let value = self.expr(operand);
            body = placed(match routine.is_strict {
                true => Kind::UnlessNull(Box::new([value, body]), name),
                false => Kind::Block(vec![declare(&name, value), body]),
            });
        }
        body
    }

    /// `or`, for which true is `decisive`, or else `and`. Without a decisive term, a null makes it null.
    fn connected(&mut self, terms: &[Expr], decisive: bool) -> ir::Expr {
        if let [only] = terms {
            return self.expr(only);
        }
        let [left, right] = ["left", "right"].map(ir::Expr::variable);
        let if_decisive = |term: &ir::Expr, if_null: bool, [then, otherwise]: [ir::Expr; 2]| -> ir::Expr {
            let condition = Kind::Coalesce(vec![term.clone(), constant(Value::Bool(if_null))]).into();
            Kind::If(Box::new(if decisive { [condition, then, otherwise] } else { [condition, otherwise, then] }))
                .into()
        };
        let of_right = if_decisive(&right, decisive, [right.clone(), left.clone()]);
        let (near, far) = terms.split_at(terms.len() / 2);
        let undecided = Kind::Block(vec![declare("right", self.connected(far, decisive)), of_right]);
        let of_left = if_decisive(&left, !decisive, [constant(Value::Bool(decisive)), undecided.into()]);
        Kind::Block(vec![declare("left", self.connected(near, decisive)), of_left]).into()
    }

    /// `let result = (); try { result = value } catch {} result`.
    fn or_null(&mut self, value: &Expr) -> Kind {
        let store =
            Kind::Assign { root: "result".into(), path: Vec::new(), operator: None, value: self.expr(value).into() };
        let attempt = Kind::Try(Box::new([store.into(), Kind::Block(Vec::new()).into()]), None);
        Kind::Block(vec![declare("result", constant(Value::Null)), attempt.into(), ir::Expr::variable("result")])
    }

    /// `let shared = value; let made = []; for item in list { made.push([shared, item, made.len()]) } made`.
    fn paired(&mut self, value: &Expr, list: &Expr) -> Kind {
        let [shared, made, item] = ["shared", "made", "item"].map(ir::Expr::variable);
        let triple = Kind::Array(vec![shared, item, call("len", [made.clone()])]);
        let push = Kind::Chain(made.clone().into(), link(Access::Method("push".into()), triple.into()));
        Kind::Block(vec![
            declare("shared", self.expr(value)),
            declare("made", Kind::Array(Vec::new()).into()),
            for_each("item", self.expr(list), push),
            made,
        ])
    }

    /// Neighbouring fields of one row are taken together, or else wide rows would be quadratic.
    fn tuple(&mut self, fields: &[Expr]) -> ir::Expr {
        let runs: Vec<_> = fields.chunk_by(are_picked_together).collect();
        if runs.len() == fields.len() {
            return Kind::Array(self.all(fields)).into();
        }
        let parts = runs.into_iter().map(|run| match run {
            [_] => Kind::Array(self.all(run)).into(),
            _ => self.picked(run),
        });
        parts.reduce(|all, part| call("+", [all, part])).expect("there is a run")
    }

    fn picked(&mut self, run: &[Expr]) -> ir::Expr {
        let picks: Vec<_> = run.iter().filter_map(as_pick).collect();
        let fields = picks.iter().map(|pick| pick.field.into()).collect();
        call(picks[0].function, [self.expr(picks[0].of), constant(Value::Array(fields))])
    }

    /// `let items = list; let total = items[0]; for item in items.extract(1) { total = reducer([total, item]) } total`.
    fn fold(&mut self, list: &Expr, reducer: &Expr) -> Kind {
        let [items, total, item] = ["items", "total", "item"].map(ir::Expr::variable);
        let pair = Kind::Array(vec![total.clone(), item]);
        let value = Box::new(Kind::Block(vec![declare(RECORD, pair.into()), self.expr(reducer)]).into());
        let step = Kind::Assign { root: "total".into(), path: Vec::new(), operator: None, value };
        let rest = call("extract", [items.clone(), constant(Value::Int(1))]);
        Kind::Block(vec![
            declare("items", self.expr(list)),
            declare("total", call("field_at", [items, constant(Value::Int(0))])),
            for_each("item", rest, step),
            total,
        ])
    }

    /// `let made = []; for item in list { made.push(change(item)) } made`.
    fn each_item(&mut self, list: &Expr, change: &Expr) -> Kind {
        let [made, item] = ["made", "item"].map(ir::Expr::variable);
        let changed = Kind::Block(vec![declare(RECORD, item), self.expr(change)]);
        let push = Kind::Chain(made.clone().into(), link(Access::Method("push".into()), changed.into()));
        let empty = Kind::Array(Vec::new());
        Kind::Block(vec![declare("made", empty.into()), for_each("item", self.expr(list), push), made])
    }

    /// `let made = []; for item in list { if condition(item) { made.push(item) } } made`.
    fn chosen(&mut self, list: &Expr, condition: &Expr) -> Kind {
        let [made, item] = ["made", "item"].map(ir::Expr::variable);
        let holds = Kind::Block(vec![declare(RECORD, item.clone()), self.expr(condition)]);
        let push = Kind::Chain(made.clone().into(), link(Access::Method("push".into()), item));
        let step = Kind::If(Box::new([holds.into(), push.into(), constant(Value::Null)]));
        let empty = Kind::Array(Vec::new());
        Kind::Block(vec![declare("made", empty.into()), for_each("item", self.expr(list), step), made])
    }

    /// `let items = placed; let made = list; for item in items { made[item[0]] = item[1] } made`.
    fn scatter(&mut self, list: &Expr, placed: &Expr) -> Kind {
        let [items, made] = ["items", "made"].map(ir::Expr::variable);
        let [position, value] =
            [0, 1].map(|at| call("field_at", [ir::Expr::variable("item"), constant(Value::Int(at))]));
        let path = link(Access::Index, position);
        let store = Kind::Assign { root: "made".into(), path, operator: None, value: value.into() };
        Kind::Block(vec![
            declare("items", self.expr(placed)),
            declare("made", self.expr(list)),
            for_each("item", items, store),
            made,
        ])
    }

    /// `let entries = map; let made = #{}; for key in entries.keys() { made[key] = change(entries[key]) } made`.
    fn each_value(&mut self, map: &Expr, change: &Expr) -> Kind {
        let [entries, made, key] = ["entries", "made", "key"].map(ir::Expr::variable);
        let own = Kind::Chain(entries.clone().into(), link(Access::Index, key.clone()));
        let value = Box::new(Kind::Block(vec![declare(RECORD, own.into()), self.expr(change)]).into());
        let store = Kind::Assign { root: "made".into(), path: link(Access::Index, key), operator: None, value };
        Kind::Block(vec![
            declare("entries", self.expr(map)),
            declare("made", constant(Value::Map(Default::default()))),
            for_each("key", call("keys", [entries]), store),
            made,
        ])
    }
}

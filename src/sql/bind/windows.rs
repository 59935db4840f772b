//! Window functions and their frames.

use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};

use super::Binder;
use super::calls::Call;
use super::pending::{Pending, Stage, WindowCall};
use super::scope::Scope;
use super::select::Results;
use crate::error::{Result, Span};
use crate::fail;
use crate::plan::logic::AND;
use crate::plan::query::{Op, SortKeys, column};
use crate::plan::{Analytic, Bounds, Expr, Frame};
use crate::sql::{named, refuse, unknown};
use crate::value::Value;
use crate::value::ops::Comparison;

/// Those that are no aggregates.
pub const FUNCTIONS: [&str; 9] =
    ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead", "nth_value"];

#[derive(Clone)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: SortKeys,
    pub frame: Frame,
}

/// The rows up to the last one that ties with this one.
fn through_peers() -> Frame {
    Frame::Range(Bounds { from: None, to: Some(Expr::int(0)) })
}

impl Call {
    fn within(&self, frame: Frame) -> Call {
        Call { window: self.window.clone().map(|window| Window { frame, ..window }), ..self.clone() }
    }
}

/// A window's parts, of which each may come from one that it names.
#[derive(Default)]
struct Written<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

impl<'a> Written<'a> {
    /// A window can name only those that are defined before it.
    fn named(name: &ast::Ident, defined: &'a [ast::NamedWindowDefinition]) -> Result<Written<'a>> {
        let found = named(&name.value, defined.iter().enumerate(), |(_, definition)| &definition.0.value).pop();
        let names = defined.iter().map(|definition| definition.0.value.as_str());
        let (position, definition) = found.ok_or_else(|| unknown("window", &name.value, names))?;
        match &definition.1 {
            NamedWindowExpr::NamedWindow(other) => Written::named(other, &defined[..position]),
            NamedWindowExpr::WindowSpec(spec) => Written::of(spec, &defined[..position]),
        }
    }

    fn of(spec: &'a ast::WindowSpec, defined: &'a [ast::NamedWindowDefinition]) -> Result<Written<'a>> {
        let base = spec.window_name.as_ref().map(|name| Written::named(name, defined)).transpose()?.unwrap_or_default();
        Ok(Written {
            partition_by: if spec.partition_by.is_empty() { base.partition_by } else { &spec.partition_by },
            order_by: if spec.order_by.is_empty() { base.order_by } else { &spec.order_by },
            frame: spec.window_frame.as_ref().or(base.frame),
        })
    }
}

impl Binder<'_> {
    pub fn window(&mut self, over: &WindowType, scope: Scope, span: Span) -> Result<Window> {
        let written = match over {
            WindowType::WindowSpec(spec) => Written::of(spec, scope.windows)?,
            WindowType::NamedWindow(name) => Written::named(name, scope.windows)?,
        };
        let order = self.sort_keys(written.order_by, scope)?;
        let frame = if order.is_empty() { Frame::WHOLE } else { through_peers() };
        let mut window = Window { partition: self.exprs(written.partition_by, scope)?, order, frame };
        let Some(frame) = written.frame else { return Ok(window) };
        let Bounds { from, to } = self.bounds(frame, span)?;
        window.frame = match frame.units {
            _ if from.is_none() && to.is_none() => Frame::WHOLE,
            WindowFrameUnits::Rows => {
                Frame::Rows(Bounds { from: from.map(rows).transpose()?, to: to.map(rows).transpose()? })
            }
            _ => Frame::Range(Bounds { from: from.map(Expr::Literal), to: to.map(Expr::Literal) }),
        };
        if frame.units == WindowFrameUnits::Groups {
            window.order = vec![(self.over(Analytic::DenseRank, &window, span), false)];
        }
        Ok(window)
    }

    /// How far each end lies after the row.
    fn bounds(&mut self, frame: &ast::WindowFrame, span: Span) -> Result<Bounds<Value>> {
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        if matches!(frame.start_bound, WindowFrameBound::Following(None))
            || matches!(end, WindowFrameBound::Preceding(None))
        {
            fail!("this frame ends before it starts");
        }
        let bounds = Bounds { from: self.distance(&frame.start_bound, span)?, to: self.distance(end, span)? };
        if let Bounds { from: Some(from), to: Some(to) } = &bounds
            && Comparison::Greater.apply(from, to).unwrap_or(false)
        {
            fail!("this frame ends before it starts");
        }
        Ok(bounds)
    }

    fn distance(&mut self, bound: &WindowFrameBound, span: Span) -> Result<Option<Value>> {
        let (WindowFrameBound::Preceding(written) | WindowFrameBound::Following(written)) = bound else {
            return Ok(Some(Value::Int(0)));
        };
        let Some(written) = written else { return Ok(None) };
        let mut distance =
            self.expr(written, Scope::EMPTY).map_err(|error| error.note("a frame's bounds must be constants"))?;
        if let WindowFrameBound::Preceding(_) = bound {
            distance = self.defined_call("-", vec![distance], span)?;
        }
        match distance {
            Expr::Literal(value) if ["long", "double", "decimal", "duration", "months"].contains(&value.kind()) => {
                Ok(Some(value))
            }
            _ => fail!("a frame's bounds must be constant numbers or intervals"),
        }
    }

    pub fn over(&mut self, analytic: Analytic, window: &Window, span: Span) -> Expr {
        let Window { partition, mut order, .. } = window.clone();
        // Without an order, all rows tie.
        let looks_at_ties = matches!(
            analytic,
            Analytic::Rank
                | Analytic::DenseRank
                | Analytic::PercentRank
                | Analytic::Aggregate(_, Some(Frame::Range(_)))
        );
        if order.is_empty() && looks_at_ties {
            order.push((Expr::int(0), false));
        }
        self.marker("over", Pending::Window(WindowCall { analytic, partition, order }.into()), span)
    }

    /// One of the [`FUNCTIONS`].
    pub fn window_function(&mut self, call: &Call) -> Result<Expr> {
        let Some(window) = &call.window else { fail!("`{}` needs OVER", call.name) };
        let has_options = call.is_distinct || call.filter.is_some() || !call.order.is_empty();
        refuse(&[("DISTINCT, FILTER or ORDER BY in this function", has_options)])?;
        let analytic = match (call.name.as_str(), &call.arguments[..]) {
            ("row_number", []) => Analytic::RowNumber,
            ("rank", []) => Analytic::Rank,
            ("dense_rank", []) => Analytic::DenseRank,
            ("percent_rank", []) => Analytic::PercentRank,
            ("ntile", [Expr::Literal(Value::Int(tiles @ 1..))]) => Analytic::Ntile(*tiles),
            ("cume_dist", []) => {
                let so_far = self.apply("count", Vec::new(), &call.within(through_peers()))?;
                return Ok(so_far.cast(crate::value::Type::Float)
                    / self.apply("count", Vec::new(), &call.within(Frame::WHOLE))?);
            }
            ("nth_value", [value, Expr::Literal(Value::Int(place @ 1..))]) => {
                return self.nth_value(value, *place, call, window);
            }
            ("ntile", [_]) | ("nth_value", [_, _]) => fail!("`{}` needs a constant integer, 1 or more", call.name),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                return self.neighbour(value, rest, call, window);
            }
            _ => return Err(call.wrong_arity()),
        };
        Ok(self.over(analytic, window, call.span))
    }

    fn nth_value(&mut self, value: &Expr, place: i64, call: &Call, window: &Window) -> Result<Expr> {
        let call = if call.ignores_nulls { call.where_present(std::slice::from_ref(value)) } else { call.clone() };
        if !matches!(window.frame, Frame::Rows(Bounds { from: None, .. }) | Frame::Range(Bounds { from: None, .. })) {
            let values = self.apply("list", vec![value.clone()], &call)?;
            return self.defined_call("[]", vec![values, Expr::int(place)], call.span);
        }
        // A frame that starts with its partition may be long, but counts its rows as that does.
        let number = self.apply("count", Vec::new(), &call.within(Frame::Rows(Bounds { from: None, to: Some(0) })))?;
        let is_nth = Expr::compare("=", number, Expr::int(place), call.span);
        let filter = Some(Expr::connect(AND, call.filter.clone().into_iter().chain([is_nth])));
        self.apply("first", vec![value.clone()], &Call { filter, ..call })
    }

    /// `lag` or `lead`. The `rest` are how far, and the default.
    fn neighbour(&mut self, value: &Expr, rest: &[Expr], call: &Call, window: &Window) -> Result<Expr> {
        let Expr::Literal(Value::Int(distance)) = rest.first().cloned().unwrap_or(Expr::int(1)) else {
            fail!("`{}` needs a constant integer for how far it looks", call.name);
        };
        let by = if call.name == "lag" { distance.saturating_neg() } else { distance };
        let default = rest.get(1).cloned();
        // In a tuple, a null value can be told from a missing row.
        let of = if default.is_some() { Expr::Tuple(vec![value.clone()]) } else { value.clone() };
        let present = call.where_present(std::slice::from_ref(value));
        let found = match by {
            _ if !call.ignores_nulls => self.over(Analytic::Shift { of, by, default: Value::Null }, window, call.span),
            -1 => self.apply("last", vec![of], &present.within(Frame::Rows(Bounds { from: None, to: Some(-1) })))?,
            1 => self.apply("first", vec![of], &present.within(Frame::Rows(Bounds { from: Some(1), to: None })))?,
            _ => fail!("with IGNORE NULLS, `{}` looks only one row away", call.name),
        };
        let Some(default) = default else { return Ok(found) };
        Ok(found.or_else(Expr::Tuple(vec![default])).at(0).common())
    }

    /// Adds a step for each window that `results` use.
    pub fn add_windows(&mut self, stage: &mut Stage, results: &mut Results) -> Result<()> {
        let mut markers = Vec::new();
        for item in results.all_mut() {
            self.find_innermost(&item.value, &|pending| matches!(pending, Pending::Window(_)), &mut markers);
        }
        if markers.is_empty() {
            return Ok(());
        }
        let span = markers[0].span();
        let mut steps = Vec::<(Vec<Expr>, SortKeys, Vec<_>)>::new();
        for marker in markers {
            let mut pending = self.opened(&marker).expect("it is a marker");
            for operand in pending.exprs_mut() {
                self.settle_in_place(stage, operand, "a window function")?;
            }
            let Pending::Window(call) = pending else { continue };
            let WindowCall { analytic, partition, order } = *call;
            let id = self.namer.fresh("over");
            stage.done.push((marker, column(&id)));
            match steps.iter_mut().find(|step| step.0 == partition && step.1 == order) {
                Some((_, _, columns)) => columns.push((id, analytic)),
                None => steps.push((partition, order, vec![(id, analytic)])),
            }
        }
        for (partition, order, columns) in steps {
            stage.change(|query| query.then(Op::Window { partition, order, columns }, span));
        }
        results.take_over(stage);
        self.add_windows(stage, results)
    }
}

fn rows(distance: Value) -> Result<i64> {
    if let Value::Int(count) = distance { Ok(count) } else { fail!("ROWS needs whole numbers") }
}

//! Plots in the terminal.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::symbols::Marker;
use ratatui::widgets::{self, Bar, BarChart, Chart, Dataset, GraphType, Widget};
use unicode_width::UnicodeWidthStr;

use super::{Axis, Marks, Plot};
use crate::view::{fitted, rounded};

const USUAL_SIZE: (usize, usize) = (80, 24);
const WIDEST: usize = 140;
const TALLEST: usize = 24;

fn lines(widget: impl Widget, width: usize, height: usize) -> Vec<String> {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width as u16, height as u16));
    widget.render(buffer.area, &mut buffer);
    buffer
        .content
        .chunks(width)
        .map(|line| line.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned())
        .collect()
}

/// A bar's length is its value's size, so the number before it tells the sign.
fn bars(bars: &[(String, f64)], width: usize) -> Vec<String> {
    const STEPS: f64 = 1e6;
    let labels: Vec<_> = bars.iter().map(|(label, value)| (fitted(label, width * 3 / 5), rounded(*value))).collect();
    let (left, right) =
        labels.iter().fold((0, 0), |(left, right), (label, value)| (label.width().max(left), value.len().max(right)));
    let longest = bars.iter().map(|(_, value)| value.abs()).fold(0.0, f64::max);
    let lengths: Vec<_> =
        bars.iter().map(|(_, value)| Bar::new((value.abs() / longest * STEPS) as u64).text_value("")).collect();
    let drawn =
        lines(BarChart::horizontal(lengths).bar_gap(0), width.saturating_sub(left + right + 3).max(1), bars.len());
    let line = |((label, value), bar): (&(String, String), String)| {
        format!("{label}{} {value:>right$} {bar}", " ".repeat(left - label.width())).trim_end().to_owned()
    };
    labels.iter().zip(drawn).map(line).collect()
}

fn axis(axis: &Axis) -> widgets::Axis<'_> {
    let [least, greatest] = axis.bounds;
    widgets::Axis::default()
        .bounds(axis.bounds)
        .labels([least, least.midpoint(greatest), greatest].map(|value| axis.label(value)))
}

pub fn draw(plot: &Plot, terminal: Option<(usize, usize)>) -> String {
    let (width, height) = terminal.unwrap_or(USUAL_SIZE);
    let (width, height) = (width.clamp(20, WIDEST), height.saturating_sub(4).clamp(8, TALLEST));
    let drawn = match &plot.marks {
        Marks::Bars(all) => bars(all, width),
        Marks::Points { points, is_line, axes } => {
            let kind = if *is_line && points.len() > 1 { GraphType::Line } else { GraphType::Scatter };
            let data = Dataset::default().marker(Marker::Braille).graph_type(kind).data(points);
            lines(Chart::new(vec![data]).x_axis(axis(&axes[0])).y_axis(axis(&axes[1])), width, height)
        }
    };
    let note = Some(plot.note.clone()).filter(|note| !note.is_empty());
    [fitted(&plot.title, width)].into_iter().chain(drawn).chain(note).collect::<Vec<_>>().join("\n")
}

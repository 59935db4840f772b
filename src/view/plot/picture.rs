//! Plots as SVG and PNG files.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Marks, Plot};
use crate::error::{Error, Result};
use crate::view::{fitted, rounded};

const SIZE: (u32, u32) = (1000, 640);
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x2B, 0x6C, 0xB0);
const GRID: RGBColor = RGBColor(0xE4, 0xE4, 0xE4);

fn paint<B: DrawingBackend<ErrorType: 'static>>(plot: &Plot, area: &DrawingArea<B, Shift>) -> anyhow::Result<()> {
    area.fill(&WHITE)?;
    let title = if plot.note.is_empty() { plot.title.clone() } else { format!("{} ({})", plot.title, plot.note) };
    let mut frame = ChartBuilder::on(area);
    frame.caption(fitted(&title, 90), (FONT, 24)).margin(20).margin_right(80).x_label_area_size(50);
    match &plot.marks {
        Marks::Bars(bars) => {
            let (least, greatest) = bars
                .iter()
                .fold((0f64, 1e-9f64), |(least, greatest), (_, value)| (least.min(*value), greatest.max(*value)));
            let labels: Vec<_> = bars.iter().rev().map(|(label, _)| fitted(label, 44)).collect();
            let margin = labels.iter().map(|label| 20 + 9 * label.chars().count() as u32).max().unwrap_or(0);
            let mut chart = frame
                .y_label_area_size(margin)
                .build_cartesian_2d(least..greatest * 1.02, -0.5..bars.len() as f64 - 0.5)?;
            let label =
                |place: &f64| labels.get(*place as usize).filter(|_| place.fract() == 0.0).cloned().unwrap_or_default();
            let mut mesh = chart.configure_mesh();
            mesh.disable_y_mesh().max_light_lines(0).bold_line_style(GRID).label_style((FONT, 18));
            mesh.y_labels(bars.len().min(30) + 1)
                .y_label_formatter(&label)
                .x_labels(8)
                .x_label_formatter(&|value| rounded(*value))
                .draw()?;
            let places = bars.iter().rev().zip(0..).map(|((_, value), place)| (*value, f64::from(place)));
            chart.draw_series(
                places.map(|(value, place)| Rectangle::new([(0.0, place - 0.42), (value, place + 0.42)], INK.filled())),
            )?;
        }
        Marks::Points { points, is_line, axes: [x, y] } => {
            let [across, up] = [x, y]
                .map(|axis| axis.bounds)
                .map(|[least, greatest]| least - (greatest - least) / 50.0..greatest + (greatest - least) / 50.0);
            let mut chart =
                frame.y_label_area_size(if y.is_time { 220 } else { 100 }).build_cartesian_2d(across, up)?;
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0)
                .bold_line_style(GRID)
                .label_style((FONT, 18))
                .x_desc(fitted(&x.name, 60))
                .y_desc(fitted(&y.name, 60));
            mesh.x_labels(if x.is_time { 5 } else { 8 })
                .x_label_formatter(&|value| x.label(*value))
                .y_label_formatter(&|value| y.label(*value))
                .draw()?;
            if *is_line && points.len() > 1 {
                chart.draw_series(LineSeries::new(points.iter().copied(), INK.stroke_width(2)))?;
            } else {
                let radius = if points.len() > 2000 { 1 } else { 3 };
                chart.draw_series(points.iter().map(|point| Circle::new(*point, radius, INK.mix(0.7).filled())))?;
            }
        }
    }
    Ok(area.present()?)
}

fn encode(plot: &Plot, is_svg: bool) -> anyhow::Result<Vec<u8>> {
    plotters::style::register_font(FONT, FontStyle::Normal, epaint_default_fonts::UBUNTU_LIGHT)
        .map_err(|_| anyhow::anyhow!("its font is damaged"))?;
    if is_svg {
        let mut text = String::new();
        paint(plot, &SVGBackend::with_string(&mut text, SIZE).into_drawing_area())?;
        return Ok(text.into_bytes());
    }
    let (mut pixels, mut file) = (vec![0; (3 * SIZE.0 * SIZE.1) as usize], Vec::new());
    paint(plot, &BitMapBackend::with_buffer(&mut pixels, SIZE).into_drawing_area())?;
    let mut encoder = png::Encoder::new(&mut file, SIZE.0, SIZE.1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}

/// As SVG if the path says so, and otherwise as PNG.
pub fn save(plot: &Plot, path: &Path) -> Result<()> {
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    encode(plot, is_svg)
        .and_then(|bytes| Ok(crate::connector::storage::write(path, &bytes)?))
        .map_err(|error| Error::io("write", path, error))
}

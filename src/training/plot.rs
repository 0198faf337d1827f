//! Line charts as SVG.

use crate::atomic;
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use plotters::prelude::*;
use std::path::Path;

const PANEL: (u32, u32) = (760, 400);
const FONT: (&str, u32) = ("sans-serif", 14);
/// Told apart with any colour vision (Okabe and Ito).
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(0, 0, 0),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub struct Line {
    pub name: String,
    pub colour: usize,
    pub dashed: bool,
    pub points: Vec<(f64, f64)>,
}

pub struct Panel {
    pub across: &'static str,
    pub up: &'static str,
    pub lines: Vec<Line>,
}

impl Panel {
    pub fn of_steps(up: &'static str, points: impl Iterator<Item = (f64, f64)>) -> Self {
        Self {
            across: "steps",
            up,
            lines: vec![Line { name: String::new(), colour: 0, dashed: false, points: points.collect() }],
        }
    }

    fn draw(
        &self,
        area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    ) -> std::result::Result<(), Box<dyn std::error::Error>> {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let right = points().fold(1.0, |most, point| point.0.max(most));
        let (low, high) = points()
            .map(|point| point.1)
            .filter(|value| value.is_finite())
            .minmax()
            .into_option()
            .unwrap_or((0.0, 1.0));
        let margin = ((high - low) * 0.05).max(1e-3 * high.abs()).max(1e-9);
        let mut chart = ChartBuilder::on(area)
            .margin(20)
            .x_label_area_size(40)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..right, low - margin..high + margin)?;
        let whole = |value: &f64| format!("{value}");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_desc(self.across)
            .y_desc(self.up)
            .x_label_formatter(&whole)
            .label_style(FONT)
            .draw()?;
        for line in &self.lines {
            let (style, points) = (COLOURS[line.colour % COLOURS.len()].stroke_width(2), line.points.iter().copied());
            let drawn = match line.dashed {
                true => chart.draw_series(DashedLineSeries::new(points, 5, 4, style))?,
                false => chart.draw_series(LineSeries::new(points, style).point_size(if line.points.len() > 1 {
                    0
                } else {
                    3
                }))?,
            };
            if !line.name.is_empty() {
                drawn.label(&line.name).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
            }
        }
        if self.lines.iter().any(|line| !line.name.is_empty()) {
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::LowerRight)
                .label_font(FONT)
                .background_style(WHITE)
                .draw()?;
        }
        Ok(())
    }
}

/// One panel under another.
pub fn write(path: &Path, panels: &[Panel]) -> Result<()> {
    let mut text = String::new();
    let root = SVGBackend::with_string(&mut text, (PANEL.0, PANEL.1 * panels.len() as u32)).into_drawing_area();
    root.fill(&WHITE).map_err(Error::internal)?;
    root.split_evenly((panels.len(), 1))
        .iter()
        .zip(panels)
        .try_for_each(|(area, panel)| panel.draw(area))
        .map_err(Error::internal)?;
    root.present().map_err(Error::internal)?;
    drop(root);
    atomic::write_file(path, text.as_bytes())
}

//! Lines, dots and bars on two axes, drawn as SVG by plotters.

use std::fmt::Write;

use anyhow::Result;
use minijinja::HtmlEscape;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::axis::Axis;

pub(super) type Colour = RGBColor;
pub(super) const BLUE: Colour = RGBColor(0x2b, 0x6c, 0xb0);
pub(super) const PALE_BLUE: Colour = RGBColor(0xbc, 0xd4, 0xec);
pub(super) const ORANGE: Colour = RGBColor(0xe6, 0x86, 0x1f);
pub(super) const RED: Colour = RGBColor(0xc9, 0x3a, 0x3a);
pub(super) const GREEN: Colour = RGBColor(0x3f, 0x9a, 0x6b);
pub(super) const GREY: Colour = RGBColor(0xa0, 0xa8, 0xb3);
const INK: Colour = RGBColor(0x33, 0x3b, 0x47);
const GRID: Colour = RGBColor(0xe8, 0xeb, 0xef);

const WIDTH: u32 = 920;
const HEIGHT: u32 = 420;
const ROW_HEIGHT: u32 = 20;
const FONT: (&str, u32) = ("sans-serif", 16);
/// Generous, since the reader's browser chooses the font.
const LETTER_WIDTH: usize = 7;

pub(super) type Position = (f64, f64);

pub(super) struct Dot {
    pub at: Position,
    /// Written beside it, if there is room.
    pub label: String,
    /// Shown when the pointer rests on it.
    pub hint: String,
}

pub(super) enum Shape {
    /// With its width.
    Line(Vec<Position>, u32),
    Dots(Vec<Dot>),
    /// Each with its row, and where it starts and ends.
    Bars(Vec<(usize, f64, f64)>),
}

pub(super) struct Plot {
    x: Axis,
    y: Axis,
    height: u32,
    /// Each with its name in the legend.
    series: Vec<(String, Colour, Shape)>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, height: HEIGHT, series: Vec::new() }
    }

    pub fn of_rows(x: Axis, names: Vec<String>) -> Self {
        Self { height: 100 + ROW_HEIGHT * names.len() as u32, ..Self::new(x, Axis::rows(names)) }
    }

    pub fn add(&mut self, name: impl Into<String>, colour: Colour, shape: Shape) -> &mut Self {
        let is_empty = match &shape {
            Shape::Line(positions, _) => positions.is_empty(),
            Shape::Dots(dots) => dots.is_empty(),
            Shape::Bars(bars) => bars.iter().all(|(_, start, end)| start == end),
        };
        self.series.extend((!is_empty).then(|| (name.into(), colour, shape)));
        self
    }

    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        let hints =
            self.draw(&SVGBackend::with_string(&mut svg, (WIDTH, self.height)).into_drawing_area())?;
        // XML has no way to write a control character.
        let svg = svg.replace("</svg>", &(hints + "</svg>"));
        Ok(svg.replace(|symbol: char| symbol.is_control() && symbol != '\n', "\u{fffd}"))
    }

    /// Returns the dots' hints as SVG, since plotters has no element for them.
    fn draw(&self, page: &DrawingArea<SVGBackend<'_>, Shift>) -> Result<String> {
        let text = || FONT.into_font().color(&INK);
        let left = (self.y.longest_label() * LETTER_WIDTH + if self.y.title.is_empty() { 12 } else { 44 })
            .min(440) as i32;
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(page)
            .margin_top(40)
            .margin_right(30)
            .margin_left(6)
            .margin_bottom(6)
            .x_label_area_size(48)
            .y_label_area_size(left)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.bold_line_style(GRID).axis_style(GREY).label_style(text()).axis_desc_style(text());
        mesh.x_desc(&self.x.title).y_desc(&self.y.title).draw()?;

        let (mut hints, mut labelled, mut legend) =
            (String::new(), Vec::<(i32, i32, i32)>::new(), left.min(80));
        let beside = text().pos(Pos::new(HPos::Left, VPos::Center));
        let width = |text: &str| (text.chars().count() * LETTER_WIDTH) as i32;
        for (name, colour, shape) in &self.series {
            let pixel = |position: &Position| chart.backend_coord(position);
            match shape {
                Shape::Line(positions, thickness) => {
                    let pixels: Vec<_> = positions.iter().map(pixel).collect();
                    page.draw(&PathElement::new(pixels, colour.stroke_width(*thickness)))?;
                    page.draw(&Rectangle::new([(legend, 17), (legend + 14, 20)], colour.filled()))?;
                }
                Shape::Bars(bars) => {
                    for &(row, start, end) in bars.iter().filter(|(_, start, end)| end > start) {
                        let corners = [(start, row as f64 - 0.35), (end, row as f64 + 0.35)];
                        page.draw(&Rectangle::new(corners.each_ref().map(pixel), colour.filled()))?;
                    }
                    page.draw(&Rectangle::new([(legend, 12), (legend + 14, 24)], colour.filled()))?;
                }
                Shape::Dots(dots) => {
                    for Dot { at, label, hint } in dots {
                        let (x, y) = pixel(at);
                        page.draw(&Circle::new((x, y), 4, colour.filled()))?;
                        let (start, end) = (x + 7, x + 7 + width(label));
                        let overlaps = |other: &(i32, i32, i32)| {
                            other.0 < end && start < other.1 && (other.2 - y).abs() < 14
                        };
                        if !label.is_empty() && end < WIDTH as i32 && !labelled.iter().any(overlaps) {
                            page.draw_text(label, &beside, (start, y - 8))?;
                            labelled.push((start, end, y));
                        }
                        let hint = HtmlEscape(hint);
                        writeln!(
                            hints,
                            "<circle cx=\"{x}\" cy=\"{y}\" r=\"7\" opacity=\"0\"><title>{hint}</title></circle>"
                        )?;
                    }
                    page.draw(&Circle::new((legend + 7, 18), 4, colour.filled()))?;
                }
            }
            page.draw_text(name, &beside, (legend + 19, 18))?;
            legend += 34 + width(name);
        }
        page.present()?;
        Ok(hints)
    }
}

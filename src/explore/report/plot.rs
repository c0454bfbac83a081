//! Lines, dots and bars on two axes, drawn as SVG by plotters.

use std::fmt::Write;

use anyhow::Result;
use minijinja::HtmlEscape;
use plotters::{
    coord::Shift,
    element::DashedPathElement,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::axis::PlotAxis;

pub(super) type Colour = RGBColor;
pub(super) const BLUE: Colour = RGBColor(0x2b, 0x6c, 0xb0);
pub(super) const PALE_BLUE: Colour = RGBColor(0xbc, 0xd4, 0xec);
pub(super) const ORANGE: Colour = RGBColor(0xe6, 0x86, 0x1f);
pub(super) const RED: Colour = RGBColor(0xc9, 0x3a, 0x3a);
pub(super) const GREEN: Colour = RGBColor(0x3f, 0x9a, 0x6b);
pub(super) const PURPLE: Colour = RGBColor(0x84, 0x5e, 0xc2);
pub(super) const GREY: Colour = RGBColor(0xa0, 0xa8, 0xb3);
/// The colours of series that stand for runs or settings, in order.
pub(super) const PALETTE: [Colour; 6] =
    [BLUE, ORANGE, GREEN, PURPLE, RGBColor(0x8c, 0x5a, 0x3c), RGBColor(0x1b, 0xa8, 0xb8)];
pub(super) const INK: Colour = RGBColor(0x33, 0x3b, 0x47);
const GRID: Colour = RGBColor(0xe8, 0xeb, 0xef);

const WIDTH: u32 = 920;
const HEIGHT: u32 = 420;
const ROW_HEIGHT: u32 = 20;
const FONT: (&str, u32) = ("sans-serif", 16);
/// The pixels allowed for one letter. It is generous, since the reader's browser chooses the font.
const LETTER_WIDTH: usize = 7;
/// The height that the legend and the horizontal axis add to a plot with a named row for each bar.
const FRAME_HEIGHT: u32 = 100;
/// Half the thickness of a bar, in rows.
const HALF_BAR: f64 = 0.35;
/// Two labels overlap if their centres are closer than this vertically.
const LABEL_HEIGHT: i32 = 14;

pub(super) type Position = (f64, f64);
type Pixel = (i32, i32);
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

#[derive(Default)]
pub(super) struct Dot {
    pub at: Position,
    /// How far the dot's error bar reaches above it and below it.
    pub spread: f64,
    /// Text beside the dot, which is left out if there is no room.
    pub label: String,
    /// The dot's tooltip.
    pub hint: String,
}

pub(super) enum SeriesShape {
    /// A line through these positions, with its width in pixels.
    Line(Vec<Position>, u32),
    /// A thin dashed line, for a baseline.
    Dashes(Vec<Position>),
    Dots(Vec<Dot>),
    /// Dots with a line through them.
    Curve(Vec<Dot>),
    /// Crosses, which mark the configs of a sweep whose status is not `ok`.
    Crosses(Vec<Dot>),
    /// Horizontal bars. Each has its row, and the values at which it starts and ends.
    Bars(Vec<(usize, f64, f64)>),
}

pub(super) struct Plot {
    x: PlotAxis,
    y: PlotAxis,
    height: u32,
    /// Each series has a name, a colour and a shape. One with an empty name is left out of the legend.
    series: Vec<(String, Colour, SeriesShape)>,
}

impl Plot {
    pub fn new(x: PlotAxis, y: PlotAxis) -> Self {
        Self { x, y, height: HEIGHT, series: Vec::new() }
    }

    pub fn of_rows(x: PlotAxis, names: Vec<String>) -> Self {
        Self { height: FRAME_HEIGHT + ROW_HEIGHT * names.len() as u32, ..Self::new(x, PlotAxis::rows(names)) }
    }

    pub fn add(&mut self, name: impl Into<String>, colour: Colour, shape: SeriesShape) -> &mut Self {
        let is_empty = match &shape {
            SeriesShape::Line(positions, _) | SeriesShape::Dashes(positions) => positions.is_empty(),
            SeriesShape::Dots(dots) | SeriesShape::Curve(dots) | SeriesShape::Crosses(dots) => {
                dots.is_empty()
            }
            SeriesShape::Bars(bars) => bars.iter().all(|(_, start, end)| start == end),
        };
        self.series.extend((!is_empty).then(|| (name.into(), colour, shape)));
        self
    }

    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        let size = (WIDTH, self.height + self.legend().1);
        let hints = self.draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area())?;
        // XML has no way to write a control character.
        let svg = svg.replace("</svg>", &(hints + "</svg>"));
        Ok(svg.replace(|symbol: char| symbol.is_control() && symbol != '\n', "\u{fffd}"))
    }

    /// The width in pixels of the space left of the axes, which holds the labels.
    fn left(&self) -> i32 {
        /// Longer labels are cut off, so that half of the width is left for the data.
        const MOST: usize = 440;
        let title_and_ticks = if self.y.title.is_empty() { 12 } else { 44 };
        (self.y.longest_label() * LETTER_WIDTH + title_and_ticks).min(MOST) as i32
    }

    /// Lays out the legend. Returns where each series' entry starts, and the height of the rows after the first.
    fn legend(&self) -> (Vec<Pixel>, u32) {
        /// The legend starts above the axes' left edge, but no further right than this.
        const MOST_INDENT: i32 = 80;
        /// The width of an entry's symbol, and of the gaps around its name.
        const SYMBOL_WIDTH: i32 = 34;
        const FIRST_ROW_Y: i32 = 18;
        let first = self.left().min(MOST_INDENT);
        let mut rows = 0;
        let mut x = first;
        let keys = self.series.iter().map(|(name, ..)| {
            let room = if name.is_empty() { 0 } else { SYMBOL_WIDTH + width(name) };
            if x > first && x + room > WIDTH as i32 {
                x = first;
                rows += ROW_HEIGHT;
            }
            x += room;
            (x - room, FIRST_ROW_Y + rows as i32)
        });
        (keys.collect(), rows)
    }

    /// Draws the plot. Returns the dots' tooltips as SVG text, since plotters has no element for them.
    fn draw(&self, page: &Area) -> Result<String> {
        let text = || FONT.into_font().color(&INK);
        let (keys, legend_height) = self.legend();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(page)
            .margin_top(40 + legend_height)
            .margin_right(30)
            .margin_left(6)
            .margin_bottom(6)
            .x_label_area_size(48)
            .y_label_area_size(self.left())
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.bold_line_style(GRID).axis_style(GREY).label_style(text()).axis_desc_style(text());
        mesh.x_desc(&self.x.title).y_desc(&self.y.title).draw()?;

        let beside = text().pos(Pos::new(HPos::Left, VPos::Center));
        let pixel = |position: &Position| chart.backend_coord(position);
        let mut marks = Vec::new();
        for ((name, colour, shape), (x, y)) in self.series.iter().zip(keys) {
            let line = |pixels: Vec<Pixel>, thickness| {
                page.draw(&PathElement::new(pixels, colour.stroke_width(thickness)))
            };
            match shape {
                SeriesShape::Line(positions, thickness) => {
                    line(positions.iter().map(pixel).collect(), *thickness)?
                }
                SeriesShape::Dashes(positions) => {
                    page.draw(&DashedPathElement::new(positions.iter().map(pixel), 6, 4, colour))?
                }
                SeriesShape::Bars(bars) => {
                    for &(row, start, end) in bars.iter().filter(|(_, start, end)| end > start) {
                        let corners = [(start, row as f64 - HALF_BAR), (end, row as f64 + HALF_BAR)];
                        page.draw(&Rectangle::new(corners.each_ref().map(pixel), colour.filled()))?;
                    }
                }
                SeriesShape::Dots(dots) | SeriesShape::Curve(dots) | SeriesShape::Crosses(dots) => {
                    if matches!(shape, SeriesShape::Curve(_)) {
                        line(dots.iter().map(|dot| pixel(&dot.at)).collect(), 2)?;
                    }
                    for dot @ &Dot { at, spread, .. } in dots {
                        if spread > 0.0 {
                            let [(x, top), (_, bottom)] =
                                [spread, -spread].map(|reach| pixel(&(at.0, at.1 + reach)));
                            let cap = |y| [(x, y), (x - 4, y), (x + 4, y), (x, y)];
                            line([cap(top), cap(bottom)].concat(), 1)?;
                        }
                        mark(page, shape, *colour, pixel(&at))?;
                        marks.push((pixel(&at), dot));
                    }
                }
            }
            if !name.is_empty() {
                mark(page, shape, *colour, (x + 7, y))?;
                page.draw_text(name, &beside, (x + 19, y))?;
            }
        }

        let mut hints = String::new();
        // The left end, the right end and the height of each label that has been drawn.
        let mut labelled = Vec::<(i32, i32, i32)>::new();
        for ((x, y), Dot { label, hint, .. }) in marks {
            let is_free = |&(start, y): &Pixel| {
                let end = start + width(label);
                let overlaps = |other: &(i32, i32, i32)| {
                    other.0 < end && start < other.1 && (other.2 - y).abs() < LABEL_HEIGHT
                };
                !label.is_empty()
                    && start > self.left()
                    && end < WIDTH as i32
                    && !labelled.iter().any(overlaps)
            };
            let right = x + 7;
            let left = x - 7 - width(label);
            let corners = [(right, y - 9), (right, y + 10), (left, y - 9), (left, y + 10)];
            if let Some((start, y)) = corners.into_iter().find(is_free) {
                page.draw_text(label, &beside, (start, y))?;
                labelled.push((start, start + width(label), y));
            }
            let hint = HtmlEscape(hint);
            writeln!(
                hints,
                "<circle cx=\"{x}\" cy=\"{y}\" r=\"7\" opacity=\"0\"><title>{hint}</title></circle>"
            )?;
        }
        page.present()?;
        Ok(hints)
    }
}

fn width(text: &str) -> i32 {
    (text.chars().count() * LETTER_WIDTH) as i32
}

/// Draws a shape's symbol at one place: a dot or a cross, or the legend's short sample of a line or a bar.
fn mark(page: &Area, shape: &SeriesShape, colour: Colour, (x, y): Pixel) -> Result<()> {
    let bar = |[left, right]: [i32; 2], half| {
        page.draw(&Rectangle::new([(x + left, y - half), (x + right, y + half)], colour.filled()))
    };
    Ok(match shape {
        SeriesShape::Line(..) => bar([-7, 7], 1),
        SeriesShape::Dashes(_) => bar([-7, -2], 1).and(bar([2, 7], 1)),
        SeriesShape::Bars(_) => bar([-7, 7], 6),
        SeriesShape::Dots(_) | SeriesShape::Curve(_) => page.draw(&Circle::new((x, y), 4, colour.filled())),
        SeriesShape::Crosses(_) => page.draw(&Cross::new((x, y), 4, colour.stroke_width(2))),
    }?)
}

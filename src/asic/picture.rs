//! The layout as an SVG: every cell in its place, coloured by its unit, the main module of the chip that it belongs to.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::Result;

use super::{
    cells::{CLOCK_TREE, REPEATERS, StandardCell},
    library::Library,
};
use crate::process::{Cells, RamMacro, ShuttleTiles};

/// The units' colours, from Tableau's palettes. The largest unit gets the first.
const COLOURS: [&str; 12] = [
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f", "#ff9da7",
    "#17becf", "#bcbd22", "#6a3d9a",
];

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const LEGEND_COLUMNS: usize = 4;
const LINE_HEIGHT: f64 = 28.0;

/// Draws the layout. Cells are drawn on a grid of one placement site by one row, so their coordinates are short whole
/// numbers.
///
/// `caption` is written unescaped, and must have no markup. The units' names are unescaped too, since they are Verilog
/// identifiers.
pub fn draw(
    cells: &[StandardCell],
    macros: &[((f64, f64), &RamMacro)],
    library: &Library,
    tiles: ShuttleTiles,
    caption: &str,
) -> Result<String> {
    let die_um = tiles.die_um();
    let Cells { row_height_um, site_width_um, .. } = &tiles.process.cells;
    let mut units: Vec<(String, f64)> = library.area_by_unit(cells)?.into_iter().collect();
    units.sort_by(|left, right| right.1.total_cmp(&left.1));
    let mut strips: BTreeMap<String, Vec<Strip>> = BTreeMap::new();
    for cell in cells {
        let sites = |microns: f64| (microns / site_width_um).round() as u32;
        let row = (cell.place_um.1 / row_height_um).round() as u32;
        let start = sites(cell.place_um.0);
        let end = start + sites(library.area_um2(cell)? / row_height_um);
        strips.entry(cell.unit()).or_default().push(Strip { row, start, end });
    }

    let scale = WIDTH / die_um.0;
    let top = MARGIN + LINE_HEIGHT;
    let die_height = die_um.1 * scale;
    let legend_top = top + die_height + MARGIN;
    let width = WIDTH + 2.0 * MARGIN;
    let height = (legend_top + units.len().div_ceil(LEGEND_COLUMNS) as f64 * LINE_HEIGHT).ceil();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" \
         font-size=\"17\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <text x=\"{MARGIN}\" y=\"{}\">{caption}</text>\n\
         <rect x=\"{MARGIN}\" y=\"{top}\" width=\"{WIDTH}\" height=\"{die_height:.1}\" fill=\"#f6f6f6\" stroke=\"#333\"/>\n",
        top - MARGIN
    );
    let across = scale * site_width_um;
    let up = -scale * row_height_um;
    let bottom = top + die_height;
    for ((left, lower), kind) in macros {
        let x = MARGIN + scale * left;
        let y = bottom - scale * (lower + kind.height_um);
        let width = scale * kind.width_um;
        let height = scale * kind.height_um;
        writeln!(
            svg,
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"#dbe4ee\" stroke=\"#333\"/>\n\
             <text x=\"{:.1}\" y=\"{:.1}\" text-anchor=\"middle\">RAM {} × {}</text>",
            x + width / 2.0,
            y + height / 2.0,
            kind.words,
            kind.bits
        )?;
    }
    let mut colours = COLOURS.into_iter().cycle();
    for (index, (unit, area)) in units.iter().enumerate() {
        let colour = match unit.as_str() {
            CLOCK_TREE => "#222",
            REPEATERS => "#aaa",
            _ => colours.next().unwrap_or_default(),
        };
        let path = outline(strips.remove(unit).unwrap_or_default());
        let transform = format!("matrix({across:.5} 0 0 {up:.5} {MARGIN} {bottom:.1})");
        writeln!(
            svg,
            "<path fill=\"{colour}\" transform=\"{transform}\" d=\"{path}\"><title>{unit}</title></path>"
        )?;
        let x = MARGIN + (index % LEGEND_COLUMNS) as f64 * WIDTH / LEGEND_COLUMNS as f64;
        let y = legend_top + (index / LEGEND_COLUMNS) as f64 * LINE_HEIGHT;
        writeln!(svg, "<rect x=\"{x}\" y=\"{y:.1}\" width=\"18\" height=\"18\" fill=\"{colour}\"/>")?;
        writeln!(svg, "<text x=\"{}\" y=\"{:.1}\">{unit}: {area} µm²</text>", x + 26.0, y + 15.0)?;
    }
    Ok(svg + "</svg>\n")
}

/// Consecutive placement sites in one row.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Strip {
    row: u32,
    start: u32,
    end: u32,
}

/// The SVG path that covers the strips. Strips that touch become one rectangle, which keeps the file small.
fn outline(mut strips: Vec<Strip>) -> String {
    strips.sort();
    strips.dedup_by(|next, kept| {
        let touches = next.row == kept.row && next.start == kept.end;
        if touches {
            kept.end = next.end;
        }
        touches
    });
    strips.iter().map(|Strip { row, start, end }| format!("M{start} {row}H{end}v1H{start}")).collect()
}

//! The processes that a chip can be made in. Each is one folder that fills in a [`Process`].

mod sky130;
mod tiles;

pub use tiles::{OTHER_COSTS, Tiles};

use crate::config::Config;

pub const ALL: [&Process; 1] = [&sky130::SKY130];

/// The process that a config's chip is costed and laid out in.
pub fn of(_: &Config) -> &'static Process {
    ALL[0]
}

#[derive(Debug)]
pub struct Process {
    /// As people write it.
    pub name: &'static str,
    /// As LibreLane and Tiny Tapeout's tools do.
    pub pdk: &'static str,
    /// How the tags of its shuttles start. They sort by date.
    pub shuttle_prefix: &'static str,
    pub cells: Cells,
    /// The macro that LibreLane defines for its cells.
    pub cell_macro: &'static str,
    /// The body of `rtl-templates/latch_file.v`, for words of so many bits.
    pub latches: fn(u32) -> String,
    pub typical_corner: &'static str,
    pub slow_corner: &'static str,
    pub tiles: TileGrid,
    /// What `estimate` multiplies its counts by, as TOML.
    pub factors: &'static str,
    pub flow: FlowFiles,
}

/// The standard cells.
#[derive(Debug)]
pub struct Cells {
    pub prefix: &'static str,
    pub row_height_um: f64,
    pub site_width_um: f64,
    /// The slowest input that their timing tables cover.
    pub longest_tabled_slew_ns: f64,
    pub output_pins: &'static [&'static str],
    /// The start of the name of each family with state, and its model without delays.
    pub sequential_models: &'static [(&'static str, &'static str)],
    /// The tie cell and its width, and the cells that must not touch it.
    pub tie: (&'static str, f64),
    pub clashing: &'static [(&'static str, f64)],
}

/// Tiny Tapeout's tiles.
#[derive(Debug)]
pub struct TileGrid {
    pub euros_a_tile: u32,
    /// The share of the core that the cells may take after synthesis. Taps, buffers and the clock tree add to
    /// it, and the router needs the rest.
    pub max_fill: f64,
    /// The width and the height of so many columns and rows.
    pub die_um: fn(u32, u32) -> (f64, f64),
}

/// What LibreLane is given.
#[derive(Debug)]
pub struct FlowFiles {
    /// Ours, as JSON.
    pub settings: &'static str,
    /// Those that Tiny Tapeout asks every project to leave as they are.
    pub shuttle_settings: &'static str,
    /// Those that Tiny Tapeout's own tools add for a layout.
    pub layout_settings: &'static [(&'static str, &'static str)],
    /// The files that the settings refer to, by name.
    pub files: &'static [(&'static str, &'static str)],
    /// Tcl that stands in for the wires before placement.
    pub wire_model: &'static str,
    /// The checks of the sign-off, as JSON. The submission's workflow reads the same table.
    pub signoff: &'static str,
}

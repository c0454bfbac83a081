//! The processes that a chip can be made in. Each is one folder that fills in a [`Process`].

/// The text of a file under `openlane/`.
macro_rules! flow_file {
    ($name:expr) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/openlane/", $name))
    };
}

mod floorplan;
mod ihp;
mod rams;
mod sky130;
mod tiles;

pub use floorplan::{Floorplan, Site};
pub use rams::{RamMacro, Rams, Tiling, Width};
pub use tiles::{Contents, Tiles, other_costs};

use crate::config::ProcessName;

pub fn of(name: ProcessName) -> &'static Process {
    match name {
        ProcessName::Sky130 => &sky130::SKY130,
        ProcessName::IhpSg13cmos5l => &ihp::SG13CMOS5L,
        ProcessName::IhpSg13g2 => &ihp::SG13G2,
    }
}

#[derive(Debug)]
pub struct Process {
    /// As people write it.
    pub name: &'static str,
    /// As LibreLane and Tiny Tapeout's tools do.
    pub pdk: &'static str,
    pub shuttles: Shuttles,
    pub cells: Cells,
    /// Its RAM macros, if Tiny Tapeout takes any.
    pub rams: Option<Rams>,
    /// The macro that LibreLane defines for its cells.
    pub cell_macro: &'static str,
    /// The body of `rtl-templates/latch_file.v`, for words of so many bits.
    pub latches: fn(&Cells, u32) -> String,
    pub typical_corner: &'static str,
    pub slow_corner: &'static str,
    pub tiles: TileGrid,
    /// What `estimate` multiplies its counts by, as TOML.
    pub factors: &'static str,
    pub flow: FlowFiles,
}

/// The tags of Tiny Tapeout's shuttles, which sort by date.
#[derive(Debug)]
pub struct Shuttles {
    pub prefix: &'static str,
    /// The newest that is known, and the newest that is known to have closed.
    pub newest: &'static str,
    pub closed: &'static str,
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
    /// The PDK's own models, under its folder, and whether Tiny Tapeout's gate-level test connects their supplies.
    pub models: &'static [&'static str],
    pub models_have_supplies: bool,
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
    /// The commit of Tiny Tapeout's tools that has their templates, and how the names of those end.
    pub tools_commit: &'static str,
    pub template_suffix: &'static str,
    /// The width and the height of so many columns and rows.
    pub die_um: fn(u32, u32) -> (f64, f64),
}

/// What LibreLane is given.
#[derive(Debug)]
pub struct FlowFiles {
    /// Ours, as JSON. Each adds to those before it.
    pub settings: &'static [&'static str],
    /// Those that Tiny Tapeout's own tools add for a layout.
    pub layout_settings: &'static [(&'static str, &'static str)],
    /// The files that the settings refer to, by name.
    pub files: &'static [(&'static str, &'static str)],
    /// Tcl that stands in for the wires before placement.
    pub wire_model: &'static str,
    /// The checks of the sign-off, as JSON. The submission's workflow reads the same table.
    pub signoff: &'static str,
}

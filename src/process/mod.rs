//! The foundry processes that a chip can be made in. Each is one folder that fills in a [`Process`].
//!
//! A shuttle is one manufacturing run of Tiny Tapeout, which sells its area in tiles.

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

pub use floorplan::{Floorplan, MacroSite};
pub use rams::{MacroTiling, RamMacro, Rams, Width};
pub use tiles::{ShuttleTiles, TileContents, other_costs};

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
    /// The process's name in messages.
    pub name: &'static str,
    /// The PDK's name in LibreLane and in Tiny Tapeout's tools.
    pub pdk: &'static str,
    pub shuttles: Shuttles,
    pub librelane: LibreLaneVersions,
    pub cells: Cells,
    /// The process's RAM macros, if Tiny Tapeout accepts any.
    pub rams: Option<Rams>,
    /// The Verilog preprocessor macro that LibreLane defines when it builds with this process's cells.
    pub cell_macro: &'static str,
    /// Returns the body of `rtl-templates/latch_file.v` in this process's cells, given the bits of a word.
    pub latches: fn(&Cells, u32) -> String,
    pub typical_corner: &'static str,
    pub slow_corner: &'static str,
    pub tiles: TileGrid,
    /// The area and the energy of each kind of one-bit part, such as a flip-flop, for `estimate`, as TOML.
    pub factors: &'static str,
    pub flow: FlowFiles,
}

/// The tags of Tiny Tapeout's shuttles, which sort by date.
#[derive(Debug)]
pub struct Shuttles {
    pub prefix: &'static str,
    /// The tag of the newest known shuttle.
    pub newest: &'static str,
    /// The tag of the newest shuttle that is known to have closed.
    pub closed: &'static str,
}

#[derive(Debug)]
pub struct LibreLaneVersions {
    /// The release that the process's newest shuttle is reported to use, which `setup asic` installs.
    pub pinned: &'static str,
    /// The first release that can fetch the process's PDK.
    pub oldest: &'static str,
}

/// The standard cells.
#[derive(Debug)]
pub struct Cells {
    pub prefix: &'static str,
    pub row_height_um: f64,
    pub site_width_um: f64,
    pub output_pins: &'static [&'static str],
    /// A Verilog model without delays for each family of flip-flops, latches or clock gates, with the start of the
    /// family's names.
    pub sequential_models: &'static [(&'static str, &'static str)],
    /// The paths of the cells' Verilog models, within the PDK's folder.
    pub models: &'static [&'static str],
    /// The path of the primitives that those models use. Some releases of the PDK have them among the models instead.
    pub primitives: Option<&'static str>,
    /// The starts of the names of the primitives that hold state, if the models give them no delay. A simulation adds
    /// one. Without it, data overtakes the clock wherever a branch of the clock tree has more buffers than another.
    pub undelayed_primitives: &'static [&'static str],
    /// The oldest Icarus that can run the models, if they need a newer one than tapegrad's own Verilog does.
    pub oldest_icarus: Option<&'static str>,
    /// Whether Tiny Tapeout's gate-level test connects the models' supply pins.
    pub models_have_supplies: bool,
    /// The tie cell's name, and its width in µm.
    pub tie: (&'static str, f64),
    /// The names and the widths of the cells that must not touch a tie cell.
    pub clashing: &'static [(&'static str, f64)],
}

/// Tiny Tapeout's tiles.
#[derive(Debug)]
pub struct TileGrid {
    pub euros_a_tile: u32,
    /// The share of the core, the die inside its margins, that the cells may take after synthesis. Well taps, buffers
    /// and the clock tree add more cells, and the router needs the rest of the core.
    pub max_fill: f64,
    /// The commit of `tt-support-tools` from which to take the tiles' DEF templates.
    pub tools_commit: &'static str,
    /// The last word in the templates' file names.
    pub template_suffix: &'static str,
    /// Returns the die's width and height, given its columns and rows of tiles.
    pub die_um: fn(u32, u32) -> (f64, f64),
}

/// What LibreLane is given.
#[derive(Debug)]
pub struct FlowFiles {
    /// tapegrad's settings, as JSON objects. Later ones add to earlier ones, and override them.
    pub settings: &'static [&'static str],
    /// The settings that Tiny Tapeout's own tools add for a layout.
    pub layout_settings: &'static [(&'static str, &'static str)],
    /// The files that the settings refer to, by name.
    pub files: &'static [(&'static str, &'static str)],
    /// Tcl that gives each net an estimated load, for timing and power before placement.
    pub wire_model: &'static str,
    /// The checks that a finished layout must pass, as JSON. The workflow of a submitted project reads the same table.
    pub signoff: &'static str,
    /// Whether Tiny Tapeout's precheck runs Magic's DRC, beside KLayout's.
    pub has_magic_in_precheck: bool,
}

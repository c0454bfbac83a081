//! IHP's two 130 nm processes. They have the same cells, macros and tiles; CMOS5L has fewer layers of metal.

mod rams;

use super::{Cells, FlowFiles, LibreLaneVersions, Process, Shuttles, TileGrid};

/// One of IHP's processes. The names of its cells and its libraries start with `$stem`.
macro_rules! ihp {
    ($name:literal, $stem:literal, $newest:literal, $top_layer:literal, $tools_commit:literal, $librelane:expr) => {
        Process {
            name: $name,
            pdk: concat!("ihp-", $stem),
            shuttles: Shuttles { prefix: "ttihp", newest: $newest, closed: "ttihp26b" },
            librelane: $librelane,
            cells: Cells {
                prefix: concat!($stem, "_"),
                models: &[concat!("libs.ref/", $stem, "_stdcell/verilog/", $stem, "_stdcell.v")],
                primitives: Some(concat!("libs.ref/", $stem, "_stdcell/verilog/", $stem, "_udp.v")),
                ..CELLS
            },
            rams: Some(rams::rams(&[
                flow_file!("ihp/macros.json"),
                flow_file!(concat!("ihp/", $stem, "/macros.json")),
            ])),
            cell_macro: concat!("SCL_", $stem, "_stdcell"),
            latches,
            typical_corner: "nom_typ_1p20V_25C",
            slow_corner: "nom_slow_1p08V_125C",
            tiles: TileGrid {
                euros_a_tile: 70,
                max_fill: 0.5,
                tools_commit: $tools_commit,
                template_suffix: "pgvdd",
                die_um,
            },
            factors: include_str!("factors.toml"),
            flow: FlowFiles {
                settings: &[
                    flow_file!("ihp/config.json"),
                    flow_file!(concat!("ihp/", $stem, "/config.json")),
                ],
                layout_settings: &[("VDD_PIN", "VPWR"), ("GND_PIN", "VGND"), ("RT_MAX_LAYER", $top_layer)],
                files: FILES,
                wire_model: flow_file!("before_placement.tcl"),
                signoff: flow_file!("ihp/signoff.json"),
                has_magic_in_precheck: false,
            },
        }
    };
}

pub const SG13CMOS5L: Process = ihp!(
    "IHP SG13CMOS5L",
    "sg13cmos5l",
    "ttihp27a",
    "Metal4",
    "2278ea867ee20d53d316531128e6e91f714a2788",
    LibreLaneVersions { pinned: "3.1.0.dev4", oldest: "3.1" }
);
pub const SG13G2: Process = ihp!(
    "IHP SG13G2",
    "sg13g2",
    "ttihp26b",
    "TopMetal1",
    "dfa73d614c6e8f7e55b860a743016d58cfe428e8",
    LibreLaneVersions { pinned: "3.0.14", oldest: "3.0" }
);

const CELLS: Cells = Cells {
    prefix: "",
    row_height_um: 3.78,
    site_width_um: 0.48,
    output_pins: &["X", "Y", "Q", "Q_N", "GCLK"],
    // The latch's model changes its output only when the latch closes. A transparent model with no delays would
    // race the flip-flops that are clocked by the edge that opens it.
    sequential_models: &[
        // Each flip-flop's reset has a tie cell of its own. In the list of edges, each would be one more clock for
        // Verilator to test.
        ("dfrbpq_", "reg state; always @(posedge CLK) state <= D & RESET_B; assign Q = state & RESET_B;"),
        ("dlhq_", "reg state; always @(negedge GATE) state <= D; assign Q = state;"),
        ("lgcp_", "reg state; always @(negedge CLK) state <= GATE; assign GCLK = CLK & state;"),
    ],
    models: &[],
    primitives: None,
    undelayed_primitives: &["ihp_dff", "ihp_latch"],
    // The flip-flops' models take their inputs from the delayed signals of `$setuphold`, which an older Icarus leaves
    // undriven.
    oldest_icarus: Some("13.0"),
    models_have_supplies: false,
    tie: ("tiehi", 1.92),
    clashing: &[],
};

const FILES: &[(&str, &str)] = &[
    ("constraints.sdc", flow_file!("ihp/constraints.sdc")),
    ("timing.sdc", flow_file!("timing.sdc")),
    ("placement.tcl", flow_file!("placement.tcl")),
    ("routing.tcl", flow_file!("routing.tcl")),
    ("ram_pins.tcl", flow_file!("ihp/ram_pins.tcl")),
];

fn latches(cells: &Cells, _: u32) -> String {
    include_str!("latches.v").replace("__PREFIX__", cells.prefix)
}

fn die_um(columns: u32, rows: u32) -> (f64, f64) {
    let height = match rows {
        1 => 154.98,
        2 => 313.74,
        _ => 710.64,
    };
    (202.08 + 217.44 * f64::from(columns - 1), height)
}

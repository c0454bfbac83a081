//! SkyWater's 130 nm process, with its high-density cells.

use super::{Cells, FlowFiles, LibreLaneVersions, Process, Shuttles, TileGrid};

pub const SKY130: Process = Process {
    name: "Sky130",
    pdk: "sky130A",
    shuttles: Shuttles { prefix: "ttsky", newest: "ttsky26d", closed: "ttsky26d" },
    librelane: LibreLaneVersions { pinned: "3.0.14", oldest: "3.0" },
    cells: Cells {
        prefix: "sky130_fd_sc_hd__",
        row_height_um: 2.72,
        site_width_um: 0.46,
        output_pins: &["X", "Y", "Q", "Q_N", "SUM", "COUT", "GCLK"],
        // The latch's simulation model changes its output only when the latch closes. A transparent model with no
        // delays would race the flip-flops that are clocked by the edge that opens it.
        sequential_models: &[
            ("dfxtp_", "reg state; always @(posedge CLK) state <= D; assign Q = state;"),
            ("dlxtp_", "reg state; always @(negedge GATE) state <= D; assign Q = state;"),
            ("dlclkp_", "reg state; always @(negedge CLK) state <= GATE; assign GCLK = CLK & state;"),
        ],
        models: &[
            "libs.ref/sky130_fd_sc_hd/verilog/primitives.v",
            "libs.ref/sky130_fd_sc_hd/verilog/sky130_fd_sc_hd.v",
        ],
        primitives: None,
        undelayed_primitives: &[],
        oldest_icarus: None,
        models_have_supplies: true,
        // A tie cell beside one of the `clashing` cells breaks the design rule npc.2. Other cells would clash too,
        // but the PDK excludes them from use.
        tie: ("conb_1", 1.38),
        clashing: &[("and3_1", 2.3), ("a21boi_2", 4.14)],
    },
    rams: None,
    cell_macro: "SCL_sky130_fd_sc_hd",
    latches,
    typical_corner: "nom_tt_025C_1v80",
    slow_corner: "nom_ss_100C_1v60",
    tiles: TileGrid {
        euros_a_tile: 70,
        max_fill: 0.63,
        tools_commit: "dfa73d614c6e8f7e55b860a743016d58cfe428e8",
        template_suffix: "pg",
        die_um,
    },
    factors: include_str!("factors.toml"),
    flow: FlowFiles {
        settings: &[flow_file!("sky130/config.json")],
        layout_settings: &[("VDD_PIN", "VPWR"), ("GND_PIN", "VGND"), ("RT_MAX_LAYER", "met4")],
        files: &[
            ("constraints.sdc", flow_file!("sky130/constraints.sdc")),
            ("timing.sdc", flow_file!("timing.sdc")),
            ("placement.tcl", flow_file!("placement.tcl")),
            ("routing.tcl", flow_file!("routing.tcl")),
            ("excluded_cells.txt", flow_file!("sky130/excluded_cells.txt")),
        ],
        wire_model: flow_file!("before_placement.tcl"),
        signoff: flow_file!("sky130/signoff.json"),
        has_magic_in_precheck: true,
    },
};

fn latches(_: &Cells, bits: u32) -> String {
    /// The most latches that the weakest clock gate can drive. With more, the gated clock rises too slowly in the
    /// slow corner.
    const LATCHES_ON_WEAKEST_GATE: u32 = 8;
    include_str!("latches.v").replace("__DRIVE__", if bits > LATCHES_ON_WEAKEST_GATE { "4" } else { "1" })
}

fn die_um(columns: u32, rows: u32) -> (f64, f64) {
    let height = match rows {
        1 => 111.52,
        2 => 225.76,
        _ => 511.36,
    };
    (161.0 + 173.88 * f64::from(columns - 1), height)
}

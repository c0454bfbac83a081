//! IHP's single-port RAM macros, which its two processes share.

use crate::process::{RamMacro, Rams, Width};

macro_rules! ram {
    ($words:literal x $bits:literal, $columns:literal, $width:literal, $height:literal) => {
        RamMacro {
            name: concat!("RM_IHPSG13_1P_", $words, "x", $bits, "_", $columns, "_bm_bist"),
            words: $words,
            bits: $bits,
            width_um: $width,
            height_um: $height,
        }
    };
}

/// Wider macros are left out, since no bank of the chip's RAM is wider than 32 bits. So is the 512x32, whose
/// outline is on a layer that Tiny Tapeout's precheck refuses.
const MACROS: &[RamMacro] = &[
    ram!(256 x 8, "c3", 236.8, 74.1),
    ram!(512 x 8, "c3", 236.8, 110.38),
    ram!(1024 x 8, "c2", 146.88, 336.46),
    ram!(4096 x 8, "c3", 236.8, 618.3),
    ram!(256 x 16, "c2", 236.8, 118.78),
    ram!(512 x 16, "c2", 236.8, 191.34),
    ram!(1024 x 16, "c2", 236.8, 336.46),
    ram!(4096 x 16, "c3", 416.64, 618.3),
    ram!(256 x 32, "c2", 416.64, 118.78),
    ram!(1024 x 32, "c2", 416.64, 336.46),
];

pub const fn rams(settings: &'static [&'static str]) -> Rams {
    Rams {
        macros: MACROS,
        model: include_str!("ram.v"),
        foundry_models: &[
            "libs.ref/__PREFIX__sram/verilog/RM_IHPSG13_1P_core_behavioral_bm_bist.v",
            "libs.ref/__PREFIX__sram/verilog/__NAME__.v",
        ],
        ports: ["A_CLK", "A_MEN", "A_WEN", "A_REN", "A_ADDR", "A_DIN", "A_BM", "A_DOUT"],
        // The macros' datasheets require A_DLY to be high. The built-in self-test is not used.
        tied: &[
            ("A_DLY", true, Width::Bit),
            ("A_BIST_CLK", false, Width::Bit),
            ("A_BIST_EN", false, Width::Bit),
            ("A_BIST_MEN", false, Width::Bit),
            ("A_BIST_WEN", false, Width::Bit),
            ("A_BIST_REN", false, Width::Bit),
            ("A_BIST_ADDR", false, Width::Address),
            ("A_BIST_DIN", false, Width::Data),
            ("A_BIST_BM", false, Width::Data),
        ],
        settings,
        views: flow_file!("ihp/macro_views.json"),
        files: &[("power_grid.tcl", flow_file!("ihp/power_grid.tcl"))],
    }
}

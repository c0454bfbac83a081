//! Estimates what a chip takes of an ECP5 after synthesis, and finds the smallest device that holds all of it.
//!
//! The *census* counts a design's one-bit parts, such as gates and flip-flops.

use serde::Serialize;

use super::{Board, Family, Ice40};
use crate::{
    hdl::{
        Definition,
        census::{Counted, LogicPart},
    },
    machine::{Chip, RamInstance, rams},
};

/// The widest factor of one DSP.
const DSP_BITS: u32 = 18;
/// The shapes that a block RAM can take, as words and bits.
const BLOCK_RAM_SHAPES: [(usize, usize); 6] =
    [(16_384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36)];
/// A block RAM has a write enable for each so many bits.
const BITS_A_WRITE_ENABLE: usize = 9;
/// A LUT RAM's words and bits, and the LUTs that it takes.
const LUT_RAM_SHAPE: (usize, usize) = (16, 4);
const LUTS_A_LUT_RAM: usize = 6;
/// Yosys takes a block RAM in place of more LUT RAMs than this.
const LUT_RAMS_A_BLOCK_RAM: usize = 32;
/// The ends of the names of the tables that have a register beside them, each of which Yosys puts in a block RAM.
const TABLES_IN_BLOCK_RAM: [&str; 2] = ["_exp2_mantissa_table", "_function_table"];

/// Packing, the serial port and the PLL's reset take up to a tenth more LUTs than synthesis counts for the chip.
const PACKED_LUTS: f64 = 1.1;
/// Each ECP5's name and what it has. It has as many flip-flops as LUTs.
const ECP5S: [(&str, Resources); 3] = [
    ("ECP5-25F", Resources { luts: 24_288, flip_flops: 24_288, dsps: 28, block_rams: 56 }),
    ("ECP5-45F", Resources { luts: 43_848, flip_flops: 43_848, dsps: 72, block_rams: 108 }),
    ("ECP5-85F", Resources { luts: 83_640, flip_flops: 83_640, dsps: 156, block_rams: 208 }),
];
/// An iCE40UP5K's logic cells, each of which has a LUT and a flip-flop, and its DSPs.
const UP5K_CELLS: f64 = 5280.0;
const UP5K_DSPS: usize = 8;
/// The share of flip-flops that cannot share a logic cell with a LUT, as measured on the preset `icebreaker`.
const LONE_FLIP_FLOPS: f64 = 0.6;

/// What a chip takes of an ECP5.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// Four-input LUTs. A carry cell counts as two, and a LUT RAM as six.
    pub luts: usize,
    pub flip_flops: usize,
    pub dsps: usize,
    pub block_rams: usize,
}

/// The LUTs for each part, fitted to `synth_ecp5 -abc9 -nowidelut` on six presets of 2,000 to 36,000 LUTs.
fn luts_for(part: LogicPart) -> f64 {
    match part {
        // The census counts a register's enable as a multiplexer, which an FPGA's flip-flop has built in.
        LogicPart::FlipFlops => -0.83,
        LogicPart::Gates => 0.64,
        LogicPart::Xors => 0.6,
        LogicPart::AdderBits => 1.03,
        LogicPart::Muxes => 0.77,
        LogicPart::SelectorMuxes => 0.85,
        LogicPart::ShifterMuxes => 0.92,
        LogicPart::TableMuxes => 0.63,
        LogicPart::Latches | LogicPart::ClockGates | LogicPart::MultiplierBits => 0.0,
    }
}

impl Resources {
    /// `instances` is the census of `top`.
    pub fn estimate(top: &Definition, instances: &[Counted]) -> Self {
        let mut total = Self { luts: 0, flip_flops: 0, dsps: 0, block_rams: 0 };
        let mut logic_luts = 0.0;
        for Counted { definition, parts, multipliers, .. } in instances {
            if TABLES_IN_BLOCK_RAM.iter().any(|ending| definition.name().ends_with(ending)) {
                total.block_rams += 1;
                continue;
            }
            for (&part, &count) in parts.iter().flatten() {
                logic_luts += luts_for(part) * count as f64;
                // An FPGA has flip-flops in place of latches.
                if matches!(part, LogicPart::FlipFlops | LogicPart::Latches) {
                    total.flip_flops += count as usize;
                }
            }
            let dsps = |factors: &[u32; 2]| {
                factors.map(|bits| bits.div_ceil(DSP_BITS) as usize).iter().product::<usize>()
            };
            total.dsps += multipliers.iter().map(dsps).sum::<usize>();
        }
        total.luts = logic_luts.round() as usize;
        rams(top).into_iter().for_each(|ram| total.add_ram(ram));
        total
    }

    fn add_ram(&mut self, RamInstance { words, word_bits, parts, is_queue }: RamInstance) {
        let count = |(depth, width): (usize, usize)| {
            // Parts share a wide RAM only where each has write enables of its own.
            let columns = match parts > 1 && width > BITS_A_WRITE_ENABLE {
                true => (parts * (word_bits / parts).next_multiple_of(BITS_A_WRITE_ENABLE)).div_ceil(width),
                false => parts * (word_bits / parts).div_ceil(width),
            };
            words.div_ceil(depth) * columns
        };
        let block_rams = BLOCK_RAM_SHAPES.into_iter().map(count).min().expect("a block RAM has shapes");
        let lut_rams = count(LUT_RAM_SHAPE);
        if is_queue || lut_rams <= LUT_RAMS_A_BLOCK_RAM * block_rams {
            self.luts += LUTS_A_LUT_RAM * lut_rams;
        } else {
            self.block_rams += block_rams;
        }
    }

    /// The smallest device that `synth` knows and that has enough of everything for `chip`, whose resources these are.
    pub fn smallest_device(&self, chip: &Chip) -> Option<&'static str> {
        let luts = PACKED_LUTS * self.luts as f64;
        let up5k: Board = Ice40.facts().board;
        let up5k_cells = luts + LONE_FLIP_FLOPS * self.flip_flops as f64;
        if up5k_cells <= UP5K_CELLS && self.dsps <= UP5K_DSPS && Ice40.check(chip, &up5k).is_ok() {
            return Some("iCE40UP5K");
        }
        let holds = |device: &Self| {
            luts <= device.luts as f64
                && self.flip_flops <= device.flip_flops
                && self.dsps <= device.dsps
                && self.block_rams <= device.block_rams
        };
        ECP5S.into_iter().find(|(_, device)| holds(device)).map(|(name, _)| name)
    }
}

/// What an ECP5 has, whose name for nextpnr is `device`. The 12F is the same die as the 25F.
pub(super) fn ecp5_resources(device: &str) -> Resources {
    let size = device.rsplit('-').next().unwrap_or(device).replace('k', "F");
    let (_, resources) = ECP5S.into_iter().find(|(name, _)| name.ends_with(&size)).unwrap_or(ECP5S[0]);
    resources
}

#[cfg(test)]
mod tests {
    use crate::{config::Config, data::Dataset, explore::Estimator};

    #[test]
    fn a_device_is_named_only_if_all_of_the_chip_fits() {
        let estimate = |preset: &str, settings: &str| {
            let mut config = Config::load(preset, &Vec::from_iter(settings.split_whitespace())).unwrap();
            let dataset = Dataset::load(&mut config).unwrap();
            Estimator::default().estimate(&config, &dataset, None).unwrap()
        };
        assert_eq!(estimate("lora", "").fpga, Some("ECP5-85F"));
        assert_eq!(estimate("sensor", "").fpga, Some("ECP5-25F"));
        assert_eq!(estimate("tinytapeout-small", "").fpga, Some("iCE40UP5K"));
        // Each of these has few enough block RAMs, and too many DSPs.
        for too_large in [
            estimate("microgpt", "hardware.multipliers=192"),
            estimate("lora", "hardware.multipliers=320 hardware.scratchpad_bytes=8192"),
        ] {
            assert!(
                too_large.on_ecp5.dsps > 156 && too_large.on_ecp5.block_rams <= 208,
                "{:?}",
                too_large.on_ecp5
            );
            assert_eq!(too_large.fpga, None);
        }
    }
}

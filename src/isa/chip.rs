//! The description of a chip: all that its Verilog depends on. It is stored as `chip.toml`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::{Activation, Config, Hardware, Memory, Optimizer},
    error::refuse,
    numerics::{GUARD_BITS, MIN_OPERAND_BITS, MIN_WORD_BITS, Rounding, Tables},
};

const ISA_VERSION: u32 = 1;
const FORMAT_VERSION: u32 = 1;

pub const PSRAM_BYTES: usize = 8 << 20;
const MAX_SRAM_BYTES: usize = 512 << 20;
pub const MAX_INSTRUCTIONS: usize = 1 << 16;
const MAX_DIMENSION: usize = (1 << 15) - 1;
const MAX_QUEUE: usize = 4096;
const MAX_SIDE: usize = 64;
/// The PSRAM loses data if it is selected for longer.
const MAX_BURST_MICROSECONDS: f64 = 8.0;
/// Above this, the three cycles between bursts are under the 50 ns that some PSRAMs need.
const HIGHEST_PSRAM_CLOCK_MHZ: f64 = 60.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chip {
    /// The prefix of every module.
    pub name: String,
    /// A PSRAM chip's top module, by which a shuttle knows it, unless that follows from the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top: Option<String>,
    pub memory: Memory,
    pub clock_mhz: f64,
    /// The MAC array is `rows` by `lanes`. Its first row also does the vector work.
    pub rows: usize,
    pub lanes: usize,
    /// Elements in a line of memory: the number of banks, or the side of the buffers.
    pub side: usize,
    pub lines: usize,
    pub instructions: usize,
    /// Examples in the queue.
    pub queue: usize,
    pub max_dimension: usize,
    pub operand_bits: u32,
    pub word_bits: u32,
    /// With the Adam option, the first row multiplies a word by this many bits.
    pub adam_factor_bits: Option<u32>,
    pub gelu: bool,
    pub stochastic_rounding: bool,
}

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    isa_version: u32,
    id: u16,
    chip: Chip,
}

impl Chip {
    /// The chip of a config. On-chip RAM that is to be sized to the model is as large as it may be.
    pub fn new(config: &Config) -> Result<Self> {
        let (hardware, numerics) = (&config.hardware, &config.numerics);
        let (rows, lanes, side) = array_shape(hardware)?;
        let operand_bits = numerics.operand_bits();
        let option =
            |set: Option<bool>, needed: bool| set.unwrap_or(needed && Self::is_sized_to_model(hardware));
        let adam = option(hardware.adam, config.train.optimizer != Optimizer::Sgd);
        let mut chip = Self {
            name: hardware.name.clone(),
            top: config.tapeout.top.clone().filter(|_| hardware.memory == Memory::Psram),
            memory: hardware.memory,
            clock_mhz: hardware.clock_mhz,
            rows,
            lanes,
            side,
            lines: 0,
            instructions: hardware.instructions.unwrap_or(4096),
            queue: hardware.queue.unwrap_or(if hardware.memory == Memory::Psram { 1024 } else { 32 }),
            max_dimension: hardware.max_dimension,
            operand_bits,
            word_bits: numerics.word_bits(adam),
            adam_factor_bits: adam.then_some(numerics.weight_gradients.bits.max(operand_bits)),
            gelu: option(hardware.gelu, config.model.activation == Activation::Gelu),
            stochastic_rounding: [numerics.update_rounding, numerics.gradient_rounding]
                .contains(&Rounding::Stochastic),
        };
        chip.lines = match hardware.memory {
            Memory::Sram => {
                let bytes = hardware.memory_bytes.unwrap_or(MAX_SRAM_BYTES / 2).min(2 * MAX_SRAM_BYTES);
                bytes * 8 / (side * chip.word_bits as usize)
            }
            Memory::Psram => hardware.memory_bytes.unwrap_or(PSRAM_BYTES) / chip.plane_slots() / side,
        };
        if Self::is_sized_to_model(hardware) {
            let model = &config.model;
            let largest = model.context.max(model.width).max(model.mlp_width).max(model.vocab.unwrap_or(0));
            chip.max_dimension = chip.max_dimension.max(largest);
            chip.instructions = hardware.instructions.unwrap_or(MAX_INSTRUCTIONS);
            chip.queue = hardware.queue.unwrap_or(chip.queue.max(config.train.batch.next_power_of_two()));
        }
        chip.check()?;
        Ok(chip)
    }

    pub fn is_sized_to_model(hardware: &Hardware) -> bool {
        hardware.memory == Memory::Sram && hardware.memory_bytes.is_none()
    }

    fn check(&self) -> Result<()> {
        let limits = [
            ("instructions", self.instructions, 16, MAX_INSTRUCTIONS),
            ("queue", self.queue, 2, MAX_QUEUE),
            ("max_dimension", self.max_dimension, 2 * self.side - 1, MAX_DIMENSION),
        ];
        for (key, value, least, most) in limits {
            if !(least..=most).contains(&value) {
                refuse!("hardware.{key} is {value}, but must be from {least} to {most}");
            }
        }
        if !self.queue.is_power_of_two() {
            refuse!("hardware.queue must be a power of two: try {}", self.queue.next_power_of_two());
        }
        if self.lines < 4 * self.side {
            refuse!("hardware.memory_bytes is too small to hold anything: raise it, or leave it out");
        }
        match self.memory {
            Memory::Sram if self.memory_bytes() > MAX_SRAM_BYTES => {
                refuse!("hardware.memory_bytes must be at most {MAX_SRAM_BYTES} for on-chip RAM")
            }
            Memory::Sram => Ok(()),
            Memory::Psram => self.check_psram(),
        }
    }

    fn check_psram(&self) -> Result<()> {
        if !self.lines.is_power_of_two() || self.memory_bytes() > PSRAM_BYTES {
            refuse!("hardware.memory_bytes must be a power of two up to {PSRAM_BYTES} for PSRAM");
        }
        if self.clock_mhz > HIGHEST_PSRAM_CLOCK_MHZ {
            refuse!(
                "the PSRAM's bus cannot follow so fast a clock: set hardware.clock_mhz to {HIGHEST_PSRAM_CLOCK_MHZ} or less"
            );
        }
        if self.clock_mhz < self.lowest_clock_mhz() {
            refuse!(
                "at {} MHz a burst would hold the PSRAM for over {MAX_BURST_MICROSECONDS} us: raise \
                 hardware.clock_mhz to {:.0} or more{}",
                self.clock_mhz,
                self.lowest_clock_mhz(),
                if self.side > 4 { ", or set hardware.buffer_side = 4" } else { "" }
            );
        }
        Ok(())
    }

    /// The lowest clock at which the longest burst ends in time: 14 bus clocks, 2 a byte and a few to spare.
    pub fn lowest_clock_mhz(&self) -> f64 {
        let bytes = (self.side * self.side).max(super::Encoding::new(self).bytes());
        ((2 * (18 + 2 * bytes)) as f64 / MAX_BURST_MICROSECONDS).ceil()
    }

    /// Rounded up, so that a simulated clock is never faster than the chip's.
    pub fn half_period_ps(&self) -> u64 {
        (500_000.0 / self.clock_mhz).ceil() as u64
    }

    /// What the chip reports, and what a program checks first. The name and the clock do not change it.
    pub fn id(&self) -> u16 {
        let facts = [
            ISA_VERSION as usize,
            usize::from(self.memory == Memory::Psram),
            self.rows,
            self.lanes,
            self.side,
            self.lines,
            self.instructions,
            self.queue,
            self.index_bits() as usize,
            self.operand_bits as usize,
            self.word_bits as usize,
            self.adam_factor_bits.unwrap_or(0) as usize,
            usize::from(self.gelu),
            usize::from(self.stochastic_rounding),
        ];
        let digest = Sha256::digest(facts.map(|fact| (fact as u64).to_le_bytes()).as_flattened());
        // All zeros and all ones are what a host reads when no chip answers.
        u16::from_le_bytes([digest[0], digest[1]]).clamp(1, u16::MAX - 1)
    }

    pub fn to_toml(&self) -> Result<String> {
        let description = Description {
            format_version: FORMAT_VERSION,
            isa_version: ISA_VERSION,
            id: self.id(),
            chip: self.clone(),
        };
        let header = "# A tapegrad chip. Keep this file: `--chip` needs it to compile for the chip.";
        Ok(format!("{header}\n{}", toml::to_string(&description)?))
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        let version = |key| text.parse::<toml::Table>().ok()?.get(key)?.as_integer();
        for (key, known) in [("format_version", FORMAT_VERSION), ("isa_version", ISA_VERSION)] {
            if let Some(newer) = version(key).filter(|&version| version > known.into()) {
                refuse!("this chip has {key} {newer}, and this tapegrad knows {known}: install a newer one");
            }
        }
        let Description { id, chip, .. } = match toml::from_str(text) {
            Ok(description) => description,
            Err(error) => refuse!("this is no chip description, such as `tapegrad generate` writes: {error}"),
        };
        // These may be edited, since the ID does not depend on them.
        let name = format!("hardware.name={}", toml::Value::from(&*chip.name));
        let top = format!("tapeout.top={}", toml::Value::from(chip.top.as_deref().unwrap_or("auto")));
        Config::default().with(&[&name, &top, &format!("hardware.clock_mhz={}", chip.clock_mhz)])?;
        let suits_psram = chip.lanes == 1 && chip.rows.is_power_of_two() && [4, 8].contains(&chip.side);
        let is_possible = (4..=MAX_SIDE).contains(&chip.side)
            && [chip.side, chip.lanes].iter().all(|count| count.is_power_of_two())
            && [chip.rows, chip.lanes].iter().all(|count| (1..=chip.side).contains(count))
            && (chip.memory == Memory::Sram || suits_psram)
            && chip.lines <= MAX_SRAM_BYTES
            && chip.max_dimension <= MAX_DIMENSION
            && (MIN_OPERAND_BITS..=24).contains(&chip.operand_bits)
            && (MIN_WORD_BITS.max(chip.operand_bits)..=32).contains(&chip.word_bits)
            && chip.adam_factor_bits.is_none_or(|bits| (chip.operand_bits..=chip.word_bits).contains(&bits));
        if !is_possible || chip.id() != id {
            refuse!(
                "this chip description was edited, and no chip has its ID: use the file that `generate` wrote"
            );
        }
        chip.check()?;
        Ok(chip)
    }

    pub fn top_name(&self) -> String {
        match self.memory {
            Memory::Sram => format!("{}_top", self.name),
            Memory::Psram => self.top.clone().unwrap_or_else(|| format!("tt_um_{}", self.name)),
        }
    }

    pub fn multipliers(&self) -> usize {
        self.rows * self.lanes
    }

    pub fn tables(&self) -> Tables {
        Tables::new(self.operand_bits)
    }

    /// The width of a loop's index.
    pub fn index_bits(&self) -> u32 {
        bits_to_count(self.max_dimension + 1)
    }

    pub fn line_bits(&self) -> u32 {
        bits_to_count(self.lines)
    }

    pub fn side_bits(&self) -> u32 {
        self.side.ilog2()
    }

    pub fn counter_bits(&self) -> u32 {
        bits_to_count(self.instructions)
    }

    pub fn slot_bits(&self) -> u32 {
        self.queue.ilog2()
    }

    /// The widths of `a` and `b` in the array's first row.
    pub fn vector_bits(&self) -> (u32, u32) {
        self.adam_factor_bits
            .map_or((self.operand_bits, self.operand_bits), |factor| (self.word_bits, factor))
    }

    /// Holds the longest dot product of operands.
    pub fn dot_product_bits(&self) -> u32 {
        2 * self.operand_bits + self.index_bits() - 1
    }

    /// Holds any sum: that, a product of the first row, or its `a` scaled by sixteen octaves.
    pub fn sum_bits(&self) -> u32 {
        let (a, b) = self.vector_bits();
        self.dot_product_bits().max(a + b).max(a + 16)
    }

    /// A sum or an addend is aligned by a shift left of this many bits, then a variable shift right.
    pub fn lift_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits - 2
    }

    /// The width of an aligned addend, which may reach well beyond the result's range.
    pub fn aligned_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits + Tables::log_fraction_for(self.operand_bits)
    }
}

/// The width of a counter from 0 to `count - 1`.
pub(super) fn bits_to_count(count: usize) -> u32 {
    (usize::BITS - count.saturating_sub(1).leading_zeros()).max(1)
}

/// Rows, lanes and the side of a line.
fn array_shape(hardware: &Hardware) -> Result<(usize, usize, usize)> {
    let (multipliers, side) = (hardware.multipliers, hardware.buffer_side);
    if hardware.memory == Memory::Psram {
        if ![4, 8].contains(&side) {
            refuse!("hardware.buffer_side is {side}, but must be 4 or 8");
        }
        if !multipliers.is_power_of_two()
            || multipliers > side
            || hardware.lanes.is_some_and(|lanes| lanes != 1)
        {
            refuse!(
                "a PSRAM chip has one lane, and its bus feeds at most hardware.buffer_side ({side}) multipliers: \
                 set hardware.multipliers to {}, and leave hardware.lanes out",
                if side == 8 { "1, 2, 4 or 8" } else { "1, 2 or 4" }
            );
        }
        return Ok((multipliers, 1, side));
    }
    let widest = if multipliers > 1024 {
        64
    } else if multipliers > 128 {
        32
    } else {
        16
    };
    let lanes = hardware.lanes.unwrap_or(widest.min(1 << multipliers.trailing_zeros().min(6)));
    let rows = multipliers / lanes.max(1);
    if !lanes.is_power_of_two() || rows * lanes != multipliers || rows == 0 || rows.max(lanes) > MAX_SIDE {
        refuse!(
            "{multipliers} multipliers make no array with {lanes} lanes: hardware.lanes must be a power of two \
             that divides hardware.multipliers, and there are at most {MAX_SIDE} lanes and {MAX_SIDE} rows"
        );
    }
    Ok((rows, lanes, lanes.max(rows.next_power_of_two()).max(4)))
}

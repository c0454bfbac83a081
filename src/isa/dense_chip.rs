//! A chip with dense cores: all that its Verilog depends on, and the form in which `chip.toml` stores it.
//!
//! The *ID* is a 16-bit hash of the core's sizes, by which a chip refuses a program that was compiled for another.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    dense::DenseCore,
    description::id_from,
    rules::{Impossible, require},
};
use crate::{
    config::{MAX_CORES, Memory, NumberFormat, Numerics, ProcessName},
    numerics::mx::{BLOCK_LENGTH, Element},
};

/// The version of the dense core's instruction set, which `chip.toml` records and the ID covers. Versions 1 and 2 are
/// fixed point's.
pub const DENSE_ISA_VERSION: u32 = 3;

/// A chip that can be built. [`DenseDescription::to_chip`] is the only way to make one.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseChip {
    description: DenseDescription,
    core: DenseCore,
}

/// The `[chip]` table of `chip.toml`. Each key means what the config's key of that name does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DenseDescription {
    pub name: String,
    pub memory: Memory,
    #[serde(default, skip_serializing_if = "ProcessName::is_default")]
    pub process: ProcessName,
    pub clock_mhz: f64,
    pub format: NumberFormat,
    pub multipliers: usize,
    pub lanes: usize,
    pub scratchpad_bytes: usize,
    pub bus_bits: u32,
    #[serde(default = "one_core", skip_serializing_if = "is_one_core")]
    pub cores: usize,
}

fn one_core() -> usize {
    1
}

fn is_one_core(cores: &usize) -> bool {
    *cores == 1
}

impl DenseChip {
    /// The widths that the AXI master's data may have.
    pub const BUS_BITS: [u32; 4] = [32, 64, 128, 256];

    /// The sizes of each core.
    pub fn core(&self) -> &DenseCore {
        &self.core
    }

    pub fn cores(&self) -> usize {
        self.description.cores
    }

    pub fn description(&self) -> &DenseDescription {
        &self.description
    }

    pub fn with_clock(&self, clock_mhz: f64) -> Self {
        Self { description: DenseDescription { clock_mhz, ..self.description.clone() }, ..*self }
    }

    /// What the chip reports to the host, and what each instruction's checksum starts from. A fabricated chip refuses
    /// a program with another ID, so the bytes that are hashed must never change.
    pub fn id(&self) -> u16 {
        // The pattern has no `..`, so a new size of the core must be hashed too.
        let DenseCore { element, cells, lanes, lines, bus_bits } = self.core;
        let numbers = [DENSE_ISA_VERSION as usize, element as usize, cells, lanes, lines, bus_bits as usize];
        let one_core = numbers.map(|number| (number as u64).to_le_bytes());
        id_from(&Sha256::digest(one_core.as_flattened().repeat(self.cores())))
    }

    /// The bytes of one line of the scratchpad, on a core with so many lanes.
    pub fn line_bytes(lanes: usize) -> usize {
        DenseCore { element: Element::Int8, cells: lanes, lanes, lines: 1, bus_bits: Self::BUS_BITS[0] }
            .scratchpad_bytes()
    }
}

impl DenseDescription {
    /// The numbers may come from an edited file, so each rule is checked before a later one computes with them.
    pub fn to_chip(&self) -> Result<DenseChip, Impossible> {
        let Self { multipliers, lanes, scratchpad_bytes, bus_bits, .. } = *self;
        let element = Numerics::of(self.format).element().ok_or(Impossible("the format is block-scaled"))?;
        require(self.memory == Memory::Axi, "a dense core is on AXI")?;
        let cells = multipliers / BLOCK_LENGTH;
        require(
            multipliers.is_multiple_of(BLOCK_LENGTH) && (1..=DenseCore::MOST_CELLS).contains(&cells),
            "the multipliers are whole cells, within their limit",
        )?;
        require(
            lanes.is_power_of_two() && lanes <= DenseCore::MOST_LANES && cells.is_multiple_of(lanes),
            "the lanes are a power of two that divides the cells, within its limit",
        )?;
        let lines = scratchpad_bytes / DenseChip::line_bytes(lanes);
        require(
            scratchpad_bytes.is_multiple_of(DenseChip::line_bytes(lanes))
                && scratchpad_bytes >= DenseCore::FEWEST_SCRATCHPAD_BYTES
                && lines <= DenseCore::MOST_LINES,
            "the scratchpad is whole lines, within their limits",
        )?;
        require(DenseChip::BUS_BITS.contains(&bus_bits), "the bus has one of the known widths")?;
        require((1..=MAX_CORES).contains(&self.cores), "the cores are within their limit")?;
        Ok(DenseChip {
            description: self.clone(),
            core: DenseCore { element, cells, lanes, lines, bus_bits },
        })
    }
}

#[cfg(test)]
mod tests {
    use toml::{Table, Value};

    use super::*;

    #[test]
    fn the_id_covers_every_key_but_the_name_the_process_and_the_clock() {
        let table: Table =
            "name = 'x'\nmemory = 'axi'\nprocess = 'ihp-sg13g2'\nclock_mhz = 50.0\nformat = 'mxint8'\n\
                            multipliers = 256\nlanes = 4\nscratchpad_bytes = 65536\nbus_bits = 64\ncores = 2"
                .parse()
                .unwrap();
        let chip = |table: &Table| table.clone().try_into::<DenseDescription>().unwrap().to_chip();
        let original = chip(&table).unwrap();
        assert_eq!(Table::try_from(original.description()).unwrap(), table);
        let keeps_id = |key: &&String| {
            let mut edited = table.clone();
            edited[*key] = match (key.as_str(), &table[*key]) {
                ("memory", _) => "sram".into(),
                ("process", _) => "sky130".into(),
                ("format", _) => "mxfp8".into(),
                (_, Value::Integer(number)) => (2 * number).into(),
                (_, Value::Float(number)) => (2.0 * number).into(),
                _ => "y".into(),
            };
            chip(&edited).is_ok_and(|chip| chip.id() == original.id())
        };
        let mut uncovered = Vec::from_iter(table.keys().filter(keeps_id));
        uncovered.sort();
        assert_eq!(uncovered, ["clock_mhz", "name", "process"]);
    }
}

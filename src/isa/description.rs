//! A fixed-point chip in the flat form that `chip.toml` stores, the conversions to and from that form, and the ID.
//!
//! The *ID* is a 16-bit hash of the description, by which a chip refuses a program that was compiled for another. A
//! *machine* is a chip's kind of memory, with the units that reach it.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    CoreSpec, FixedChip, Link, Machine, OnChipRams, PsramWalker, RamPorts, rules::Impossible,
    spec::index_bits_for,
};
use crate::config::{Memory, ProcessName};

/// The version of the fixed-point instruction set, which `chip.toml` records and the ID covers.
pub const ISA_VERSION: u32 = 2;

/// The `[chip]` table of `chip.toml`. It has the keys of every kind of machine, so most combinations of values
/// describe no chip. [`CoreSpec`] and [`Machine`] say what each key means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    top: Option<String>,
    memory: Memory,
    #[serde(default, skip_serializing_if = "ProcessName::is_default")]
    process: ProcessName,
    clock_mhz: f64,
    rows: usize,
    lanes: usize,
    side: usize,
    lines: usize,
    instructions: usize,
    queue: usize,
    max_dimension: usize,
    operand_bits: u32,
    word_bits: u32,
    adam_factor_bits: Option<u32>,
    gelu: bool,
    stochastic_rounding: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    wide_ids: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    narrow_bits: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared_logarithms: Option<usize>,
    #[serde(default, skip_serializing_if = "Not::not")]
    folds: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rams: Vec<usize>,
    #[serde(default, skip_serializing_if = "Not::not")]
    single_port: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    packs: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    streams: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    compact: bool,
}

impl Description {
    pub(super) fn new(spec: &CoreSpec, machine: &Machine, process: ProcessName, clock_mhz: f64) -> Self {
        // The pattern has no `..`, so a new field of the spec must get a key here.
        let CoreSpec {
            ref name,
            rows,
            lanes,
            side,
            lines,
            instructions,
            queue,
            max_dimension,
            operand_bits,
            word_bits,
            adam_factor_bits,
            gelu,
            stochastic_rounding,
            wide_ids,
            narrow_bits,
        } = *spec;
        Self {
            name: name.clone(),
            top: machine.top().map(str::to_owned),
            memory: machine.memory(),
            process,
            clock_mhz,
            rows,
            lanes,
            side,
            lines,
            instructions,
            queue,
            max_dimension,
            operand_bits,
            word_bits,
            adam_factor_bits,
            gelu,
            stochastic_rounding,
            wide_ids,
            narrow_bits,
            shared_logarithms: machine.shared_logarithms(),
            folds: machine.folds(),
            rams: machine.rams(),
            single_port: machine.has_single_ports(),
            packs: machine.packs(),
            streams: machine.streams(),
            compact: machine.is_compact(),
        }
    }

    pub fn process(&self) -> ProcessName {
        self.process
    }

    /// The chip that this describes. `process_has_macros` says whether on-chip RAM in its process is made of macros.
    pub fn to_chip(&self, process_has_macros: bool) -> Result<FixedChip, Impossible> {
        let chip =
            FixedChip::new(self.spec(), self.machine(process_has_macros)?, self.process, self.clock_mhz)?;
        // A machine reads only its own keys, so any other key is lost when the chip is described again. `top` names
        // Tiny Tapeout's top module, so it may be edited freely, and only a chip with an SPI link has one.
        let top = self.top.clone().filter(|_| chip.link() == Link::Spi);
        if chip.description() != (Self { top, ..self.clone() }) {
            return Err(Impossible("a chip has only the options of its kind of machine"));
        }
        Ok(chip)
    }

    fn spec(&self) -> CoreSpec {
        CoreSpec {
            name: self.name.clone(),
            rows: self.rows,
            lanes: self.lanes,
            side: self.side,
            lines: self.lines,
            instructions: self.instructions,
            queue: self.queue,
            max_dimension: self.max_dimension,
            operand_bits: self.operand_bits,
            word_bits: self.word_bits,
            adam_factor_bits: self.adam_factor_bits,
            gelu: self.gelu,
            stochastic_rounding: self.stochastic_rounding,
            wide_ids: self.wide_ids,
            narrow_bits: self.narrow_bits,
        }
    }

    fn machine(&self, process_has_macros: bool) -> Result<Machine, Impossible> {
        let rams = OnChipRams { lines: self.rams.clone(), packs: self.packs };
        let shared_logarithms = self.shared_logarithms;
        let top = self.top.clone();
        Ok(match self.memory {
            Memory::Sram if process_has_macros => Machine::Macros { rams, shared_logarithms, top },
            Memory::Sram => {
                let ports =
                    if self.single_port { RamPorts::Single } else { RamPorts::Dual { folds: self.folds } };
                Machine::Sram { rams, ports, shared_logarithms }
            }
            Memory::Psram => {
                let walker = match (self.streams, self.compact) {
                    (false, _) => PsramWalker::Buffered,
                    (true, false) => PsramWalker::Streaming,
                    (true, true) => PsramWalker::Compact,
                };
                Machine::Psram { walker, top }
            }
            Memory::Axi => return Err(Impossible("a chip on AXI does not compute in fixed point")),
        })
    }

    /// A hash of every key that a program depends on. A fabricated chip refuses a program with another ID, so the
    /// bytes that are hashed must never change.
    pub(super) fn id(&self, has_macros: bool) -> u16 {
        // The pattern has no `..`, so a new key must be hashed, or left out here by name.
        let Self {
            // A program runs the same under any name and at any clock.
            name: _,
            top: _,
            clock_mhz: _,
            // A program depends on the process only through `has_macros`.
            process: _,
            memory,
            rows,
            lanes,
            side,
            lines,
            instructions,
            queue,
            max_dimension,
            operand_bits,
            word_bits,
            adam_factor_bits,
            gelu,
            stochastic_rounding,
            wide_ids,
            narrow_bits,
            shared_logarithms,
            folds,
            ref rams,
            single_port,
            packs,
            streams,
            compact,
        } = *self;
        let numbers = [
            ISA_VERSION as usize,
            memory as usize,
            rows,
            lanes,
            side,
            lines,
            instructions,
            queue,
            // The hardware depends on the largest dimension only through the width of an index.
            index_bits_for(max_dimension) as usize,
            operand_bits as usize,
            word_bits as usize,
            adam_factor_bits.unwrap_or(0) as usize,
            usize::from(gelu),
            usize::from(stochastic_rounding),
        ];
        // An option that a chip lacks adds nothing to the hash, so chips keep their IDs when options are added.
        let flag = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
        let options = [
            flag("wide_ids", wide_ids),
            narrow_bits.map(|bits| format!("narrow_bits {bits}")),
            shared_logarithms.map(|count| format!("shared_logarithms {count}")),
            flag("folds", folds),
            flag("single_port", single_port),
            flag("packs", packs),
            flag("streams", streams),
            flag("compact", compact),
            flag("program_in_data", has_macros),
        ];
        let rams = rams.iter().map(|lines| format!("ram {lines}"));
        let options = Vec::from_iter(options.into_iter().flatten().chain(rams)).join(", ");
        let numbers = numbers.map(|number| (number as u64).to_le_bytes());
        let digest = Sha256::new().chain_update(numbers.as_flattened()).chain_update(options).finalize();
        id_from(&digest)
    }
}

/// The ID of a chip whose description has this hash.
pub(super) fn id_from(digest: &[u8]) -> u16 {
    // All zeros and all ones are what a host reads when no chip answers.
    u16::from_le_bytes([digest[0], digest[1]]).clamp(1, u16::MAX - 1)
}

#[cfg(test)]
mod tests {
    use toml::{Table, Value};

    use super::*;

    /// It has every key, and so describes no real chip. The literal has no `..`, so a new key must be added here.
    fn with_every_key() -> Description {
        Description {
            name: "name".into(),
            top: Some("top".into()),
            memory: Memory::Sram,
            process: ProcessName::IhpSg13g2,
            clock_mhz: 50.0,
            rows: 2,
            lanes: 8,
            side: 8,
            lines: 96,
            instructions: 100,
            queue: 4,
            max_dimension: 63,
            operand_bits: 8,
            word_bits: 16,
            adam_factor_bits: Some(12),
            gelu: true,
            stochastic_rounding: true,
            wide_ids: true,
            narrow_bits: Some(4),
            shared_logarithms: Some(1),
            folds: true,
            rams: vec![64, 32],
            single_port: true,
            packs: true,
            streams: true,
            compact: true,
        }
    }

    fn changed(key: &str, value: &Value) -> Value {
        match value {
            _ if key == "memory" => "psram".into(),
            _ if key == "process" => "sky130".into(),
            Value::String(text) => format!("{text}_2").into(),
            Value::Integer(number) => (number + 1).into(),
            Value::Float(number) => (number + 1.0).into(),
            Value::Boolean(flag) => (!flag).into(),
            Value::Array(items) => Vec::from_iter(items.iter().rev().cloned()).into(),
            _ => unreachable!("no key holds a table or a date"),
        }
    }

    #[test]
    fn the_id_covers_every_key_but_the_names_the_process_and_the_clock() {
        let description = with_every_key();
        let table = Table::try_from(&description).unwrap();
        let keeps_id = |key: &&String| {
            let mut edited = table.clone();
            edited[*key] = changed(key, &table[*key]);
            let edited: Description = edited.try_into().unwrap();
            assert_ne!(edited, description, "{key}");
            edited.id(false) == description.id(false)
        };
        let mut uncovered = Vec::from_iter(table.keys().filter(keeps_id));
        uncovered.sort();
        assert_eq!(uncovered, ["clock_mhz", "name", "process", "top"]);
        assert_ne!(
            description.id(true),
            description.id(false),
            "a process with RAM macros makes another chip"
        );
    }

    #[test]
    fn a_machine_refuses_the_keys_of_the_other_kinds() {
        let common = "name = 'x'\nclock_mhz = 50.0\nrows = 1\nside = 4\nlines = 96\ninstructions = 16\nqueue = 2\n\
                      max_dimension = 63\noperand_bits = 8\nword_bits = 16\ngelu = false\nstochastic_rounding = true";
        let chip = |keys: &[&str]| {
            let text = format!("{common}\n{}", keys.join("\n"));
            toml::from_str::<Description>(&text).unwrap().to_chip(false)
        };
        let sram = "memory = 'sram'\nlanes = 4\nrams = [96]";
        let psram = "memory = 'psram'\nlanes = 1";
        for (own_keys, foreign_keys) in [
            (sram, &["streams = true", "compact = true", "single_port = true\nfolds = true"][..]),
            (
                psram,
                &[
                    "rams = [96]",
                    "packs = true",
                    "single_port = true",
                    "shared_logarithms = 1",
                    "compact = true",
                ],
            ),
        ] {
            chip(&[own_keys]).unwrap();
            for foreign in foreign_keys {
                let error = chip(&[own_keys, foreign]).unwrap_err().to_string();
                assert!(error.contains("only the options of its kind"), "{foreign}: {error}");
            }
        }
    }
}

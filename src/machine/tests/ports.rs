//! Each hardware unit declares the conditions under which its ports exist, and `finish` refuses a unit or a parent
//! that disagrees with them. So building a chip checks those conditions, and these tests build every sort of
//! chip.

use crate::{
    chip::fields::{Fields, instruction_type},
    config::ProcessName,
    hdl::Module,
    isa::{CoreSpec, Field, FixedChip, MOST_RAMS, Machine, OnChipRams, PsramWalker, RamPorts},
    machine,
    numerics::random::Random,
};

const CHIPS_OF_EACH_MACHINE: usize = 12;
const MACHINES: usize = 7;

/// A chip of machine number `kind` with random options, if such a chip is possible.
fn random_chip(random: &mut Random, kind: usize) -> Option<FixedChip> {
    let side = random.pick(&[2, 4, 8]);
    let ram_lines = 16 * side;
    let ram_count = random.pick(&[1, 2, MOST_RAMS]);
    let rams = OnChipRams { lines: vec![ram_lines; ram_count], packs: random.pick(&[false, true]) };
    let shared_logarithms = random.pick(&[None, None, Some(1), Some(2)]);
    let psram = |walker| Machine::Psram { walker, top: None };
    let machine = match kind {
        0 => Machine::Sram { rams, ports: RamPorts::Single, shared_logarithms },
        1 => Machine::Sram { rams, ports: RamPorts::Dual { folds: false }, shared_logarithms },
        2 => Machine::Sram { rams, ports: RamPorts::Dual { folds: true }, shared_logarithms },
        3 => Machine::Macros { rams, shared_logarithms, top: None },
        4 => psram(PsramWalker::Buffered),
        5 => psram(PsramWalker::Streaming),
        _ => psram(PsramWalker::Compact),
    };
    let (operand_bits, word_bits) = random.pick(&[(8, 16), (8, 12), (12, 16), (16, 16), (8, 32)]);
    let spec = CoreSpec {
        name: "unit".into(),
        rows: random.pick(&[1, 2, 3, 4]),
        lanes: random.pick(&[1, 2, 4, 8]),
        side,
        lines: if machine.has_planes() { 1 << 12 } else { ram_lines * ram_count },
        instructions: 32,
        queue: 2,
        max_dimension: 63,
        operand_bits,
        word_bits,
        adam_factor_bits: random.pick(&[None, Some(operand_bits)]),
        gelu: random.pick(&[false, true]),
        stochastic_rounding: random.pick(&[false, true]),
        wide_ids: random.pick(&[false, true]),
        narrow_bits: random.pick(&[None, Some(4)]),
    };
    let process = if machine.has_macros() { ProcessName::IhpSg13g2 } else { ProcessName::default() };
    FixedChip::new(spec, machine, process, 50.0).ok()
}

fn random_chips(kind: usize) -> impl Iterator<Item = FixedChip> {
    let mut random = Random::keyed(&[kind as u64]);
    std::iter::repeat_with(move || random_chip(&mut random, kind)).flatten()
}

#[test]
fn every_port_is_connected_and_read_on_random_chips_of_every_machine() {
    for chip in (0..MACHINES).flat_map(|kind| random_chips(kind).take(CHIPS_OF_EACH_MACHINE)) {
        if let Err(error) = machine::of(&chip).build(&chip) {
            panic!("{error}\nfor {chip:?}");
        }
    }
}

#[test]
fn reading_a_field_that_the_instructions_lack_is_an_error() {
    let chip = random_chips(0).next().unwrap();
    let m = Module::new("unit", "");
    let fields = Fields::new(&chip, m.input("instruction", instruction_type(&chip)), "");
    assert!(fields.find(Field::Opcode).is_some() && fields.find(Field::Pairing).is_none());
    m.output("is_off", fields.get_or_off(Field::Pairing));
    assert!(m.finish().is_ok());

    m.output("pairing", fields.get(Field::Pairing));
    let error = m.finish().unwrap_err().to_string();
    assert!(error.contains("this chip's instructions have no field `pairing`"), "{error}");
}

//! The bits of an instruction. The compiler packs them and the chip unpacks them by this one table.

use std::ops::Range;

use super::{CoreSpec, Instruction, Loop, Machine, Port, spec::bits_to_count};
use crate::{hdl::snake_case, numerics::Tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Opcode,
    Immediate,
    Term,
    Lanewise,
    Wait,
    Start(Loop),
    Last(Loop),
    PerToken(Loop),
    Causal,
    CausalFrom,
    Line(Port),
    Pitch(Port),
    RowLoop(Port),
    ColumnLoop(Port),
    Queued(Port),
    Wide(Port),
    Negate,
    SumShift,
    ByRate,
    AddendMode,
    AddendShift,
    Rounding,
    Finish,
    /// One less than [`Instruction::bits`].
    TopBit,
    Quiet,
    Capture,
    GeluShift,
    OverQueries(Loop),
    Folded,
    Lookup,
    Chain,
    TakesTurns,
    FactorRams,
    Rams(Port),
    Half(Port),
    Transfer,
    Address,
    OpenLoads,
    OpenStores,
    Continues,
    Pauses,
    Pairing,
    Cut(Port),
    Brief,
    Inherits,
}

impl Field {
    /// Its name in the Verilog and the docs, such as `lane_start` or `a_row_loop`.
    pub fn name(self) -> String {
        let text = format!("{self:?}");
        let (field, owner) = text.trim_end_matches(')').split_once('(').unwrap_or((&text, ""));
        snake_case(&format_args!("{owner}{field}"))
    }

    /// Its bits from this one up seldom change from one instruction to the next.
    fn first_rare_bit(self) -> u32 {
        match self {
            Self::Capture | Self::Queued(_) | Self::Start(Loop::Lane) => 0,
            Self::Pitch(_) => 3,
            Self::Start(_) => 4,
            Self::Last(_) => 6,
            Self::Line(_) => 11,
            _ => u32::MAX,
        }
    }

    fn value(self, instruction: &Instruction) -> i64 {
        let code = |axis: Option<Loop>| axis.map_or(0, |axis| axis as i64);
        match self {
            Self::Opcode => instruction.opcode as i64,
            Self::Immediate => instruction.immediate,
            Self::Term => instruction.term as i64,
            Self::Lanewise => instruction.lanewise.into(),
            Self::Wait => instruction.wait.into(),
            Self::Start(axis) => instruction.range(axis).start as i64,
            Self::Last(axis) => instruction.range(axis).last as i64,
            Self::PerToken(axis) => instruction.range(axis).per_token.into(),
            Self::Causal => code(instruction.causal),
            Self::CausalFrom => instruction.causal_from.into(),
            Self::Line(port) => instruction.operand(port).placement.line,
            Self::Pitch(port) => instruction.operand(port).placement.pitch.into(),
            Self::RowLoop(port) => code(instruction.operand(port).row),
            Self::ColumnLoop(port) => code(instruction.operand(port).column),
            Self::Queued(port) => instruction.operand(port).placement.queued.into(),
            Self::Wide(port) => instruction.operand(port).placement.wide.into(),
            Self::Negate => instruction.negate.into(),
            Self::SumShift => instruction.sum_shift.into(),
            Self::ByRate => instruction.by_rate.into(),
            Self::AddendMode => instruction.addend_mode as i64,
            Self::AddendShift => instruction.addend_shift.into(),
            Self::Rounding => instruction.rounding as i64,
            Self::Finish => instruction.finish as i64,
            Self::TopBit => instruction.bits.saturating_sub(1).into(),
            Self::Quiet => instruction.quiet.into(),
            Self::Capture => instruction.capture as i64,
            Self::GeluShift => instruction.gelu_shift.into(),
            Self::OverQueries(axis) => instruction.range(axis).over_queries.into(),
            Self::Folded => instruction.folded.into(),
            Self::Lookup => instruction.lookup.into(),
            Self::Chain => instruction.chain as i64,
            Self::TakesTurns => instruction.takes_turns.into(),
            Self::FactorRams => instruction.factor_rams().into(),
            Self::Rams(port) => instruction.operand(port).rams.into(),
            Self::Half(port) => instruction.operand(port).placement.half as i64,
            Self::Transfer => instruction.transfer as i64,
            Self::Address => instruction.address as i64,
            Self::OpenLoads => instruction.open_loads as i64,
            Self::OpenStores => instruction.open_stores as i64,
            Self::Continues => instruction.continues.into(),
            Self::Pauses => instruction.pauses.into(),
            Self::Pairing => instruction.pairing as i64,
            Self::Inherits => instruction.inherits.into(),
            Self::Brief => instruction.is_brief.into(),
            Self::Cut(port) => instruction.operand(port).is_cut.into(),
        }
    }
}

/// The fields that one chip has, from the lowest bit up, with their widths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub fields: Vec<(Field, u32)>,
}

impl Encoding {
    pub(super) fn new(
        spec: &CoreSpec,
        machine: &Machine,
        overlaps_instructions: bool,
        keeps_keys: bool,
    ) -> Self {
        let only = |present: bool, bits: u32| if present { bits } else { 0 };
        // The opcode and the ID stand first on every chip, so that any chip can refuse any program.
        let mut fields = vec![
            (Field::Opcode, 3),
            (Field::Immediate, (Tables::log_fraction_for(spec.operand_bits) + 10).max(16)),
            (Field::Term, if spec.gelu { 4 } else { 3 }),
            (Field::Lanewise, only(spec.rows > 1, 1)),
            (Field::Wait, only(overlaps_instructions, 3)),
        ];
        for axis in Loop::ALL {
            let index = spec.index_bits();
            fields.extend([
                (Field::Start(axis), index),
                (Field::Last(axis), index),
                (Field::PerToken(axis), 1),
            ]);
        }
        fields.extend([(Field::Causal, 2), (Field::CausalFrom, 1)]);
        for port in Port::ALL {
            fields.extend([
                (Field::Line(port), spec.line_bits()),
                (Field::Pitch(port), spec.pitch_bits()),
                (Field::RowLoop(port), 2),
                (Field::ColumnLoop(port), 2),
                (Field::Queued(port), 1),
                (
                    Field::Wide(port),
                    only(
                        machine.has_planes()
                            && spec.word_bytes() > spec.operand_bytes()
                            && !(machine.streams() && [Port::A, Port::B].contains(&port)),
                        1,
                    ),
                ),
            ]);
        }
        fields.extend([
            (Field::Negate, 1),
            (Field::SumShift, bits_to_count((spec.sum_bits() + spec.lift_bits()) as usize) + 1),
            (Field::ByRate, 1),
            (Field::AddendMode, 2),
            (Field::AddendShift, bits_to_count((spec.word_bits + spec.lift_bits()) as usize)),
            (Field::Rounding, 2),
            (Field::Finish, 2),
            (Field::TopBit, bits_to_count(spec.word_bits as usize)),
            (Field::Quiet, 1),
            (Field::Capture, 2),
            (Field::GeluShift, only(spec.gelu, 5)),
        ]);
        let rams = machine.rams(spec.lines).len() as u32;
        fields.extend([
            (Field::OverQueries(Loop::Row), only(keeps_keys, 1)),
            (Field::OverQueries(Loop::Lane), only(keeps_keys, 1)),
            (Field::Folded, only(machine.folds(), 1)),
            (Field::Lookup, only(machine.reads_ram(), 1)),
            (Field::Chain, only(overlaps_instructions, bits_to_count(Instruction::MAX_CHAIN + 1))),
            (Field::TakesTurns, rams.min(1)),
            (Field::FactorRams, rams),
            (Field::Rams(Port::Addend), rams),
            (Field::Rams(Port::Out), only(machine.has_single_ports(), rams)),
        ]);
        fields.extend(Port::ALL.map(|port| (Field::Half(port), only(machine.packs(), 2))));
        if machine.has_scratchpad() {
            let open = bits_to_count(Instruction::MAX_OPEN + 1);
            fields.extend([
                (Field::Transfer, 2),
                (Field::Address, 32 - spec.half_line_bytes().ilog2()),
                (Field::OpenLoads, open),
                (Field::OpenStores, open),
                (Field::Continues, 1),
                (Field::Pauses, 1),
            ]);
        }
        if machine.streams() {
            // It must be in its latch well before a brief fetch ends.
            fields.insert(2, (Field::Brief, only(!machine.is_compact(), 1)));
            fields.extend([(Field::Inherits, only(!machine.is_compact(), 1)), (Field::Pairing, 2)]);
            fields.extend([Port::B, Port::Addend, Port::Out].map(|port| (Field::Cut(port), 1)));
        }
        fields.retain(|&(_, bits)| bits > 0);
        Self { fields }
    }

    pub fn bits(&self) -> u32 {
        self.fields.iter().map(|(_, bits)| bits).sum()
    }

    pub fn bytes(&self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The distance between instructions in memory.
    pub fn stride(&self) -> usize {
        self.bytes().next_power_of_two()
    }

    /// A field's lowest bit and width, if this chip has it.
    pub fn place(&self, field: Field) -> Option<(u32, u32)> {
        let position = self.fields.iter().position(|&(other, _)| other == field)?;
        Some((self.fields[..position].iter().map(|(_, bits)| bits).sum(), self.fields[position].1))
    }

    /// The runs of bits as they lie in memory: each one's field, and which of its bits. On a chip with
    /// [`Field::Brief`], the rare ones come last.
    pub fn runs(&self) -> Vec<(Field, Range<u32>)> {
        let cut = |field: Field, bits: u32| {
            self.place(Field::Brief).map_or(bits, |_| field.first_rare_bit().min(bits))
        };
        let common = self.fields.iter().map(|&(field, bits)| (field, 0..cut(field, bits)));
        let rare = self.fields.iter().map(|&(field, bits)| (field, cut(field, bits)..bits));
        common.chain(rare).filter(|(_, bits)| !bits.is_empty()).collect()
    }

    /// The bytes that a brief fetch brings.
    pub fn brief_bytes(&self) -> usize {
        let common = self.fields.iter().map(|&(field, bits)| field.first_rare_bit().min(bits));
        self.place(Field::Brief).map_or(self.bytes(), |_| common.sum::<u32>().div_ceil(8) as usize)
    }

    /// `stride` bytes, lowest first. Negative values wrap.
    pub fn encode(&self, instruction: &Instruction) -> Vec<u8> {
        let mut bytes = vec![0; self.stride()];
        let bits = self.runs().into_iter().flat_map(|(field, bits)| {
            let value = field.value(instruction);
            bits.map(move |bit| (value >> bit & 1) as u8)
        });
        for (position, bit) in bits.enumerate() {
            bytes[position / 8] |= bit << (position % 8);
        }
        bytes
    }
}

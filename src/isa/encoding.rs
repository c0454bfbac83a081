//! The bits of an instruction. The compiler packs them and the chip unpacks them by this one table.
//!
//! The *immediate* is the field that holds a constant. Some PSRAM chips have *brief* fetches, which leave out an
//! instruction's *rare* bits, those that seldom change, and keep them from the instruction before.

use std::ops::Range;

use super::{CoreSpec, Field, Instruction, Loop, Machine, Port, spec::bits_to_count};
use crate::numerics::Tables;

/// The immediate holds at least a chip's ID, or the salt of the rounding noise.
const LEAST_IMMEDIATE_BITS: u32 = 16;
/// The integer bits of a logarithm's offset, which the immediate also holds.
const LOG_OFFSET_INTEGER_BITS: u32 = 10;

/// The fields that one chip has, from the lowest bit up, with their widths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub fields: Vec<(Field, u32)>,
}

impl Encoding {
    pub(super) fn new(spec: &CoreSpec, machine: &Machine, overlaps_instructions: bool) -> Self {
        // A field of no bits is one that the chip lacks.
        let only = |is_present: bool, bits: u32| if is_present { bits } else { 0 };
        let has_brief_fetches = machine.streams() && !machine.is_compact();
        let log_offset_bits = Tables::log_fraction_for(spec.operand_bits) + LOG_OFFSET_INTEGER_BITS;
        let mut fields = vec![
            // The opcode and the ID stand first on every chip, so that any chip can refuse any program.
            (Field::Opcode, 3),
            (Field::Immediate, log_offset_bits.max(LEAST_IMMEDIATE_BITS)),
            // This comes early, since it must be in its latch well before a brief fetch ends.
            (Field::Brief, only(has_brief_fetches, 1)),
            (Field::Term, if spec.gelu { 4 } else { 3 }),
            (Field::Lanewise, only(spec.rows > 1, 1)),
            (Field::Wait, only(overlaps_instructions, bits_to_count(Instruction::MAX_WAIT as usize + 1))),
        ];
        for axis in Loop::ALL {
            fields.extend([
                (Field::Start(axis), spec.index_bits()),
                (Field::Last(axis), spec.index_bits()),
                (Field::PerToken(axis), 1),
            ]);
        }
        fields.extend([(Field::Causal, 2), (Field::CausalFrom, 1)]);
        for port in Port::ALL {
            // On a chip that streams, `a` and `b` are always one byte wide, so they need no `Wide` field.
            let is_always_narrow = machine.streams() && [Port::A, Port::B].contains(&port);
            let may_be_wide =
                machine.has_planes() && spec.word_bytes() > spec.operand_bytes() && !is_always_narrow;
            fields.extend([
                (Field::Line(port), spec.line_bits()),
                (Field::Pitch(port), spec.pitch_bits()),
                (Field::RowLoop(port), 2),
                (Field::ColumnLoop(port), 2),
                (Field::Queued(port), 1),
                (Field::Wide(port), only(may_be_wide, 1)),
            ]);
        }
        let rams = machine.rams().len() as u32;
        fields.extend([
            (Field::Negate, 1),
            // The extra bit lets the shift be negative until the learning rate's shift is added to it.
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
            (Field::OverQueries(Loop::Row), 1),
            (Field::OverQueries(Loop::Lane), 1),
            (Field::Folded, only(machine.folds(), 1)),
            (Field::Lookup, only(machine.reads_ram(), 1)),
            (Field::Chain, only(overlaps_instructions, bits_to_count(Instruction::MAX_CHAIN + 1))),
            (Field::TakesTurns, only(machine.reads_ram(), 1)),
            (Field::FactorRams, rams),
            (Field::Rams(Port::Addend), rams),
            (Field::Rams(Port::Out), only(machine.has_single_ports(), rams)),
        ]);
        fields.extend(Port::ALL.map(|port| (Field::Half(port), only(machine.packs(), 2))));
        if machine.streams() {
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

    /// The bytes from one instruction to the next in memory.
    pub fn stride(&self) -> usize {
        self.bytes().next_power_of_two()
    }

    /// A field's lowest bit and its width, if this chip has the field.
    pub fn place(&self, field: Field) -> Option<(u32, u32)> {
        let position = self.fields.iter().position(|&(other, _)| other == field)?;
        let lowest_bit = self.fields[..position].iter().map(|(_, bits)| bits).sum();
        Some((lowest_bit, self.fields[position].1))
    }

    /// How many of a field's `bits` every fetch brings. The others are rare, and a brief fetch leaves them out.
    fn common_bits(&self, field: Field, bits: u32) -> u32 {
        if self.place(Field::Brief).is_some() { field.first_rare_bit().min(bits) } else { bits }
    }

    /// The runs of bits in the order in which they lie in memory. Each run is a field and a range of its bits.
    /// The rare bits of all fields come last.
    pub fn runs(&self) -> Vec<(Field, Range<u32>)> {
        let common = self.fields.iter().map(|&(field, bits)| (field, 0..self.common_bits(field, bits)));
        let rare = self.fields.iter().map(|&(field, bits)| (field, self.common_bits(field, bits)..bits));
        common.chain(rare).filter(|(_, bits)| !bits.is_empty()).collect()
    }

    /// The bytes that a brief fetch brings. On a chip that has no brief fetches, this is all of them.
    pub fn brief_bytes(&self) -> usize {
        self.fields.iter().map(|&(field, bits)| self.common_bits(field, bits)).sum::<u32>().div_ceil(8)
            as usize
    }

    /// [`Self::stride`] bytes, the lowest first. A negative value is stored in two's complement.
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

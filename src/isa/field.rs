//! The fields of an instruction, and the number that each kind of instruction puts in each.
//!
//! A chip with *brief* fetches can leave an instruction's rare bits out of its fetch, and keep the ones that it has.

use super::{CausalMask, Compute, Instruction, Loop, Port};
use crate::hdl::snake_case;

/// [`Compute`] says what the fields mean.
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
    /// One less than [`Compute::bits`].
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
    Pairing,
    Cut(Port),
    Brief,
    Inherits,
}

impl Field {
    /// The field's name in the Verilog and the manual, such as `lane_start` or `a_row_loop`.
    pub fn name(self) -> String {
        let text = format!("{self:?}");
        let (field, owner) = text.trim_end_matches(')').split_once('(').unwrap_or((&text, ""));
        snake_case(&format_args!("{owner}{field}"))
    }

    /// The field's bits from this one up are *rare*: they seldom change from one instruction to the next. The small
    /// models that a chip with brief fetches runs have short loops and use little memory, so the high bits of their
    /// bounds and addresses are zero.
    pub(super) fn first_rare_bit(self) -> u32 {
        match self {
            Self::Capture | Self::Queued(_) | Self::Start(Loop::Lane) => 0,
            Self::Pitch(_) => 3,
            Self::Start(_) => 4,
            Self::Last(_) => 6,
            Self::Line(_) => 11,
            _ => u32::MAX,
        }
    }

    /// A field that the instruction has no use for is zero.
    pub(super) fn value(self, instruction: &Instruction) -> i64 {
        match (self, instruction) {
            (Self::Opcode, _) => instruction.opcode() as i64,
            (Self::Brief, _) => instruction.is_brief().into(),
            (_, Instruction::Compute(compute)) => self.value_in_compute(compute),
            (Self::Immediate, &Instruction::CheckId(id)) => id.into(),
            (Self::Immediate, _) => instruction.jump_target().unwrap_or(0) as i64,
            _ => 0,
        }
    }

    fn value_in_compute(self, compute: &Compute) -> i64 {
        let loop_code = |axis: Option<Loop>| axis.map_or(0, |axis| axis as i64);
        match self {
            Self::Opcode | Self::Brief => unreachable!("every kind of instruction has these"),
            Self::Immediate => compute.immediate,
            Self::Term => compute.term as i64,
            Self::Lanewise => compute.is_lanewise().into(),
            Self::Wait => compute.wait.into(),
            Self::Start(axis) => compute.range(axis).start as i64,
            Self::Last(axis) => compute.range(axis).last as i64,
            Self::PerToken(axis) => compute.range(axis).per_token.into(),
            Self::Causal => loop_code(compute.causal.axis()),
            Self::CausalFrom => matches!(compute.causal, CausalMask::FromLane(_)).into(),
            Self::Line(port) => compute.operand(port).placement.line,
            Self::Pitch(port) => compute.operand(port).placement.pitch.into(),
            Self::RowLoop(port) => loop_code(compute.operand(port).row),
            Self::ColumnLoop(port) => loop_code(compute.operand(port).column),
            Self::Queued(port) => compute.operand(port).placement.queued.into(),
            Self::Wide(port) => compute.operand(port).placement.wide.into(),
            Self::Negate => compute.negate.into(),
            Self::SumShift => compute.sum_shift.into(),
            Self::ByRate => compute.by_rate.into(),
            Self::AddendMode => compute.addend_mode as i64,
            Self::AddendShift => compute.addend_shift.into(),
            Self::Rounding => compute.rounding as i64,
            Self::Finish => compute.finish as i64,
            Self::TopBit => compute.bits.saturating_sub(1).into(),
            Self::Quiet => compute.quiet.into(),
            Self::Capture => compute.capture as i64,
            Self::GeluShift => compute.gelu_shift.into(),
            Self::OverQueries(axis) => compute.range(axis).over_queries.into(),
            Self::Folded => compute.is_folded().into(),
            Self::Lookup => compute.lookup.into(),
            Self::Chain => compute.chain as i64,
            Self::TakesTurns => compute.takes_turns.into(),
            Self::FactorRams => compute.factor_rams().into(),
            Self::Rams(port) => compute.operand(port).rams.into(),
            Self::Half(port) => compute.operand(port).placement.half as i64,
            Self::Pairing => compute.streaming.pairing as i64,
            Self::Inherits => compute.streaming.inherits.into(),
            Self::Cut(port) => compute.streaming.cuts(port).into(),
        }
    }
}

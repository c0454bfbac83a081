//! Cuts BF16 elements into blocks. It goes over each block twice: to find its scale, and to round its elements.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, join, mask_from, mask_up_to},
            counters::{WrappingCounter, pulse},
            fields::is_variant,
            fifo::{Fifo, FifoShape},
            float::{self, EXPONENT, HALFWORD},
            stages::Stages,
        },
        scratchpad::line_type,
    },
    CutBlock, PHASE, assembler,
    rounder::{self, ROUNDER_STAGES, reach},
};
use crate::{
    graph::Cutting,
    hdl::{BIT, Error, Signal, Type, bundle, bundle_group, bus, ports, signed, unsigned},
    isa::dense::{
        DenseCore, DepthMask,
        fields::{extent, factor, multiply},
        timing::EARLY_SCRATCHPAD_READ,
    },
    numerics::mx::{BLOCK_LENGTH, dither::DEPTH_STEP},
};

/// The difference of two loops' indices. An index has one bit more than a loop's start.
pub const LEAD: Type = signed(extent::START.bits + 2);
/// The cycles from a block's last piece to its scale at the head of its queue, without the tree of maximums.
const SCALE_LAG: usize = 4;

bundle! {
    /// Where a block goes.
    BlockRole() {
        is_column: BIT;
        /// It is the last row of its slice, or the last column of its pass.
        is_last: BIT;
    }
}

bundle! {
    /// How a block is rounded.
    BlockSettings() {
        cutting: unsigned(factor::CUTTING.bits);
        /// The phase of the noise for the block's first element.
        phase: PHASE;
    }
}

bundle_group! {
    BlockPiece(core: &DenseCore) {
        number: index_of(BLOCK_LENGTH / core.cutter_width());
        /// The rest of the block is zeros.
        is_last: BIT;
        /// The block's last element that lies within the depth.
        last_place: index_of(BLOCK_LENGTH);
        /// The index of the block's row, less that of its first element's depth, and the mask that compares them.
        lead: LEAD;
        mask: unsigned(multiply::MASK.bits);
        ..rounding: BlockSettings();
        ..role: BlockRole();
    }
}

bundle_group! {
    BlockScale() {
        top: EXPONENT;
        is_dithered: BIT;
        phase: PHASE;
        ..role: BlockRole();
    }
}

bundle! {
    PieceValues(core: &DenseCore) {
        values: bus(core.cutter_width(), HALFWORD);
        is_last: BIT;
    }
}

ports! {
    parameters(core: &DenseCore);
    input has_piece: BIT;
    inputs piece: BlockPiece(core), prefix "piece_";
    input line: line_type(core);
    output has_block: BIT;
    outputs block: CutBlock(core), prefix "block_";
    outputs role: BlockRole(), prefix "role_";
}

pub fn cutter(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let width = core.cutter_width();
    let pieces = BLOCK_LENGTH / width;
    let m = plan.module(
        "cutter",
        format!(
            "Cuts BF16 numbers into blocks, {width} in a cycle. A block's pieces wait in a queue until its largest \
             element has given its scale. They never wait for anything else, so that queue cannot fill."
        ),
    );
    let ports = Ports::declare(&m, core);
    let mut finding = Stages::new("finding", ports.has_piece);
    let is_last = finding.carry("is_last", ports.piece.is_last);
    let settings = finding.carry("settings", ports.piece.rounding);
    let role = finding.carry("role", ports.piece.role);
    let values = read_piece(ports, &mut finding, width);
    let has_values = finding.valid();
    let depth = (pieces + width.ilog2() as usize + SCALE_LAG).next_power_of_two();
    let shape = FifoShape { depth, ..FifoShape::SHORT };
    let waiting =
        Fifo::place(plan, "waiting", shape, PieceValues { values, is_last: finding.take(&is_last) })?;

    let reaches = values.parts(HALFWORD).into_iter().enumerate();
    let reaches =
        reaches.map(|(number, value)| m.wire(format!("reach_{number}"), reach(core.element, value)));
    let peak = finding.reduce("peak", reaches.collect(), |left, right| left.lt(right).mux(right, left));
    let is_new_block = m.register_reset("is_new_block", BIT, 1);
    let ends_block = finding.take(&is_last);
    is_new_block.set_when(finding.valid(), ends_block);
    let block_peak = m.register("block_peak", peak.ty());
    block_peak.set_when(finding.valid() & (is_new_block | block_peak.lt(peak)), peak);
    let has_scale = pulse("has_scale", finding.valid() & ends_block);
    finding.advance();
    let settings = finding.take(&settings);
    let own_top = block_peak.slice(1, EXPONENT.bits()) + block_peak.bit(0).resize(EXPONENT.bits());
    let prescaled_top = float::BIAS + libm::ilogb(core.element.largest());
    let scale = BlockScale {
        top: is_variant!(settings.cutting, "cutting", Cutting::Prescaled).mux(prescaled_top, own_top),
        is_dithered: is_variant!(settings.cutting, "cutting", Cutting::Dithered),
        phase: settings.phase,
        role: finding.take(&role),
    };
    let scales = Fifo::place(plan, "scale", shape, scale)?;
    let scale = scales.head;
    let ends_block = m.wire("ends_block", scales.has_head & waiting.head.is_last);
    waiting.connect(has_values, scales.has_head);
    scales.connect(has_scale, ends_block);

    let mut rounding = Stages::new("rounds", scales.has_head);
    let number = WrappingCounter::new(&m, "number", pieces);
    number.step_when(scales.has_head);
    number.clear_when(ends_block);
    let phase = m.register("phase", PHASE);
    phase.set_when(
        scales.has_head,
        number.value.eq(0).mux(scale.phase, phase + DEPTH_STEP.wrapping_mul(width as u16)),
    );
    let values = rounding.register("values", waiting.head.values);
    let is_dithered = rounding.register("is_dithered", scale.is_dithered);
    let top = rounding.carry("top", scale.top);
    let role = rounding.carry("block_role", scale.role);
    let number = rounding.carry("number", number.value);
    let is_last = rounding.carry("ends_block", waiting.head.is_last);
    rounding.advance();
    let rounder = rounder::rounder(plan)?;
    let steps = (0..width).map(|place| m.constant(PHASE, DEPTH_STEP.wrapping_mul(place as u16).into()));
    let steps = m.wire("phase_steps", join(steps));
    let first_top = rounding.take(&top);
    let codes = m.generate("rounders", "place", width, |each| {
        let rounder = rounder.place(&m, "rounder").connect(rounder::Inputs {
            valid: rounding.valid(),
            value: each.part(values, HALFWORD),
            top: first_top,
            is_dithered,
            phase: phase + each.part(steps, PHASE),
        });
        each.gather("codes", rounder.code)
    });
    rounding.advance_to(1 + ROUNDER_STAGES);

    let assembler = assembler::assembler(plan)?.place(&m, "assembler").connect(assembler::Inputs {
        valid: rounding.valid(),
        codes,
        number: rounding.take(&number),
        is_last: rounding.take(&is_last),
        top: rounding.take(&top),
        role: rounding.take(&role),
    });
    ports.has_block.forward(assembler.has_block);
    ports.block.forward(assembler.block);
    ports.role.forward(assembler.block_role);
    ports.finish()
}

/// Follows a piece until its elements have come from the scratchpad. Returns them, with zeros for those that are
/// beyond the depth or behind the mask.
fn read_piece<'m>(ports: Ports<'m>, stages: &mut Stages<'m>, width: usize) -> Signal<'m> {
    let m = ports.line.module();
    let piece = ports.piece;
    if width == BLOCK_LENGTH {
        m.leave_unread(piece.number);
    }
    let first_place =
        m.wire("first_place", piece.number.shifted_up(width.ilog2()).resize(piece.last_place.bits()));
    let is_second = stages.carry("is_second", piece.number.bit(0));
    let last_place = stages.register("last_place", piece.last_place - first_place);
    let lead = stages.register("lead", piece.lead - first_place.resize(LEAD.bits()).as_signed());
    let mask = stages.register("mask", piece.mask);
    stages.advance();

    let all = !m.constant(bus(width, BIT), 0);
    let from_row =
        m.wire("from_row", is_variant!(mask, "mask", DepthMask::FromRow).mux(mask_from(lead, width), all));
    let up_to_row =
        m.wire("up_to_row", is_variant!(mask, "mask", DepthMask::UpToRow).mux(mask_up_to(lead, width), all));
    let kept =
        stages.carry("kept", m.wire("within_depth", mask_up_to(last_place, width)) & from_row & up_to_row);
    stages.advance_to(EARLY_SCRATCHPAD_READ);

    let halves = ports.line.parts(bus(width, HALFWORD));
    let is_second = stages.take(&is_second);
    let values = match width {
        BLOCK_LENGTH => halves[0],
        _ => is_second.mux(m.delay_when("second_half", stages.valid(), halves[1]), halves[0]),
    };
    let values = m.wire("read_values", values).parts(HALFWORD).into_iter().zip(stages.take(&kept).parts(BIT));
    let values = stages.register("masked", join(values.map(|(value, is_kept)| is_kept.mux(value, 0))));
    stages.advance();
    values
}

//! Walks the panels of a run of rows, and gives the granules of each in memory and its place in the scratchpad.

use super::{
    super::{
        Blueprint,
        bus::{
            ADDRESS, GRANULE_NUMBER, Granules, Payload, READ_TAG_BITS, SCALE_PLACE, WRITE_TAG_BITS,
            address_of, address_sum,
        },
        control::UnitJob,
        parts::{
            bits::{divided, index_of},
            counters::pulse,
            fields::{TURNS, named},
        },
        scratchpad::LinePlace,
    },
    PANEL_GRANULES,
    lines::PanelNote,
};
use crate::{
    hdl::{BIT, Bundled, Error, Signal, Type, bundle_group, concat, ports, snake_case},
    isa::dense::{self, DenseCore, PANEL_HALFWORDS, fields::transfer},
    numerics::mx::BLOCK_LENGTH,
};

/// The number of a row in memory. Its top bit says that the row lies beyond any memory.
pub const ROW: Type = GRANULE_NUMBER;

#[derive(Clone, Copy, Debug, PartialEq)]
enum PanelState {
    Idle,
    /// A panel's note waits for room.
    Noting,
    /// The granule of the next blocks' scales is on offer.
    Scales,
    /// The panel's values, or those of its blocks that share a granule of scales, are on offer.
    Values,
    Leaving,
}

bundle_group! {
    /// Neighbouring rows of a transfer. It stays until it has been walked.
    RowRun(core: &DenseCore) {
        valid: BIT;
        /// The first row in memory, and the number of rows.
        row: ROW;
        rows: TURNS;
        /// The run is its instruction's last.
        is_last: BIT;
        ..at: LinePlace(core);
    }
}

ports! {
    parameters(core: &DenseCore, unit: dense::Unit);
    /// The fields have been steady for a cycle when `run` is valid.
    inputs job: UnitJob(unit), prefix "job_";
    input slot_address: ADDRESS;
    inputs run: RowRun(core), prefix "run_";
    output ends_run: BIT;
    output notes: BIT;
    outputs note: PanelNote(core), prefix "note_";
    input has_room: BIT;
    outputs granules: Granules(PANEL_GRANULES, tag_bits(unit)), prefix "granules_";
    input is_splitter_ready: BIT;
}

pub fn tag_bits(unit: dense::Unit) -> u32 {
    if unit == dense::Unit::Load { READ_TAG_BITS } else { WRITE_TAG_BITS }
}

pub fn panels(plan: Blueprint, unit: dense::Unit) -> Result<Unit, Error> {
    use PanelState::*;
    let m = plan.module(
        &format!("{}_panels", snake_case(&unit)),
        "Walks the panels of a run of rows. The rows of one panel follow one another in memory.",
    );
    let ports = Ports::declare(&m, plan.core, unit);
    let Ports { job, run, .. } = ports;
    [job.turns, run.at.is_down].into_iter().for_each(|input| m.leave_unread(input));
    let instruction = job.instruction();
    let is_load = unit == dense::Unit::Load;
    let has_scales = if is_load { named("", instruction, transfer::HAS_SCALES) } else { m.low() };
    let states: &[_] =
        if is_load { &[Idle, Noting, Scales, Values, Leaving] } else { &[Idle, Noting, Values, Leaving] };
    let state = m.state_machine("state", states);
    let begins = m.wire("begins", state.is(Idle) & run.valid);
    let notes = ports.notes.drive(state.is(Noting) & ports.has_room);
    let gives_values = m.wire("gives_values", state.is(Values) & ports.is_splitter_ready);

    let slot = m.wire("slot", named("", instruction, transfer::IS_IN_SLOT).mux(ports.slot_address, 0));
    let origin = address_sum("origin_sum", slot, address_of(named("", instruction, transfer::ADDRESS)));
    let origin = m.delay_when("origin", job.valid, origin);
    let row = run.row.resize(ROW.bits() - 1);
    let row_offset = concat(&[run.row.msb(), has_scales.mux(row.resize(ROW.bits()), row.shifted_up(1))]);
    let pitch = address_of(named("", instruction, transfer::PITCH));
    m.comment("These describe the next panel to be noted.");
    let panel_address = m.delay_when("panel_address", begins, address_sum("first_sum", origin, row_offset));
    let last_halfword =
        m.delay_when("last_halfword", begins, named("", instruction, transfer::HALFWORDS) - 1);
    let place = LinePlace { is_down: m.low(), ..run.at }.registered("place", begins);
    let last_row =
        m.delay_when("last_row", begins, (run.rows - 1).resize(index_of(dense::Extent::MOST).bits()));
    panel_address.set_when(notes, address_sum("next_sum", panel_address, pitch));
    last_halfword.set_when(notes, last_halfword - PANEL_HALFWORDS);
    place.load_when(notes, place.moved(m.low(), PANEL_HALFWORDS));

    let is_last_panel = m.wire("is_last_panel", divided(last_halfword, PANEL_HALFWORDS).eq(0));
    let column_bits = PANEL_HALFWORDS.ilog2();
    ports.note.drive(PanelNote {
        last_row,
        last_halfword: last_halfword.resize(column_bits) | (!is_last_panel).repeat(column_bits),
        ends_instruction: is_last_panel & run.is_last,
        at: place,
    });
    let ends_run = m.delay_when("was_last_panel", notes, is_last_panel);
    let address = m.delay_when("values_address", notes, panel_address);
    let last = m.delay_when("values_last", notes, concat(&[last_row, m.high()]));
    let mut granules = Granules { valid: state.is(Values), address, last, tag: ends_run };
    let mut has_more_blocks = m.low();
    if is_load {
        let steps = BlockSteps { begins, notes, offers_scales: state.is(Scales), gives_values };
        let scales;
        (scales, has_more_blocks) = walk_blocks(ports, steps, last_row, granules);
        let tag = has_scales.mux(Payload::Codes.tag(&m), Payload::Halfwords.tag(&m));
        granules = scales.chosen_when(scales.valid, Granules { tag, ..granules });
    }
    ports.granules.drive(granules);

    state.transitions(|from| {
        let to_scales = |condition| if is_load { vec![(condition, Scales)] } else { Vec::new() };
        match from {
            Idle => vec![(run.valid, Noting)],
            Noting => [to_scales(notes & has_scales), vec![(notes, Values)]].concat(),
            Scales => vec![(ports.is_splitter_ready, Values)],
            Values => {
                let onwards = vec![(gives_values & ends_run, Leaving), (gives_values, Noting)];
                [to_scales(gives_values & has_more_blocks), onwards].concat()
            }
            Leaving => vec![(m.high(), Idle)],
        }
    });
    ports.ends_run.drive(pulse("ends_run", gives_values & ends_run & !has_more_blocks));
    ports.finish()
}

/// The events of the walk that a load of blocks follows.
struct BlockSteps<'m> {
    begins: Signal<'m>,
    notes: Signal<'m>,
    offers_scales: Signal<'m>,
    gives_values: Signal<'m>,
}

/// Cuts a panel of blocks where their scales pass from one granule to the next, by setting the registers of `values`.
/// Returns the request for the scales, and whether more blocks of the panel follow those in `values`.
fn walk_blocks<'m>(
    ports: Ports<'m>,
    steps: BlockSteps<'m>,
    last_row: Signal<'m>,
    values: Granules<'m>,
) -> (Granules<'m>, Signal<'m>) {
    let m = last_row.module();
    let BlockSteps { begins, notes, offers_scales, gives_values } = steps;
    let instruction = ports.job.instruction();
    let row = ports.run.row;
    let row_offset = concat(&[row.msb(), divided(row, BLOCK_LENGTH).resize(GRANULE_NUMBER.bits())]);
    let first =
        address_sum("first_scales_sum", address_of(named("", instruction, transfer::SCALES)), row_offset);
    let panel_scales = m.delay_when("panel_scales", begins, first);
    let pitch = address_of(named("scales_", instruction, transfer::PITCH)) >> BLOCK_LENGTH.ilog2();
    panel_scales.set_when(notes, address_sum("next_scales_sum", panel_scales, pitch));

    let address = m.delay_when("scales_address", notes, panel_scales);
    let first_scale = m.delay_when("first_scale", notes, row.resize(SCALE_PLACE.bits()));
    m.comment("The blocks of the panel that follow the next one.");
    let blocks_after = m.delay_when("blocks_after", notes, last_row);
    let scales_after = (!first_scale).resize(blocks_after.bits());
    let is_cut = m.wire("is_cut", blocks_after.gt(scales_after));
    let has_more_blocks = m.delay_when("has_more_blocks", notes, m.low());
    has_more_blocks.set_when(offers_scales, is_cut);
    values.last.set_when(offers_scales, is_cut.mux(scales_after, blocks_after).resize(values.last.bits()));

    let moves_on = m.wire("moves_on", gives_values & has_more_blocks);
    let given = m.wire("given_blocks", scales_after.resize(SCALE_PLACE.bits() + 1) + 1);
    values
        .address
        .set_when(moves_on, address_sum("next_blocks_sum", values.address, given.resize(ADDRESS.bits())));
    address.set_when(moves_on, address_sum("next_granule_sum", address, m.constant(ADDRESS, 1)));
    blocks_after.set_when(moves_on, blocks_after - given.resize(blocks_after.bits()));
    first_scale.set_when(moves_on, 0);
    let tag = concat(&[first_scale, Payload::Scales.code(m)]);
    (Granules { valid: offers_scales, address, last: m.constant(values.last.ty(), 0), tag }, has_more_blocks)
}

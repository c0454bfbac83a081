//! Walks the scratchpad's side of a transfer, one access at a time.

use super::super::{
    Blueprint,
    parts::{
        bits::{index_of, mask_up_to, part_at},
        counters::WrappingCounter,
        fifo::{Fifo, FifoShape},
    },
    scratchpad::LinePlace,
};
use crate::{
    hdl::{BIT, Error, bundle_group, bus, ports},
    isa::dense::{DenseCore, Extent, PANEL_HALFWORDS},
};

bundle_group! {
    /// The rows of one of memory's panels that a transfer moves.
    PanelNote(core: &DenseCore) {
        last_row: index_of(Extent::MOST);
        /// The last halfword of each row that the scratchpad has.
        last_halfword: index_of(PANEL_HALFWORDS);
        ends_instruction: BIT;
        ..at: LinePlace(core);
    }
}

ports! {
    parameters(core: &DenseCore);
    input notes: BIT;
    inputs note: PanelNote(core), prefix "note_";
    output has_room: BIT;
    /// There is a next access, which these outputs describe.
    output valid: BIT;
    outputs place: LinePlace(core), prefix "place_";
    /// The halfwords of the access that the scratchpad has.
    output mask: bus(core.access_halfwords(), BIT);
    output ends_instruction: BIT;
    /// The access is made in this cycle.
    input steps: BIT;
}

pub fn lines(plan: Blueprint) -> Result<Unit, Error> {
    let halfwords = plan.core.access_halfwords();
    let m = plan.module(
        "transfer_lines",
        format!(
            "Walks the scratchpad's side of a transfer in the order of memory: panel by panel, row by row, and \
             {halfwords} halfwords at a time. It pauses for a cycle between panels."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    [ports.note.at.column, ports.note.at.is_down].into_iter().for_each(|input| m.leave_unread(input));
    let zero_column = m.constant(ports.note.at.column.ty(), 0);
    let along_row = LinePlace { column: zero_column, is_down: m.low(), ..ports.note.at };
    let panels = Fifo::place(plan, "panel", FifoShape::SHORT, PanelNote { at: along_row, ..ports.note })?;
    let panel = panels.head;

    let valid = m.register_reset("valid", BIT, 0);
    let begins = m.wire("begins", panels.has_head & !valid);
    let part = WrappingCounter::new(&m, "part", PANEL_HALFWORDS / halfwords);
    let pitch = m.delay_when("pitch", begins, panel.at.pitch);
    let row_banks = m.delay_when("row_banks", begins, panel.at.element_banks());
    let is_last_panel = m.delay_when("is_last_panel", begins, panel.ends_instruction);
    let row_line = m.delay_when("row_line", begins, panel.at.line);
    let line = m.delay_when("line", begins, panel.at.line);
    let bank = m.delay_when("bank", begins, panel.at.bank);
    let rows_after = m.delay_when("rows_after", begins, panel.last_row);
    let is_last_row = m.delay_when("is_last_row", begins, panel.last_row.eq(0));
    let row_mask = m.delay_when("row_mask", begins, mask_up_to(panel.last_halfword, PANEL_HALFWORDS));

    let ends_row = m.wire("ends_row", ports.steps & part.is_last);
    let next_row_line = m.wire("next_row_line", row_line + 1);
    part.step_when(ports.steps);
    line.set_when(ports.steps, part.is_last.mux(next_row_line, line + pitch));
    row_line.set_when(ends_row, next_row_line);
    bank.set_when(ends_row, bank + row_banks);
    rows_after.set_when(ends_row, rows_after - 1);
    is_last_row.set_when(ends_row, rows_after.eq(1));
    let ends_panel = m.wire("ends_panel", ends_row & is_last_row);
    valid.next(begins | (valid & !ends_panel));
    panels.connect(ports.notes, begins);

    ports.has_room.drive(panels.has_room);
    ports.valid.drive(valid);
    // No halfword that counts lies past the edge of its panel, so the banks need neither a pitch nor a column.
    let pitch = m.constant(line.ty(), 0);
    ports.place.drive(LinePlace {
        line,
        pitch,
        column: zero_column,
        bank,
        is_down: m.low(),
        is_wide: m.low(),
    });
    ports.mask.drive(part_at(row_mask, halfwords as u32, part.value));
    ports.ends_instruction.drive(is_last_panel & is_last_row & part.is_last);
    ports.finish()
}

//! The three loop indices, and the addresses and masks that follow from them.
//!
//! An instruction loops over *rows*, *lanes* and *depth*. A lane is a column of the array of multipliers, and
//! sums run over the depth. A *line* is the `side` elements that memory gives in one access. The *queue*
//! holds the examples in the chip's memory, each in a *slot*.

use super::fields::{Code, Fields};
use crate::{
    hdl::{Signal, Type, bundle, unsigned},
    isa::{Core, Field, Loop, Port, SLOT_LINES},
};

pub fn index_type(chip: &Core) -> Type {
    unsigned(chip.index_bits())
}

pub fn index_name(axis: Loop) -> &'static str {
    match axis {
        Loop::Row => "row",
        Loop::Lane => "lane",
        Loop::Depth => "depth",
    }
}

bundle! {
    /// The indices of the three loops, for the array's first row and first lane.
    Indices(chip: &Core) {
        row: index_type(chip);
        lane: index_type(chip);
        depth: index_type(chip);
    }
}

impl<'m> Indices<'m> {
    /// Asks `index` for the signal of each loop.
    pub fn by_loop(mut index: impl FnMut(Loop) -> Signal<'m>) -> Self {
        Self { row: index(Loop::Row), lane: index(Loop::Lane), depth: index(Loop::Depth) }
    }

    /// The indices of a result. A result is a sum over all of the depth, so its depth index is zero.
    pub fn of_result(row: Signal<'m>, lane: Signal<'m>) -> Self {
        Self { row, lane, depth: row.module().constant(row.ty(), 0) }
    }

    /// The low `bits` of each index.
    pub fn low_bits(self, bits: u32) -> Self {
        Self { row: self.row.resize(bits), lane: self.lane.resize(bits), depth: self.depth.resize(bits) }
    }

    /// A wire with the index of the loop that `code` names. If `code` names no loop, the wire is `otherwise`.
    pub fn follow(self, name: &str, code: Signal<'m>, otherwise: u32) -> Signal<'m> {
        let arms = [(Loop::Row, self.row), (Loop::Lane, self.lane), (Loop::Depth, self.depth)];
        code.case(name, &arms.map(|(axis, index)| (axis.like(code), index)), otherwise)
    }
}

/// Where an element lies in memory: its line, and its column within that line.
#[derive(Clone, Copy)]
pub struct ElementAddress<'m> {
    pub line: Signal<'m>,
    pub column: Signal<'m>,
}

/// The fields that say where an operand's matrix lies, and which loops index it.
#[derive(Clone, Copy)]
pub struct OperandFields<'m> {
    pub line: Signal<'m>,
    pub pitch: Signal<'m>,
    pub row_loop: Signal<'m>,
    pub column_loop: Signal<'m>,
    pub queued: Signal<'m>,
}

impl<'m> OperandFields<'m> {
    /// Asks `field` for each value, by a constructor such as `Field::Line`. The caller chooses the operand.
    pub fn from_fn(mut field: impl FnMut(fn(Port) -> Field) -> Signal<'m>) -> Self {
        Self {
            line: field(Field::Line),
            pitch: field(Field::Pitch),
            row_loop: field(Field::RowLoop),
            column_loop: field(Field::ColumnLoop),
            queued: field(Field::Queued),
        }
    }

    pub fn of(fields: &Fields<'m>, port: Port) -> Self {
        Self::from_fn(|field| fields.get(field(port)))
    }

    /// The address of the operand's element at `indices`. The wires' names start with `name`.
    pub fn locate(
        self,
        chip: &Core,
        name: &str,
        indices: Indices<'m>,
        slot: Signal<'m>,
    ) -> ElementAddress<'m> {
        let m = slot.module();
        let line_bits = chip.line_bits();
        let side_bits = chip.side_bits();
        let row = indices.follow(&format!("{name}_matrix_row"), self.row_loop, 0);
        let column = indices.follow(&format!("{name}_matrix_column"), self.column_loop, 0);
        let panel = column.slice(side_bits, column.bits() - side_bits).resize(line_bits);
        // An operand in the queue is a vector and has no row index, so the slot's first line uses the row's
        // adder.
        let slot_line = slot.shifted_up(SLOT_LINES.ilog2()).resize(line_bits);
        let down = m.wire(format!("{name}_lines_down"), self.queued.mux(slot_line, row.resize(line_bits)));
        let across = m.wire(format!("{name}_lines_across"), panel << self.pitch);
        ElementAddress {
            line: m.wire(format!("{name}_element_line"), self.line + down + across),
            column: m.wire(format!("{name}_element_column"), column.slice(0, side_bits)),
        }
    }
}

/// Makes masks that have one bit for each lane of the array.
pub struct LaneMasks<'m> {
    /// The index of the array's first lane, which is a multiple of `lanes`.
    first_lane: Signal<'m>,
    lanes: u32,
}

impl<'m> LaneMasks<'m> {
    pub fn new(chip: &Core, first_lane: Signal<'m>) -> Self {
        Self { first_lane, lanes: chip.lanes as u32 }
    }

    fn all(&self) -> Signal<'m> {
        !self.first_lane.module().constant(unsigned(self.lanes), 0)
    }

    /// The lanes whose index is at least `bound`.
    fn at_least(&self, bound: Signal<'m>) -> Signal<'m> {
        if self.lanes == 1 { self.first_lane.ge(bound) } else { self.starting_at(bound, 0) }
    }

    /// The lanes whose index is greater than `bound`.
    fn above(&self, bound: Signal<'m>) -> Signal<'m> {
        if self.lanes == 1 { self.first_lane.gt(bound) } else { self.starting_at(bound, 1) }
    }

    /// The lanes whose index is at least `bound + skipped`. The lanes' indices differ only in their low bits,
    /// so one comparison of the high bits serves all lanes, and a shift handles the low bits.
    fn starting_at(&self, bound: Signal<'m>, skipped: u32) -> Signal<'m> {
        let low_bits = self.lanes.ilog2();
        let high_bits = |index: Signal<'m>| index.slice(low_bits, index.bits() - low_bits);
        let by_low_bits = (self.all() << skipped) << bound.slice(0, low_bits);
        let is_undecided = high_bits(self.first_lane).eq(high_bits(bound));
        is_undecided.mux(by_low_bits, high_bits(self.first_lane).gt(high_bits(bound)).repeat(self.lanes))
    }

    /// The lanes for which the causal mask lets the loop `axis` have the value `index`.
    pub fn causal(&self, fields: &Fields<'m>, axis: Loop, index: Signal<'m>) -> Signal<'m> {
        let m = index.module();
        let up_to_diagonal = !m.wire("past_diagonal", self.above(index));
        let from_diagonal = m.wire("from_diagonal", self.at_least(index));
        let unmasked = m.wire("unmasked", fields.get(Field::CausalFrom).mux(up_to_diagonal, from_diagonal));
        fields.is(Field::Causal, axis).mux(unmasked, self.all())
    }

    /// The lanes that have a result to write in this row.
    pub fn results(&self, fields: &Fields<'m>, row: Signal<'m>, last_position: Signal<'m>) -> Signal<'m> {
        let m = row.module();
        let in_example = !m.wire("past_example", self.above(last_position));
        let in_example =
            m.wire("in_example", fields.get(Field::PerToken(Loop::Lane)).mux(in_example, self.all()));
        let visible = m.wire("visible", in_example & self.causal(fields, Loop::Row, row));
        // The unit that runs the loops keeps a single lane inside its loop's range. A group of lanes may
        // stick out at either end.
        if self.lanes == 1 {
            return visible;
        }
        let from_start = m.wire("from_start", self.at_least(fields.get(Field::Start(Loop::Lane))));
        let past_last = m.wire("past_last", self.above(fields.get(Field::Last(Loop::Lane))));
        visible & from_start & !past_last
    }
}

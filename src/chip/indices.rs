//! The three loop indices, and what follows from them: addresses and masks.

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
    /// The indices of the array's first row and first lane.
    Indices(chip: &Core) {
        row: index_type(chip),
        lane: index_type(chip),
        depth: index_type(chip),
    }
}

impl<'m> Indices<'m> {
    pub fn by_loop(mut index: impl FnMut(Loop) -> Signal<'m>) -> Self {
        Self { row: index(Loop::Row), lane: index(Loop::Lane), depth: index(Loop::Depth) }
    }

    /// The indices of a result, whose depth is summed away.
    pub fn of_result(row: Signal<'m>, lane: Signal<'m>) -> Self {
        Self { row, lane, depth: row.module().constant(row.ty(), 0) }
    }

    /// A wire with the index of the loop that has this code. The code of no loop gives `otherwise`.
    pub fn follow(self, name: &str, code: Signal<'m>, otherwise: u32) -> Signal<'m> {
        let arms = [(Loop::Row, self.row), (Loop::Lane, self.lane), (Loop::Depth, self.depth)];
        code.case(name, &arms.map(|(axis, index)| (axis.like(code), index)), otherwise)
    }
}

/// An operand's fields, taken from one port or chosen among several.
#[derive(Clone, Copy)]
pub struct OperandFields<'m> {
    pub line: Signal<'m>,
    pub pitch: Signal<'m>,
    pub row_loop: Signal<'m>,
    pub column_loop: Signal<'m>,
    pub queued: Signal<'m>,
}

impl<'m> OperandFields<'m> {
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

    /// An element's line, and its column within the line. The wires' names start with `name`.
    pub fn locate(self, chip: &Core, name: &str, indices: Indices<'m>, slot: Signal<'m>) -> [Signal<'m>; 2] {
        let (m, line_bits, side_bits) = (slot.module(), chip.line_bits(), chip.side_bits());
        let row = indices.follow(&format!("{name}_matrix_row"), self.row_loop, 0);
        let column = indices.follow(&format!("{name}_matrix_column"), self.column_loop, 0);
        let panel = column.slice(side_bits, column.bits() - side_bits).resize(line_bits);
        // What lies in the queue is a vector, so the slot takes the place of the row.
        let down =
            self.queued.mux(slot.shifted_up(SLOT_LINES.ilog2()).resize(line_bits), row.resize(line_bits));
        let (down, across) = (
            m.wire(format!("{name}_lines_down"), down),
            m.wire(format!("{name}_lines_across"), panel << self.pitch),
        );
        let line = m.wire(format!("{name}_element_line"), self.line + down + across);
        [line, m.wire(format!("{name}_element_column"), column.slice(0, side_bits))]
    }
}

/// Masks with one bit for each lane of the array, whose first lane has the index `lane`.
pub struct LaneMasks<'m> {
    lane: Signal<'m>,
    lanes: u32,
}

impl<'m> LaneMasks<'m> {
    /// `lane` is a multiple of the chip's lanes.
    pub fn new(chip: &Core, lane: Signal<'m>) -> Self {
        Self { lane, lanes: chip.lanes as u32 }
    }

    pub fn all(&self) -> Signal<'m> {
        !self.lane.module().constant(unsigned(self.lanes), 0)
    }

    /// The lanes whose index is at least `bound`, or with `strictly` above it. One comparison serves them all.
    fn beyond(&self, bound: Signal<'m>, strictly: bool) -> Signal<'m> {
        if self.lanes == 1 {
            return if strictly { self.lane.gt(bound) } else { self.lane.ge(bound) };
        }
        let low_bits = self.lanes.ilog2();
        let group = |index: Signal<'m>| index.slice(low_bits, index.bits() - low_bits);
        let within = (self.all() << u32::from(strictly)) << bound.slice(0, low_bits);
        group(self.lane).eq(group(bound)).mux(within, group(self.lane).gt(group(bound)).repeat(self.lanes))
    }

    pub fn from(&self, bound: Signal<'m>) -> Signal<'m> {
        self.beyond(bound, false)
    }

    /// The lanes for which the causal mask lets a loop have this index.
    pub fn causal(&self, fields: &Fields<'m>, axis: Loop, index: Signal<'m>) -> Signal<'m> {
        let m = index.module();
        let (up_to, from) =
            (!m.wire("past_diagonal", self.beyond(index, true)), m.wire("from_diagonal", self.from(index)));
        let visible = fields.get(Field::CausalFrom).mux(up_to, from);
        let visible = m.wire("unmasked", visible);
        fields.is(Field::Causal, axis).mux(visible, self.all())
    }

    /// The lanes that have a result to write in this row.
    pub fn results(&self, fields: &Fields<'m>, row: Signal<'m>, last_position: Signal<'m>) -> Signal<'m> {
        let m = row.module();
        let in_example = !m.wire("past_example", self.beyond(last_position, true));
        let in_example =
            m.wire("in_example", fields.get(Field::PerToken(Loop::Lane)).mux(in_example, self.all()));
        let visible = m.wire("visible", in_example & self.causal(fields, Loop::Row, row));
        // A single lane never leaves its loop's range.
        match self.lanes {
            1 => visible,
            _ => {
                visible
                    & m.wire("from_start", self.from(fields.get(Field::Start(Loop::Lane))))
                    & !m.wire("past_last", self.beyond(fields.get(Field::Last(Loop::Lane)), true))
            }
        }
    }
}

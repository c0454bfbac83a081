//! The load unit and the store unit.
//!
//! Each has two halves that run apart. The first walks the transfer's panels, and asks the bus for their granules. It
//! leaves a note of each panel for the second, which walks the scratchpad's lines as the data moves.
//!
//! ```text
//! load:   row_finder ─► panels ─► splitter ─► bus ─► expander ─► scratchpad
//!                          └────► lines ───────────────────────────┘
//! store:                panels ─► splitter ─► bus ◄─ gearbox ◄── scratchpad
//!                          └────► lines ───────────────────────────┘
//! ```

mod decoder;
mod expander;
mod lines;
mod load;
mod panels;
mod row_finder;
mod splitter;
mod store;
pub mod transfers;

use super::{
    bus::GRANULE_BYTES,
    control::CurrentExample,
    parts::fields::{field, named},
};
use crate::{
    hdl::Signal,
    isa::dense::{
        Extent, PANEL_BYTES,
        fields::{extent, transfer},
    },
};

/// The granules of a panel's row, unless it holds a block.
const ROW_GRANULES: usize = PANEL_BYTES / GRANULE_BYTES;
/// The most granules that one panel of a transfer has.
const PANEL_GRANULES: usize = Extent::MOST * ROW_GRANULES;

/// The index of a transfer's first row.
fn first_index<'m>(instruction: Signal<'m>, example: CurrentExample<'m>) -> Signal<'m> {
    let start = named("rows_", field(instruction, transfer::ROWS), extent::START);
    let bits = start.bits() + 1;
    let is_at_last_position = named("", instruction, transfer::IS_AT_LAST_POSITION);
    start.resize(bits) + is_at_last_position.mux(example.last_position, 0).resize(bits)
}

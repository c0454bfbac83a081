//! The layout of a slot, which holds one example. The host fills a queue of slots in the chip's memory.
//!
//! A slot is a few rows, and each number or vector that the host supplies is a field in one of them. This file
//! alone says which field lies where. The simulator's host and the Python driver fill slots from
//! [`FixedProgram::slot_fields`], and the C driver is generated from [`SlotField`].
//!
//! The fields leave no row free. So the *further inputs* of a model with a head, which are its readings, its pooling's
//! weights and a regression's number, lie to the right of the fields, one in each row and then again further right.

use serde::Serialize;

use super::FixedProgram;
use crate::{
    graph::{Graph, Input, Role, TensorId},
    isa::{SLOT_LINES, SlotLine},
};

/// Something that the host writes into a slot. `image.json` has these names, in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotField {
    /// A token for each position.
    Tokens,
    /// A target for each position, or zero where there is none.
    Targets,
    /// [`Rates::target_weight`](crate::graph::Rates::target_weight) for each position with a target, else zero.
    TargetWeights,
    /// The example's length, less one.
    LastPosition,
    /// The key of the hash that gives the example's noise for stochastic rounding.
    Key,
    /// The learning rate's exponent as a shift, the bit that marks a training step's last example, and a constant
    /// that shows that the slot was filled.
    Control,
    /// [`Rates::mantissa`](crate::graph::Rates::mantissa).
    Rate,
    /// [`Rates::decay`](crate::graph::Rates::decay).
    Decay,
    /// [`Rates::share`](crate::graph::Rates::share).
    Share,
}

impl SlotField {
    /// In the order of their places.
    pub const ALL: [Self; 9] = {
        use SlotField::*;
        [Tokens, Targets, TargetWeights, LastPosition, Key, Control, Rate, Decay, Share]
    };

    pub fn row(self) -> SlotLine {
        match self {
            Self::Tokens => SlotLine::Tokens,
            Self::Targets => SlotLine::Targets,
            Self::TargetWeights => SlotLine::TargetWeights,
            Self::LastPosition => SlotLine::LastPosition,
            Self::Key => SlotLine::Key,
            Self::Control => SlotLine::Control,
            Self::Rate => SlotLine::Rate,
            Self::Decay | Self::Share => SlotLine::Decay,
        }
    }

    /// The field's first column. `Share` follows `Decay` in one row, since a slot has no row to spare.
    pub fn column(self) -> usize {
        usize::from(self == Self::Share)
    }

    /// Whether the field holds real numbers, in the format of the tensor that reads it. The others hold integers.
    pub fn is_real(self) -> bool {
        matches!(self, Self::TargetWeights | Self::Rate | Self::Decay | Self::Share)
    }

    /// Whether the sequencer, the chip's unit with the program counter, reads the field, as it does in every program.
    fn is_for_sequencer(self) -> bool {
        matches!(self, Self::LastPosition | Self::Key | Self::Control)
    }

    /// The fields that the tensor of a graph's input covers, from its first column on. A further input has none.
    fn of_input(input: Input) -> &'static [Self] {
        match input {
            Input::Tokens => &[Self::Tokens],
            Input::Targets => &[Self::Targets],
            Input::TargetWeights => &[Self::TargetWeights],
            Input::Rate => &[Self::Rate],
            Input::Decay => &[Self::Decay],
            Input::Share => &[Self::Decay, Self::Share],
            Input::Readings | Input::Channel(_) | Input::Pooling(_) | Input::Number => &[],
            Input::Scored | Input::Factor(_) => unreachable!("only block-scaled arithmetic reads {input:?}"),
        }
    }
}

/// The row of a slot that holds the tensor of a graph's input, which must not be a further one.
pub fn slot_line_of(input: Input) -> SlotLine {
    SlotField::of_input(input)[0].row()
}

/// Where a slot holds one of a graph's further inputs.
#[derive(Clone, Copy, Debug)]
pub struct FurtherInput {
    pub tensor: TensorId,
    pub input: Input,
    pub row: usize,
    /// A multiple of the chip's `side`, since a vector must start a line of memory.
    pub first_column: usize,
}

/// The further inputs of `graph`, on a chip whose lines of memory have `side` elements.
pub fn further_inputs(graph: &Graph, side: usize) -> Vec<FurtherInput> {
    let inputs = Vec::from_iter(graph.ids().filter_map(|id| match graph[id].role {
        Role::Input(input) if SlotField::of_input(input).is_empty() => Some((id, input)),
        _ => None,
    }));
    let longest = inputs.iter().map(|&(id, _)| graph[id].columns.end).max().unwrap_or(0);
    let end_of_fields = graph.positions.end.next_multiple_of(side);
    let place = |(number, (tensor, input)): (usize, _)| FurtherInput {
        tensor,
        input,
        row: number % SLOT_LINES,
        first_column: end_of_fields + number / SLOT_LINES * longest.next_multiple_of(side),
    };
    inputs.into_iter().enumerate().map(place).collect()
}

/// The columns of a slot.
pub fn slot_columns(graph: &Graph, side: usize) -> usize {
    let ends = further_inputs(graph, side)
        .into_iter()
        .map(|each| each.first_column + graph[each.tensor].columns.end);
    ends.max().unwrap_or(graph.positions.end)
}

/// A field that a program reads, and that a host must therefore fill.
#[derive(Clone, Copy, Debug)]
pub struct UsedField {
    pub field: SlotField,
    /// For a field of real numbers, the input tensor to whose format they are rounded.
    pub rounds_like: Option<TensorId>,
}

impl FixedProgram {
    /// The fields that this program reads, in the order of their places.
    pub fn slot_fields(&self, graph: &Graph) -> Vec<UsedField> {
        let used = |field: SlotField| {
            let reads_field = |id: &TensorId| match graph[*id].role {
                Role::Input(input) => SlotField::of_input(input).contains(&field),
                _ => false,
            };
            let reader = graph.ids().find(reads_field);
            let is_used = reader.is_some() || field.is_for_sequencer();
            is_used.then_some(UsedField { field, rounds_like: reader.filter(|_| field.is_real()) })
        };
        SlotField::ALL.into_iter().filter_map(used).collect()
    }
}

//! The part of `image.json` that lists the tensors which a host writes into a slot, the place of one example.
//!
//! On a dense core those are all of the model's inputs. On a fixed-point chip they are the further inputs of a model
//! with a head, and the others are the slot's fields.

use serde::Serialize;

use super::learning::FixedPoint;
use crate::{
    compiler::further_inputs,
    graph::{Graph, Input, Pooling, Role, StepFactor, TensorId},
    host::Layout,
    machine::Program,
};

/// What an input holds, as [`Input`] describes it. `image.json` has the name and `model.bin` the number, so a new kind
/// goes last.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotInput {
    Readings,
    Channel,
    MeanPooling,
    FirstPooling,
    LastPooling,
    Number,
    Tokens,
    Targets,
    Scored,
    Rate,
    Decay,
    Mean,
}

impl SlotInput {
    pub const ALL: [Self; 12] = {
        use SlotInput::*;
        [
            Readings,
            Channel,
            MeanPooling,
            FirstPooling,
            LastPooling,
            Number,
            Tokens,
            Targets,
            Scored,
            Rate,
            Decay,
            Mean,
        ]
    };

    fn of(input: Input) -> Self {
        match input {
            Input::Readings => Self::Readings,
            Input::Channel(_) => Self::Channel,
            Input::Pooling(Pooling::Mean) => Self::MeanPooling,
            Input::Pooling(Pooling::First) => Self::FirstPooling,
            Input::Pooling(Pooling::Last) => Self::LastPooling,
            Input::Number => Self::Number,
            Input::Tokens => Self::Tokens,
            Input::Targets => Self::Targets,
            Input::Scored => Self::Scored,
            Input::Factor(StepFactor::Rate) => Self::Rate,
            Input::Factor(StepFactor::Decay) => Self::Decay,
            Input::Factor(StepFactor::Mean) => Self::Mean,
            Input::TargetWeights | Input::Rate | Input::Decay | Input::Share => {
                unreachable!("{input:?} is a field of a fixed-point chip's slot")
            }
        }
    }
}

#[derive(Debug, Serialize)]
pub struct InputDescription {
    pub name: SlotInput,
    /// Which channel, for an input of one channel's readings.
    pub channel: Option<usize>,
    /// A dense core's inputs have none.
    pub format: Option<FixedPoint>,
    /// Where the input lies in the queue's first slot.
    pub layout: Layout,
}

pub fn describe(graph: &Graph, program: &Program) -> Vec<InputDescription> {
    let inputs: Vec<_> = match program {
        Program::Fixed(program) => {
            further_inputs(graph, program.chip.side).iter().map(|each| (each.tensor, each.input)).collect()
        }
        Program::Dense(_, program) => {
            let housed = graph.ids().filter(|id| program.homes[id.0].is_some());
            let as_input = |id: TensorId| match graph[id].role {
                Role::Input(input) => Some((id, input)),
                _ => None,
            };
            housed.filter_map(as_input).collect()
        }
    };
    let description = |(id, input): (TensorId, Input)| InputDescription {
        name: SlotInput::of(input),
        channel: if let Input::Channel(channel) = input { Some(channel) } else { None },
        format: program.fixed().map(|_| graph[id].format().into()),
        layout: program.layout(graph, id),
    };
    inputs.into_iter().map(description).collect()
}

//! How much of the computer's memory a model takes, worked out before any of it is allocated.

use anyhow::Result;

use super::EngineKind;
use crate::{
    data::{Dataset, Example},
    engine::Tensors,
    files::{has_memory, require_memory},
    graph::{Graph, Role, Tensor},
    machine::Program,
    numerics::{
        Encoding,
        mx::{BLOCK_LENGTH, Storage},
    },
};

const FIX: &str = "Allow it more, or choose a smaller model or model.context. Adam takes more than twice as much \
                   as train.optimizer = \"sgd\", and LoRA takes far less than either";

/// The engines make room for the longest example so far. Before any is known, it is taken to have at most this many
/// positions.
const ASSUMED_LENGTH: usize = 512;
/// The length of a run's longest example is judged from this many of its first ones.
const SAMPLED_EXAMPLES: u64 = 64;

/// Refuses a model that `engine` has no memory to run.
pub fn require_to_run(graph: &Graph, engine: EngineKind) -> Result<()> {
    require_memory(engine_bytes(graph, engine, ASSUMED_LENGTH), "running this model", FIX)
}

/// Refuses a model that there is no memory to train and then save. `loaded` has the weights that exist already.
pub fn require_to_train(
    graph: &Graph,
    dataset: &Dataset,
    engine: EngineKind,
    loaded: &Tensors,
) -> Result<()> {
    let double = size_of::<f64>();
    let is_in_double = engine == EngineKind::Float || graph.arithmetic.is_fixed();
    let bytes_read_out = if is_in_double { double } else { size_of::<f32>() };
    let outside_engine = |tensor: &Tensor| {
        // In block-scaled arithmetic a frozen weight's first values are not kept.
        let keeps_first_values = match tensor.role {
            Role::Frozen => graph.arithmetic.is_fixed(),
            role => matches!(role, Role::Parameter(_)),
        };
        let first_values = if keeps_first_values && !loaded.contains_key(&tensor.name) { double } else { 0 };
        // Saving reads a tensor out of the engine, and the run's model is held while it is read again for the verdict.
        let saving = if tensor.role.is_persistent() { 2 * bytes_read_out } else { 0 };
        (tensor.len() * (first_values + saving)) as u64
    };
    let bytes = engine_bytes(graph, engine, longest_example(dataset))
        + graph.tensors.iter().map(outside_engine).sum::<u64>();
    require_memory(bytes, "training this model", FIX)
}

/// How many of the `wanted` simulators of `program` fit in half of the memory that the process may take, and at least
/// one. Each comes with `copies` of the trained tensors as it is given them, and as many as it gives back.
pub fn simulators_that_fit(graph: &Graph, program: &Program, copies: usize, wanted: usize) -> usize {
    let elements: usize = graph.persistent().map(|id| graph[id].len()).sum();
    let tensor_bytes = copies * elements * (size_of::<f64>() + size_of::<Option<i32>>());
    // A simulated memory's size is a power of two. The host also holds its contents while it loads them.
    let memory_bytes = program.memory_bytes().next_power_of_two() + program.memory_bytes();
    let fits = |count: usize| has_memory((2 * count * (tensor_bytes + memory_bytes)) as u64);
    (2..=wanted).rev().find(|&count| fits(count)).unwrap_or(1)
}

/// About how many positions an engine makes room for on this data, which is a power of two.
fn longest_example(dataset: &Dataset) -> usize {
    let mut example = Example::default();
    let length = |number| {
        dataset.fill_training(0, number, &mut example);
        example.length()
    };
    let sampled = SAMPLED_EXAMPLES.min(dataset.training_count() as u64);
    (0..sampled).map(length).max().unwrap_or(1).next_power_of_two()
}

/// For examples of at most `positions`.
fn engine_bytes(graph: &Graph, engine: EngineKind, positions: usize) -> u64 {
    let bytes = |tensor: &Tensor| {
        let length = tensor.rows.indices(positions).end * tensor.columns.indices(positions).end;
        // But for BF16, the golden engine holds an element as an i32 or an f32.
        let is_bf16 = tensor.encoding == Encoding::Mx(Storage::Bf16);
        let whole = length * if is_bf16 { size_of::<u16>() } else { size_of::<i32>() };
        match (tensor.role, tensor.encoding) {
            _ if engine == EngineKind::Float => length * size_of::<f64>(),
            (Role::Frozen, Encoding::Fixed(_)) => length * size_of::<i16>(),
            // A byte for each element, and one for each block's scale.
            (_, Encoding::Mx(Storage::Blocks(_))) => length + length.div_ceil(BLOCK_LENGTH),
            // The golden engine reuses the memory of temporaries that will not be read again. The forward pass's
            // results, which are about half of an example's temporaries, stay alive. The optimizer's are dead at once.
            (Role::Temporary | Role::Scores, _) if tensor.rows.per_token => whole / 2,
            (Role::Temporary | Role::Scores, _) => 0,
            _ => whole,
        }
    };
    graph.tensors.iter().map(|tensor| bytes(tensor) as u64).sum()
}

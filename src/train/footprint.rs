//! How much of the computer's memory a model takes, worked out before any of it is allocated.

use anyhow::Result;

use super::EngineKind;
use crate::{
    engine::Tensors,
    files::require_memory,
    graph::{Graph, Role, Tensor},
};

const FIX: &str = "Allow it more, or choose a smaller model or model.context. Adam takes more than twice as much \
                   as train.optimizer = \"sgd\", and LoRA takes far less than either";

/// Refuses a model that `engine` has no memory to run.
pub fn require_to_run(graph: &Graph, engine: EngineKind) -> Result<()> {
    require_memory(engine_bytes(graph, engine), "running this model", FIX)
}

/// Refuses a model that there is no memory to train and then save. `loaded` has the weights that exist already.
pub fn require_to_train(graph: &Graph, engine: EngineKind, loaded: &Tensors) -> Result<()> {
    let double = size_of::<f64>();
    let bytes_in_file = if engine == EngineKind::Float { double } else { size_of::<f32>() };
    let outside_engine = |tensor: &Tensor| {
        let is_weight = matches!(tensor.role, Role::Parameter(_) | Role::Frozen);
        let first_values = if is_weight && !loaded.contains_key(&tensor.name) { double } else { 0 };
        // Saving reads a tensor out of the engine, and then encodes it.
        let saving = if tensor.role.is_persistent() { double + bytes_in_file } else { 0 };
        (tensor.len() * (first_values + saving)) as u64
    };
    let bytes = engine_bytes(graph, engine) + graph.tensors.iter().map(outside_engine).sum::<u64>();
    require_memory(bytes, "training this model", FIX)
}

fn engine_bytes(graph: &Graph, engine: EngineKind) -> u64 {
    let bytes_per_element = |tensor: &Tensor| match tensor.role {
        _ if engine == EngineKind::Float => size_of::<f64>(),
        Role::Frozen => size_of::<i16>(),
        // The golden (fixed-point) engine reuses the memory of temporaries that will not be read again. The forward
        // pass's results, which are about half of an example's temporaries, stay alive. The optimizer's are dead at
        // once.
        Role::Temporary | Role::Scores if tensor.rows.per_token => size_of::<i32>() / 2,
        Role::Temporary | Role::Scores => 0,
        _ => size_of::<i32>(),
    };
    graph.tensors.iter().map(|tensor| (tensor.len() * bytes_per_element(tensor)) as u64).sum()
}

//! The plain engines, which compute one node at a time, as the chip's results are compared with them.

use crate::{
    config::Train,
    data::Example,
    engine::{self, Engine, mx},
    graph::{Graph, Node, TensorId},
    host::float_units,
};

/// What is told of each node that has run: the node, the example's index in its step, and all
/// [units](crate::host::units_of) of the tensor that the node wrote.
pub type Watch<'a> = dyn FnMut(&Node, usize, Vec<i32>) + 'a;

pub trait PlainEngine: Engine {
    /// Runs [`Engine::step`], and calls `watch` after each node.
    fn watch_step(&mut self, step: u64, examples: &[Example], watch: &mut Watch);

    /// A tensor's present units, row after row.
    fn present_units(&self, id: TensorId) -> Vec<i32>;
}

/// The plain engine of the graph's arithmetic.
pub fn plain_engine(graph: &Graph, train: &Train) -> Box<dyn PlainEngine> {
    match graph.arithmetic.is_fixed() {
        true => Box::new(engine::Plain::new(graph, train)),
        false => Box::new(mx::Plain::new(graph, train)),
    }
}

impl PlainEngine for engine::Plain {
    fn watch_step(&mut self, step: u64, examples: &[Example], watch: &mut Watch) {
        self.watched_step(step, examples, |written| {
            watch(written.node, written.example, written.units.into())
        });
    }

    fn present_units(&self, id: TensorId) -> Vec<i32> {
        self.units(id).into()
    }
}

impl PlainEngine for mx::Plain {
    fn watch_step(&mut self, step: u64, examples: &[Example], watch: &mut Watch) {
        self.watched_step(step, examples, |node, example, values| watch(node, example, all_units(values)));
    }

    fn present_units(&self, id: TensorId) -> Vec<i32> {
        all_units(self.values(id))
    }
}

fn all_units(values: &[f32]) -> Vec<i32> {
    values.iter().copied().map(float_units).collect()
}

//! The plain golden engine, which computes one result at a time. The fast engine and the chip are tested against
//! it.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. A
//! value *in units* is the integer that its fixed-point format stores. A training step's *prologue* prepares the
//! weights before its examples, and its *epilogue* runs the optimizer after them.

use anyhow::Result;

use super::arithmetic::{logarithm, rounding_offset, saturate, shift_left, term};
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Saturations, Tensors, all_to_load,
        pass::{self, Strides},
    },
    graph::{Addend, Axis, Finish, Graph, Node, Operand, Rates, Role, TensorId, Term},
    numerics::{GUARD_BITS, noise},
};

pub struct Plain {
    graph: Graph,
    train: Train,
    state: PlainState,
}

/// A node that has just run.
pub struct Written<'a> {
    pub node: &'a Node,
    /// The example's index in its step. The prologue counts as part of the first example, and the epilogue of the
    /// last.
    pub example: usize,
    /// All of `node.out`, row after row, with `columns.end` elements in each.
    pub units: &'a [i32],
}

struct PlainState {
    units: Vec<Vec<i32>>,
    saturations: Vec<u64>,
}

/// What a node's results depend on in one pass over an example, besides the tensors.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    /// The example's number of positions.
    pub length: usize,
    /// The first token to compute. Results for earlier tokens may be kept from the previous pass.
    pub first: usize,
    /// The key of the rounding noise.
    pub key: u16,
    pub rate_exponent: i32,
}

impl Pass {
    /// The pass over example number `index` of a step.
    pub fn new(seed: u64, rates: &Rates, step: u64, index: usize, example: &Example) -> Self {
        let key = noise::key(seed, step, index as u64);
        Self { length: example.length(), first: 0, key, rate_exponent: rates.exponent }
    }

    /// A forward pass outside training. It has no learning rate, and uses the same noise each time.
    pub fn forward(example: &Example) -> Self {
        Self { length: example.length(), first: 0, key: 0, rate_exponent: 0 }
    }
}

impl Plain {
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let units = graph
            .tensors
            .iter()
            .map(|tensor| tensor.constant_units().unwrap_or_else(|| vec![0; tensor.len()]));
        let state = PlainState { units: units.collect(), saturations: vec![0; graph.tensors.len()] };
        Self { graph: graph.clone(), train: train.clone(), state }
    }

    /// A tensor's present values in units, row after row.
    pub fn units(&self, id: TensorId) -> &[i32] {
        &self.state.units[id.0]
    }

    /// Runs [`Engine::step`], and calls `watch` after each node. Each example's nodes run in the order of
    /// [`Graph::nodes`].
    pub fn watched_step(&mut self, step: u64, examples: &[Example], mut watch: impl FnMut(Written)) -> f64 {
        let graph = &self.graph;
        let state = &mut self.state;
        let rates = pass::rates(&self.train, step, examples);
        let mut loss = 0.0;
        for (index, example) in examples.iter().enumerate() {
            let pass = Pass::new(self.train.seed, &rates, step, index, example);
            let prologue = if index == 0 { &graph.prologue[..] } else { &[] };
            let epilogue = if index + 1 == examples.len() { &graph.epilogue[..] } else { &[] };
            state.feed(graph, example, &rates);
            for node in [prologue, &graph.forward, &graph.backward, epilogue].into_iter().flatten() {
                state.saturations[node.out.0] += state.run(graph, node, pass);
                watch(Written { node, example: index, units: &state.units[node.out.0] });
            }
            loss += pass::summed_loss(graph, example, |position| {
                graph[graph.loss].value(state.units[graph.loss.0][position])
            });
        }
        loss
    }

    fn values(&self, id: TensorId) -> impl Iterator<Item = f64> {
        self.units(id).iter().map(move |&units| self.graph[id].value(units))
    }
}

impl Engine for Plain {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.state.units[id.0] = values.iter().map(|value| self.graph[id].quantize(value)).collect();
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        Ok(self
            .graph
            .persistent()
            .map(|id| (self.graph[id].name.clone(), self.values(id).collect()))
            .collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        Ok(self.watched_step(step, examples, |_| {}))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        let graph = &self.graph;
        self.state.feed(graph, example, &Rates::unused(&self.train));
        for node in graph.prologue.iter().chain(&graph.forward) {
            self.state.run(graph, node, Pass::forward(example));
        }
        let count = graph.logit_rows(example.length()).len() * graph[graph.logits].columns.end;
        Ok(self.values(graph.logits).take(count).collect())
    }

    fn saturations(&self) -> Saturations {
        Saturations::new(&self.graph, &self.state.saturations)
    }
}

impl PlainState {
    fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for (tensor, units) in graph.tensors.iter().zip(&mut self.units) {
            let Role::Input(input) = tensor.role else { continue };
            for (element, value) in units.iter_mut().zip(pass::input_units(tensor, input, example, rates)) {
                *element = value;
            }
        }
    }

    /// Runs one node, and gives the number of results that saturated, or zero for a `quiet` node.
    fn run(&mut self, graph: &Graph, node: &Node, pass: Pass) -> u64 {
        let salt = noise::salt(&node.name);
        let mut saturations = 0;
        for (row, column) in pass::results(node, pass.length) {
            let element = |operand: Operand, [row, column, depth]: [usize; 3]| {
                self.units[operand.tensor.0][Strides::new(graph, operand).offset(row, column, depth)]
            };
            let (units, saturated) = result(graph, node, salt, pass, row, column, element);
            self.units[node.out.0][row * graph[node.out].columns.end + column] = units;
            saturations += u64::from(saturated && !node.quiet);
        }
        saturations
    }
}

/// One result of a node, and whether it saturated. `element` reads an operand at a row, column and depth.
pub(super) fn result(
    graph: &Graph,
    node: &Node,
    salt: u16,
    pass: Pass,
    row: usize,
    column: usize,
    element: impl Fn(Operand, [usize; 3]) -> i32,
) -> (i32, bool) {
    let format = node.rounded_format(graph);
    let here = [row, column, 0];
    let fraction = format.fraction + GUARD_BITS as i32;
    let mut total = rounding_offset(node.rounding, pass.key, salt, row, column);
    if let Some(sum) = node.sum {
        let mut depths = pass::depths(node, pass.length, row, column);
        if sum.term == Term::OneHot(Axis::Depth) {
            depths = pass::hot_depth(depths, element(sum.a, here) as usize);
        }
        let terms = depths.map(|depth| {
            let index = [row, column, depth];
            let b_format = graph[sum.b.tensor].format();
            term(sum.term, element(sum.a, index), element(sum.b, index), b_format, index, graph.tables())
        });
        let exact = if sum.term == Term::Max { terms.max().unwrap_or(0) } else { terms.sum() };
        let rate = if sum.by_rate { pass.rate_exponent } else { 0 };
        total += shift_left(if sum.negate { -exact } else { exact }, fraction - sum.fraction(graph) + rate);
    }
    match node.addend {
        Some(Addend::Add(addend)) => {
            total +=
                shift_left(element(addend, here).into(), fraction - graph[addend.tensor].format().fraction);
        }
        Some(Addend::Mask(mask)) if element(mask, here) == 0 => return (0, false),
        _ => {}
    }

    let held = saturate(total, format);
    let units = match (node.finish, node.log_offset(graph)) {
        (Finish::Relu, _) if total < 0 => return (0, false),
        (Finish::Log { power, .. }, Some(offset)) => logarithm(held, power, offset, graph.tables()),
        _ => (held >> GUARD_BITS) as i32,
    };
    (units, i128::from(held) != total)
}

//! The plain golden engine: one result at a time. It is the oracle of the fast engine and of the chip.

use anyhow::Result;

use super::arithmetic::{logarithm, rounding_offset, saturate, shift_left, term};
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Saturations, Tensors,
        pass::{self, Strides},
        values_to_load,
    },
    graph::{Addend, Finish, Graph, Input, Node, Operand, Rates, Role, Sum, Tensor, TensorId, Term},
    numerics::{GUARD_BITS, noise},
};

pub struct Plain {
    graph: Graph,
    train: Train,
    state: State,
}

/// A node that has just run. [`results`](crate::engine::results) lists the elements that it wrote.
pub struct Written<'a> {
    pub node: &'a Node,
    /// The example's place in its step. The prologue goes with the first, and the epilogue with the last.
    pub example: usize,
    /// That example's tokens.
    pub length: usize,
    /// All of `node.out`, row after row, with `columns.end` elements in each.
    pub units: &'a [i32],
}

struct State {
    units: Vec<Vec<i32>>,
    saturations: Vec<u64>,
}

/// What a node's results depend on, besides tensors.
#[derive(Clone, Copy)]
struct Pass {
    length: usize,
    key: u16,
    rate_exponent: i32,
}

/// An element of an input tensor, as fixed-point engines and chips hold it. Token ids never saturate.
pub fn input_units(tensor: &Tensor, input: Input, position: usize, example: &Example, rates: &Rates) -> i32 {
    let value = pass::input_value(input, position, example, rates);
    if matches!(input, Input::Tokens | Input::Targets) { value as i32 } else { tensor.quantize(value) }
}

impl Plain {
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let units = graph.tensors.iter().map(|tensor| match tensor.role {
            Role::Constant(value) => vec![tensor.quantize(value)],
            _ => vec![0; tensor.len()],
        });
        let state = State { units: units.collect(), saturations: vec![0; graph.tensors.len()] };
        Self { graph: graph.clone(), train: train.clone(), state }
    }

    /// A tensor as it stands, row after row.
    pub fn units(&self, id: TensorId) -> &[i32] {
        &self.state.units[id.0]
    }

    /// [`Engine::step`], calling `watch` after each node, in the order of [`Graph::nodes`] for each example.
    pub fn watched_step(&mut self, step: u64, examples: &[Example], mut watch: impl FnMut(Written)) -> f64 {
        let (graph, state, rates) = (&self.graph, &mut self.state, Rates::new(&self.train, step));
        let mut loss = 0.0;
        for (index, example) in examples.iter().enumerate() {
            let (length, key) = (example.tokens.len(), noise::key(self.train.seed, step, index as u64));
            let prologue = if index == 0 { &graph.prologue[..] } else { &[] };
            let epilogue = if index + 1 == examples.len() { &graph.epilogue[..] } else { &[] };
            state.feed(graph, example, &rates);
            for node in [prologue, &graph.forward, &graph.backward, epilogue].into_iter().flatten() {
                state.saturations[node.out.0] +=
                    state.run(graph, node, Pass { length, key, rate_exponent: rates.exponent });
                watch(Written { node, example: index, length, units: &state.units[node.out.0] });
            }
            loss += pass::summed_loss(example, |position| {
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
        for id in self.graph.persistent() {
            let values = values_to_load(&self.graph[id], tensors)?;
            self.state.units[id.0] = values.into_iter().map(|value| self.graph[id].quantize(value)).collect();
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

    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        let graph = &self.graph;
        self.state.feed(graph, &pass::without_targets(tokens), &Rates::new(&self.train, 0));
        for node in graph.prologue.iter().chain(&graph.forward) {
            self.state.run(graph, node, Pass { length: tokens.len(), key: 0, rate_exponent: 0 });
        }
        Ok(self.values(graph.logits).take(tokens.len() * graph[graph.logits].columns.end).collect())
    }

    fn saturations(&self) -> Saturations {
        Saturations::new(&self.graph, &self.state.saturations)
    }
}

impl State {
    fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for (tensor, units) in graph.tensors.iter().zip(&mut self.units) {
            let Role::Input(input) = tensor.role else { continue };
            for position in tensor.columns.indices(example.tokens.len()) {
                units[position] = input_units(tensor, input, position, example, rates);
            }
        }
    }

    /// Runs one node, and gives the number of its saturations that count.
    fn run(&mut self, graph: &Graph, node: &Node, pass: Pass) -> u64 {
        let (format, salt) = (node.rounded_format(graph), noise::salt(&node.name));
        let fraction = format.fraction + GUARD_BITS as i32;
        let mut saturations = 0;
        for (row, column) in pass::results(node, pass.length) {
            let element = |operand: Operand| {
                self.units[operand.tensor.0][Strides::new(graph, operand).offset(row, column, 0)]
            };
            let mut total = rounding_offset(node.rounding, pass.key, salt, row, column);
            if let Some(sum) = node.sum {
                let exact = self.sum(graph, node, sum, pass.length, row, column);
                let rate = if sum.by_rate { pass.rate_exponent } else { 0 };
                total += shift_left(
                    if sum.negate { -exact } else { exact },
                    fraction - sum.fraction(graph) + rate,
                );
            }
            if let Some(Addend::Add(addend)) = node.addend {
                total += shift_left(element(addend).into(), fraction - graph[addend.tensor].format.fraction);
            }

            let is_masked = matches!(node.addend, Some(Addend::Mask(mask)) if element(mask) == 0);
            let is_zero = is_masked || (node.finish == Finish::Relu && total < 0);
            let held = saturate(total, format);
            saturations += u64::from(i128::from(held) != total && !node.quiet && !is_zero);
            self.units[node.out.0][row * graph[node.out].columns.end + column] =
                match (node.finish, node.log_offset(graph)) {
                    _ if is_zero => 0,
                    (Finish::Log { power, .. }, Some(offset)) => {
                        logarithm(held, power, offset, &graph.tables)
                    }
                    _ => (held >> GUARD_BITS) as i32,
                };
        }
        saturations
    }

    fn sum(&self, graph: &Graph, node: &Node, sum: Sum, length: usize, row: usize, column: usize) -> i128 {
        let [(a, a_strides), (b, b_strides)] =
            [sum.a, sum.b].map(|operand| (&self.units[operand.tensor.0], Strides::new(graph, operand)));
        let b_format = graph[sum.b.tensor].format;
        let terms = pass::depths(node, length, row, column).map(|depth| {
            let (a, b) = (a[a_strides.offset(row, column, depth)], b[b_strides.offset(row, column, depth)]);
            term(sum.term, a, b, b_format, [row, column, depth], &graph.tables)
        });
        if sum.term == Term::Max { terms.max().unwrap_or(0) } else { terms.sum() }
    }
}

//! Any node that the builder accepts must give the plain engine's bits, whether or not an op has such a node.

use super::{FORMATS, config, differs, fast_engines};
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Tensors, mx::Plain},
    graph::{
        Addend, Axis, Builder, Class, Finish, Graph, Init, Input, Loss, LossScale, Masking, Operand,
        Parameter, Role, Span, Sum, TensorId, Term,
    },
    model,
    numerics::{
        mx::{Function, Storage, power_of_two},
        random::Random,
    },
};

/// The vocabulary and the size of a fixed side. It is more than a band, and ends within a block, a tile and a quad.
const SIZE: usize = 75;
const CONTEXT: usize = 43;
const AXES: [Axis; 3] = [Axis::Row, Axis::Column, Axis::Depth];

struct NodeDealer {
    graph: Builder,
    random: Random,
    /// The sizes that a tensor's rows and columns may have.
    sizes: [Span; 3],
    /// Tensors of every shape, in every storage.
    values: Vec<TensorId>,
}

impl NodeDealer {
    fn new(config: &Config, seed: u64) -> Self {
        let mut graph = model::builder(CONTEXT, &config.numerics, &config.train).unwrap();
        graph.token_input("tokens", SIZE).unwrap();
        let sizes = [Span::ONE, Span::fixed(SIZE), graph.positions()];
        let mut values = Vec::new();
        for (number, shape) in
            sizes.into_iter().flat_map(|rows| sizes.map(|columns| (rows, columns))).enumerate()
        {
            let mut weight = |kind, is_frozen| {
                let parameter =
                    Parameter::new(format!("{kind}.{number}"), &[shape.0.end, shape.1.end], Init::Normal);
                graph.parameter(Parameter { is_frozen, ..parameter }).unwrap()
            };
            let [learning, frozen] = [weight("learning", false), weight("frozen", true)];
            let activation = graph.activation(&format!("activation.{number}"), shape).unwrap();
            let gradient = graph.gradient(&format!("gradient.{number}"), shape).unwrap();
            let precise = graph.precise(&format!("precise.{number}"), shape, Class::Activations);
            let many_bits = Sum::product(learning.value.each(), graph.constant(1.234));
            for tensor in [activation, gradient, precise] {
                graph.write(tensor, many_bits).plus(frozen.value.each()).add().unwrap();
            }
            values.extend([learning.value, frozen.value, activation, gradient, precise]);
        }
        Self { graph, random: Random::keyed(&[seed]), sizes, values }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())]
    }

    /// All of a fixed size, or now and then a part of it.
    fn part_of(&mut self, size: Span) -> Span {
        let parts = [size, size, size, size, Span::part(0, 5), Span::part(1, 35), Span::part(4, 2)];
        if size == Span::fixed(SIZE) { self.pick(&parts) } else { size }
    }

    /// Each way to read a tensor with different ones of `loops`, with its columns moved where there is room.
    fn operands(&self, loops: &[Span]) -> Vec<Operand> {
        let choices = |size: Span| {
            let fitting = AXES.into_iter().zip(loops).filter(move |&(_, &span)| size.contains(span));
            fitting.map(|(axis, _)| Some(axis)).chain((size == Span::ONE).then_some(None))
        };
        let mut operands = Vec::new();
        for &tensor in &self.values {
            for row in choices(self.graph[tensor].rows) {
                for column in
                    choices(self.graph[tensor].columns).filter(|&column| row.is_none() || column != row)
                {
                    let start = column.map_or(0, |axis| loops[axis as usize].start as isize);
                    operands.extend([0, -start.min(3)].map(|shift| Operand { tensor, row, column, shift }));
                }
            }
        }
        operands
    }

    fn sum(&mut self, loops: [Span; 3]) -> Sum {
        let operands = self.operands(&loops);
        let factors = |axis| {
            let is_factor = |operand: &Operand| {
                let can_cut = self.graph[operand.tensor].storage() != Storage::Float32;
                can_cut && operand.follows(axis) && operand.follows(Axis::Depth)
            };
            Vec::from_iter(operands.iter().copied().filter(is_factor))
        };
        let [row_factors, column_factors] = [Axis::Row, Axis::Column].map(factors);
        let position_loop = (0..3).find(|&index| loops[index].per_token);
        let id_loop = (0..3).find(|&index| loops[index] == Span::fixed(SIZE));
        let [a, b] = [self.pick(&operands), self.pick(&operands)];
        let sum = match (self.random.below(12), position_loop, id_loop) {
            (0 | 1, Some(position_loop), Some(id_loop)) => {
                let tokens = self.graph.input(Input::Tokens).unwrap().along(AXES[position_loop]);
                Sum::of(Term::OneHot(AXES[id_loop]), tokens, b)
            }
            (2, ..) => Sum::of(Term::Max, a, b),
            (3..6, ..) => Sum::times(a, self.pick(&Function::ALL), b),
            (6, ..) => Sum::product(a, b),
            (7, ..) => Sum::of(Term::Prescaled, self.pick(&row_factors), self.pick(&column_factors)),
            _ => Sum::product(self.pick(&row_factors), self.pick(&column_factors)),
        };
        Sum { negate: self.pick(&[false, true]), ..sum.over(loops[2]) }
    }

    /// Adds a node, and gives the tensor that it writes, unless the builder refuses it.
    fn add_node(&mut self, name: &str) -> Option<TensorId> {
        let [one, fixed, positions] = self.sizes;
        let sides = [one, fixed, fixed, positions, positions];
        let shape = (self.pick(&sides), self.pick(&sides));
        let depth = self.pick(&[one, one, fixed, fixed, positions, positions, Span { end: 1, ..positions }]);
        let loops = [shape.0, shape.1, depth].map(|size| self.part_of(size));

        let sum = self.sum(loops);
        let addend = self.pick(&self.operands(&loops[..2]));
        let addend = self.pick(&[None, None, Some(Addend::Add(addend)), Some(Addend::Mask(addend))]);
        let finish = self.pick(&[Finish::Plain, Finish::Plain, Finish::Relu]);
        let key = self.random.below(3);
        let query = (key + 1 + self.random.below(2)) % 3;
        let masking = if loops[key] == positions && loops[query] == positions {
            Masking::Causal
        } else {
            Masking::None
        };

        let out = match self.pick(&[Storage::Bf16, Storage::Float32]) {
            Storage::Bf16 => self.graph.activation(name, shape).unwrap(),
            _ => self.graph.precise(name, shape, Class::Activations),
        };
        let node = self.graph.write(out, sum).only_rows(loops[0]).only_columns(loops[1]).with_addend(addend);
        node.finished(finish).masked(masking, AXES[key], AXES[query]).add().ok().map(|()| out)
    }
}

/// A graph of nearly `count` random nodes, with no backward pass. An engine gives back what each of them writes.
fn random_graph(config: &Config, seed: u64, count: usize) -> Graph {
    let mut nodes = NodeDealer::new(config, seed);
    let results = Vec::from_iter((0..count).filter_map(|number| nodes.add_node(&format!("result.{number}"))));
    assert!(results.len() > count * 3 / 4, "the builder took only {} nodes", results.len());
    let mut graph = nodes.graph;
    let scalar = graph.activation("scalar", (Span::ONE, Span::ONE)).unwrap();
    graph.write(scalar, None).add().unwrap();
    graph.output("scalar", scalar).unwrap();
    let no_loss = Loss { logits: scalar, values: scalar, scale: LossScale { origin: 0.0, factor: 1.0 } };
    let mut graph = graph.finish(|_| Ok(no_loss)).unwrap();
    results.iter().for_each(|id| graph.tensors[id.0].role = Role::OptimizerState);
    graph
}

/// Weights whose exponents spread over so many octaves around `middle`. Some are zero, and some have few bits, so that
/// they round as ties.
fn random_weights(graph: &Graph, random: &mut Random, middle: i32, octaves: usize) -> Tensors {
    let mut value = || {
        let fraction = 2.0 * random.fraction() - 1.0;
        let significand = [0.0, (fraction * 64.0).round() / 64.0, fraction, fraction][random.below(4)];
        significand * power_of_two(middle + random.below(octaves) as i32 - octaves as i32 / 2)
    };
    let named =
        |parameter: &Parameter| (parameter.name.clone(), (0..parameter.len()).map(|_| value()).collect());
    graph.parameters.iter().map(named).collect()
}

#[test]
fn random_nodes_give_the_plain_bits() {
    // The lengths grow and shrink, and the weights range from ordinary ones to those beyond both limits.
    let rounds = [(9, 0, 120), (CONTEXT, 1, 6), (33, -47, 8), (1, 0, 24), (17, 25, 4)];
    for (seed, format) in (0..).zip(FORMATS) {
        let config = config(format, "train.optimizer=momentum");
        let graph = random_graph(&config, seed, 400);
        let mut plain = Plain::new(&graph, &config.train);
        let mut engines = fast_engines(&graph, &config);
        let mut random = Random::keyed(&[seed]);
        for (step, (length, middle, octaves)) in (0..).zip(rounds) {
            let weights = random_weights(&graph, &mut random, middle, octaves);
            let batch = [Example::unscored(&Vec::from_iter((0..length).map(|_| random.below(SIZE) as u32)))];
            let results = |engine: &mut dyn Engine| {
                engine.load(&weights).unwrap();
                engine.step(step, &batch).unwrap();
                engine.read().unwrap()
            };
            let expected = results(&mut plain);
            for fast in &mut engines {
                let found = results(fast);
                let case = format!("{format}, round {step}, {:?}", fast.memory.tuning);
                assert_eq!(
                    graph.forward.iter().find(|node| differs(&node.name, &expected, &found)),
                    None,
                    "{case}"
                );
                assert_eq!(fast.saturations(), plain.saturations(), "{case}");
            }
        }
        assert!(plain.saturations().total > 0);
    }
}

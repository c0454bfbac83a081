//! Any node that the builder accepts must give the same bits everywhere, whether or not an op has such a node.
//!
//! A *node* computes one matrix of results, and an *op* is a layer that is made of nodes. The *golden engines*
//! compute in fixed point: the plain one is the reference for the fast one and for the chips.

use super::{builder, config, first_weights, random_weight, with_psram};
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Golden, Plain},
    graph::{
        Addend, Axis, Builder, Finish, Graph, Input, Loss, LossScale, Masking, Operand, Role, Span, Sum,
        TensorId, Term,
    },
    machine::compile,
    numerics::random::Random,
    sim::{Options, Session},
};

/// The context, the vocabulary and the most rows or columns of a matrix. It fills one of the fast engine's vectors
/// of eight, and a part of a second.
const SIZE: usize = 11;
const AXES: [Axis; 3] = [Axis::Row, Axis::Column, Axis::Depth];

struct RandomNodes {
    graph: Builder,
    random: Random,
    /// The sizes that a tensor's rows and columns may have.
    sizes: [Span; 3],
    /// Written tensors of every shape, as activations and as logarithms.
    values: Vec<TensorId>,
    logarithms: Vec<TensorId>,
}

impl RandomNodes {
    fn new(config: &Config, seed: u64) -> Self {
        let mut graph = builder(SIZE, config);
        graph.token_input("tokens", SIZE).unwrap();
        let sizes = [Span::ONE, Span::fixed(SIZE), graph.positions()];
        let mut values = Vec::new();
        let mut logarithms = Vec::new();
        for (number, shape) in
            sizes.into_iter().flat_map(|rows| sizes.map(|columns| (rows, columns))).enumerate()
        {
            let weight = random_weight(&mut graph, &format!("weight.{number}"), &[shape.0.end, shape.1.end]);
            let value = graph.activation(&format!("value.{number}"), shape).unwrap();
            let logarithm = graph.logarithms(&format!("logarithm.{number}"), shape);
            for copy in [value, logarithm] {
                graph.write(copy, None).plus(weight.value.each()).add().unwrap();
            }
            values.push(value);
            logarithms.push(logarithm);
        }
        Self { graph, random: Random::keyed(&[seed]), sizes, values, logarithms }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())]
    }

    /// All of a fixed size, or now and then a part of it.
    fn part_of(&mut self, size: Span) -> Span {
        let parts = [size, size, size, size, Span::part(0, 5), Span::part(1, 3), Span::part(4, 2)];
        if size == Span::fixed(SIZE) { self.pick(&parts) } else { size }
    }

    /// One of `tensors`, indexed by different ones of `loops`, which it is large enough for.
    fn operand(&mut self, tensors: &[TensorId], loops: &[Span]) -> Operand {
        let choices = |size: Span| {
            let fitting = AXES.into_iter().zip(loops).filter(move |&(_, &span)| size.contains(span));
            fitting.map(|(axis, _)| Some(axis)).chain((size == Span::ONE).then_some(None))
        };
        let mut operands = Vec::new();
        for &tensor in tensors {
            for row in choices(self.graph[tensor].rows) {
                let columns =
                    choices(self.graph[tensor].columns).filter(|&column| row.is_none() || column != row);
                operands.extend(columns.map(|column| Operand { shift: 0, tensor, row, column }));
            }
        }
        self.pick(&operands)
    }

    fn sum(&mut self, loops: [Span; 3]) -> Sum {
        let values = self.values.clone();
        let logarithms = self.logarithms.clone();
        let position_loop = (0..3).find(|&index| loops[index].per_token);
        let id_loop = (0..3).find(|&index| loops[index] == Span::fixed(SIZE));
        let sum = match (self.random.below(8), position_loop, id_loop) {
            (0 | 1, Some(position_loop), Some(id_loop)) => {
                let tokens = self.graph.input(Input::Tokens).unwrap().along(AXES[position_loop]);
                Sum::of(Term::OneHot(AXES[id_loop]), tokens, self.operand(&values, &loops))
            }
            (2, ..) => Sum::of(Term::Max, self.operand(&values, &loops), self.operand(&values, &loops)),
            (3 | 4, ..) if loops[2] == Span::ONE => {
                Sum::of(Term::Scale, self.operand(&values, &loops), self.operand(&logarithms, &loops))
            }
            _ => Sum::product(self.operand(&values, &loops), self.operand(&values, &loops)),
        };
        sum.over(loops[2])
    }

    fn add_node(&mut self, name: &str) -> TensorId {
        let sizes = self.sizes;
        let positions = self.graph.positions();
        let shape = (self.pick(&sizes), self.pick(&sizes));
        let first_position = Span { end: 1, ..positions };
        let depth = self.pick(&[
            Span::ONE,
            Span::fixed(SIZE),
            Span::fixed(SIZE),
            positions,
            positions,
            first_position,
        ]);
        let loops = [shape.0, shape.1, depth].map(|size| self.part_of(size));

        let sum = self.sum(loops);
        let addend = self.operand(&self.values.clone(), &loops[..2]);
        let addend = self.pick(&[None, None, Some(Addend::Add(addend)), Some(Addend::Mask(addend))]);
        let finish = self.pick(&[Finish::Plain, Finish::Plain, Finish::Relu]);
        let key = self.random.below(3);
        let query = (key + 1 + self.random.below(2)) % 3;
        let can_mask =
            loops[key] == positions && loops[query] == positions && !matches!(sum.term, Term::OneHot(_));
        let masking = if can_mask { Masking::Causal } else { Masking::None };

        let out = self.graph.activation(name, shape).unwrap();
        let node = self.graph.write(out, sum).only_rows(loops[0]).only_columns(loops[1]).with_addend(addend);
        if let Err(error) = node.finished(finish).masked(masking, AXES[key], AXES[query]).add() {
            // The choices above avoid every other refusal.
            let reasons = ["a maximum over the queries", "neither of its factors follows"];
            assert!(reasons.iter().any(|reason| error.to_string().contains(reason)), "{error}");
            self.graph.write(out, None).add().unwrap();
        }
        out
    }
}

/// A graph of `count` random nodes with no backward pass, and the tensors that they write.
fn random_graph(config: &Config, seed: u64, count: usize) -> (Graph, Vec<TensorId>) {
    let mut nodes = RandomNodes::new(config, seed);
    let results = (0..count).map(|number| nodes.add_node(&format!("result.{number}"))).collect();
    let scalar = nodes.values[0];
    let mut graph = nodes.graph;
    graph.output("scalar", scalar).unwrap();
    let no_loss = |graph: &mut Builder| {
        let values = graph.like("loss", scalar);
        graph.write(values, None).add()?;
        Ok(Loss { logits: scalar, values, scale: LossScale { origin: 0.0, factor: 1.0 } })
    };
    (graph.finish(no_loss).unwrap(), results)
}

/// A full example, and then shorter ones, which must not be disturbed by what the longer ones left.
fn batches() -> Vec<Vec<Example>> {
    let example = |length: usize| Example {
        tokens: (0..length).map(|position| (position * position % SIZE) as u32).collect(),
        targets: vec![None; length],
        ..Example::default()
    };
    Vec::from([SIZE, 9, 3].map(|length| vec![example(length)]))
}

#[test]
fn the_fast_golden_engine_agrees_with_the_plain_one() {
    let config = config("train.init_deviation=1");
    let (mut graph, results) = random_graph(&config, 0, 3000);
    // An engine gives back only what lasts from step to step.
    results.iter().for_each(|id| graph.tensors[id.0].role = Role::OptimizerState);
    let mut plain = Plain::new(&graph, &config.train);
    let mut fast = Golden::new(&graph, &config.train);
    for batch in batches() {
        let [plain, fast] = [&mut plain as &mut dyn Engine, &mut fast].map(|engine| {
            engine.load(&first_weights(&graph, &config)).unwrap();
            engine.step(0, &batch).unwrap();
            engine.read().unwrap()
        });
        let differing = graph.forward.iter().find(|node| plain.get(&node.name) != fast.get(&node.name));
        assert_eq!(differing, None, "with {} tokens", batch[0].tokens.len());
    }
}

/// Runs `count` random nodes on the chip of `config`, in lock-step with the plain golden engine.
fn check_on_rtl(config: &Config, count: usize) {
    let config = config.with(&["train.init_deviation=1"]).unwrap();
    let (graph, _) = random_graph(&config, 1, count);
    let weights = first_weights(&graph, &config);
    let program = compile(&config, &graph, None).unwrap();
    let mut chip = Session::new(&config, &graph, program, &Options::default()).unwrap();
    let mut golden = Plain::new(&graph, &config.train);
    chip.load(&weights).unwrap();
    golden.load(&weights).unwrap();
    if let Err(error) = chip.lock_step(&mut golden, 0, &batches()) {
        let message = error.to_string();
        let named = |word| graph.nodes().find(|node| node.name == word);
        panic!("{message}\n{:?}", message.split_whitespace().find_map(named));
    }
}

#[test]
fn a_chip_with_on_chip_ram_agrees_with_the_plain_golden_engine() {
    check_on_rtl(
        &config("hardware.multipliers=16 hardware.memory_bytes=65536 hardware.instructions=512"),
        400,
    );
}

#[test]
fn a_chip_with_psram_agrees_with_the_plain_golden_engine() {
    check_on_rtl(&with_psram(), 200);
}

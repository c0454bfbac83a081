//! The fast engine against the plain one, with every instruction set that this processor has.

use super::{
    Golden,
    matrix::BAND,
    pack::WINDOW,
    plan::SumKernel,
    run::{CompiledKernels, kernels_for},
};
use crate::{
    config::{
        Activation, Config, Model, ModelKind, Norm, Numerics, Optimizer, Positions, Precision, Reduction,
        Train,
    },
    data::Example,
    engine::{
        Engine, Plain,
        fast::{processor::Processor, threads::Threads},
        initial_tensors,
    },
    graph::{Class, Graph},
    numerics::{Format, Rounding, random::Random},
};

/// A format near `usual`, or any format at all if `is_wild`.
fn random_format(random: &mut Random, usual: Format, most_bits: i32, is_wild: bool) -> Precision {
    let bits = if is_wild {
        4 + random.below(most_bits as usize - 3) as i32
    } else {
        random.pick(&[8, 12, 16, most_bits])
    };
    let integer = if is_wild {
        random.below(bits as usize + 17) as i32 - 8
    } else {
        usual.integer() - random.below(4) as i32
    };
    Format::q(integer, bits - integer).into()
}

fn random_config(random: &mut Random) -> Config {
    let heads = 1 + random.below(3);
    let is_wild = random.below(3) == 0;
    let usual = Numerics::default();
    let positions = random.pick(&[Positions::Learned, Positions::Rotary]);
    let head_width =
        (1 + random.below(10)).next_multiple_of(if positions == Positions::Rotary { 2 } else { 1 });
    let model = Model {
        kind: random.pick(&[ModelKind::Decoder, ModelKind::Decoder, ModelKind::Encoder]),
        vocab: Some(random.pick(&[2, 2, 2, 2, 240]) + random.below(15)),
        context: 1 + random.below(20),
        width: heads * head_width,
        heads,
        kv_heads: random.pick(&[None, Some(1)]),
        positions,
        layers: 1 + random.below(2),
        mlp_width: 1 + random.below(30),
        activation: random.pick(&[Activation::Relu, Activation::Gelu, Activation::Swiglu]),
        norm: random.pick(&[Norm::RmsNorm, Norm::LayerNorm]),
        norm_affine: random.below(2) == 0,
        embedding_norm: random.below(2) == 0,
        final_norm: random.below(2) == 0,
        bias: random.below(2) == 0,
        tie_embeddings: random.below(2) == 0,
        ..Model::default()
    };
    let optimizer = random.pick(&[Optimizer::Sgd, Optimizer::Momentum, Optimizer::Adam]);
    let train = Train {
        steps: 3,
        batch: 1 + random.below(4),
        optimizer,
        reduction: random.pick(&[Reduction::Sum, Reduction::Mean]),
        clip: random.pick(&[None, None, Some(0.1), Some(30.0)]).filter(|_| optimizer != Optimizer::Sgd),
        learning_rate: Some(random.pick(&[1e-9, 0.003, 0.03, 0.3, 16.0])),
        weight_decay: random.pick(&[0.0, 0.05]),
        init_deviation: random.pick(&[0.02, 0.3, 10.0]),
        seed: random.word(),
        trainable: vec![random.pick(&["*", "*", "*", "*.value.*", "*.mlp.up.*"]).into()],
        lora_rank: random.pick(&[0, 0, 0, 1, 9]),
        lora_targets: Some(vec!["all-linear".into()]),
        ..Train::default()
    };
    let operand_bits = random.pick(&[16, 24]);
    let weights = random_format(random, usual.format(Class::Weights), operand_bits, is_wild);
    let finer = random.pick(&[0, 4, 8]);
    let numerics = Numerics {
        master_weights: Precision {
            bits: weights.bits + finer,
            fraction: weights.fraction.map(|fraction| fraction + finer as i32),
        },
        weights,
        activations: random_format(random, usual.format(Class::Activations), operand_bits, is_wild),
        gradients: random_format(random, usual.format(Class::Gradients), operand_bits, is_wild),
        weight_gradients: random_format(random, usual.format(Class::WeightGradients), 24, is_wild),
        momentum: random_format(random, usual.format(Class::Momentum), 24, is_wild),
        variance: random_format(random, usual.format(Class::Variance), 32, is_wild),
        update_rounding: random.pick(&[Rounding::Nearest, Rounding::Stochastic]),
        gradient_rounding: random.pick(&[Rounding::Nearest, Rounding::Stochastic]),
        ..usual
    };
    Config { model, train, numerics, ..Config::default() }
}

fn random_example(random: &mut Random, model: &Model) -> Example {
    let length = 1 + random.below(model.context);
    let vocab = model.vocab.unwrap();
    Example {
        tokens: (0..length).map(|_| random.below(vocab) as u32).collect(),
        targets: (0..length).map(|_| (random.below(4) > 0).then(|| random.below(vocab) as u32)).collect(),
        ..Example::default()
    }
}

/// The logits, losses, weights and saturations of an engine over a short run.
fn outcome(engine: &mut dyn Engine, config: &Config, batches: &[Vec<Example>]) -> impl PartialEq + use<> {
    engine.load(&initial_tensors(config)).unwrap();
    let before = engine.logits(&batches[1][0].tokens).unwrap();
    let losses = engine.steps(0, batches).unwrap();
    // A text that grows and then changes in its middle, so that the cached keys and values are used and dropped.
    // Only its last tokens are added one by one, since the plain engine runs the whole text each time.
    const GROWING_TOKENS: usize = 20;
    let mut text = batches[2][0].tokens.clone();
    let growing = text.len().saturating_sub(GROWING_TOKENS)..text.len();
    let mut rows = Vec::from_iter(growing.map(|last| engine.logits_at(&text[..=last], last).unwrap()));
    let middle = text.len() / 2;
    let last = text.len() - 1;
    text[middle] = u32::from(text[middle] == 0);
    rows.push(engine.logits_at(&text, last).unwrap());
    (
        rows,
        before,
        losses,
        engine.logits(&batches[0][0].tokens).unwrap(),
        engine.read().unwrap(),
        engine.saturations(),
    )
}

/// An engine that divides even the smallest nodes among its threads.
fn engine_with(config: &Config, threads: usize, kernels: Box<dyn CompiledKernels>) -> Golden {
    let threads = Threads { count: threads, cycles_for_a_thread: 1 };
    Golden::with(&Graph::new(config).unwrap(), &config.train, threads, kernels)
}

/// Checks the fast engine against the plain one: with the fastest instructions on one thread and on three, and if
/// `tries_all_sets`, with each slower set and with sixteen portable lanes.
fn assert_plain_bits(case: &str, config: &Config, batches: &[Vec<Example>], tries_all_sets: bool) {
    let expected = outcome(&mut Plain::new(&Graph::new(config).unwrap(), &config.train), config, batches);
    let mut choices = Vec::from([1, 3].map(|threads| (threads, kernels_for(Processor::fastest()))));
    if tries_all_sets {
        let slower = Processor::available().into_iter().rev().skip(1);
        choices.extend(slower.map(|processor| (1, kernels_for(processor))));
        choices.push((1, Box::new(pulp::Scalar512b)));
    }
    for (choice, (threads, kernels)) in choices.into_iter().enumerate() {
        let mut engine = engine_with(config, threads, kernels);
        let found = outcome(&mut engine, config, batches);
        assert!(found == expected, "case {case}, engine {choice}\n{}", config.to_toml());

        let replica = &engine.plan.replicas[0];
        let sections = [&replica.prologue, &replica.forward, &replica.backward, &replica.epilogue];
        let slow = sections.into_iter().flatten().find(|plan| plan.kernel == SumKernel::OneByOne);
        assert_eq!(
            slow.map(|plan| &plan.node),
            None,
            "case {case}: each node of a transformer needs a kernel"
        );
    }
}

#[test]
fn random_configs_give_the_plain_bits_with_every_kernel_and_on_several_threads() {
    let variable = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let seed = variable("SOAK_SEED", 0);
    for case in 0..variable("SOAK_CASES", 3000).div_ceil(10) {
        let random = &mut Random::keyed(&[seed, case]);
        let config = random_config(random);
        let train = &config.train;
        let batch = |_| (0..train.batch).map(|_| random_example(random, &config.model)).collect();
        let batches = Vec::from_iter((0..train.steps).map(batch));
        // The portable kernels are slow in a build with debug assertions.
        assert_plain_bits(&case.to_string(), &config, &batches, case.is_multiple_of(4));
    }
}

/// The random configs fit in one window of pairs, and in the least capacity. These models do not.
#[test]
fn larger_models_give_the_plain_bits() {
    let context = BAND + 3;
    let width = 56;
    let mlp_width = 8 * WINDOW + 19;

    // Small 16-bit values are summed in 32 bits, large ones a few products at a time, and 24-bit values as two
    // 16-bit digits. Frozen weights are stored in 16 bits.
    for (bits, init_deviation, lora_rank) in [(16, 0.02, 0), (16, 2.0, 2), (24, 0.3, 0)] {
        let model =
            Model { vocab: Some(11), context, width, heads: 2, layers: 1, mlp_width, ..Model::default() };
        let lora_targets = Some(vec!["all-linear".into()]);
        let train = Train { steps: 3, batch: 1, init_deviation, lora_rank, lora_targets, ..Train::default() };
        let operand = Format::q(4, bits - 4).into();
        let numerics = Numerics {
            master_weights: Format::q(4, bits).into(),
            weights: operand,
            activations: operand,
            gradients: operand,
            ..Numerics::default()
        };
        let config = Config { model, train, numerics, ..Config::default() };
        let example = |length: usize| Example {
            tokens: (0..length as u32).map(|position| position * 7 % 11).collect(),
            targets: (0..length as u32).map(|position| Some(position * 3 % 11)).collect(),
            ..Example::default()
        };
        // The last step outgrows the capacity, with weights that the others have trained.
        let batches = [9, 3, context].map(|length| vec![example(length)]);
        assert_plain_bits(&format!("{bits} bits, deviation {init_deviation}"), &config, &batches, true);
    }
}

#[test]
fn a_step_allocates_nothing_once_the_buffers_have_grown() {
    for preset in ["microgpt", "int8", "shakespeare"] {
        let config = Config::load(preset, &["model.vocab=27", "model.layers=1"]).unwrap();
        let mut engine = engine_with(&config, 1, kernels_for(Processor::fastest()));
        engine.load(&initial_tensors(&config)).unwrap();
        let batch = vec![random_example(&mut Random::keyed(&[1]), &config.model); config.train.batch];
        engine.step(0, &batch).unwrap();
        let allocations = allocation_counter::measure(|| assert!(engine.step(1, &batch).unwrap() > 0.0));
        assert_eq!(allocations.count_total, 0, "{preset}");
    }
}

#[test]
fn the_examples_of_a_batch_get_a_replica_each() {
    for optimizer in ["train.optimizer=sgd", "train.optimizer=adam"] {
        let config = Config::load("shakespeare", &["model.vocab=27", "model.layers=1", optimizer]).unwrap();
        assert_eq!(engine_with(&config, 3, kernels_for(Processor::fastest())).plan.replicas.len(), 3);
    }
}

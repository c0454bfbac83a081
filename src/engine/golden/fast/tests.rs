//! The fast engine against the plain one, and the vector operations against the portable ones.

use std::{array::from_fn, cell::Cell};

use proptest::prelude::*;

use super::{
    Golden, Kernels,
    lanes::{Accumulator, LANES, Lanes, Vector, VectorTask},
    microkernel::Dots16,
    place::TensorLayout,
    plan::NodePlan,
    portable::Portable,
    sizes::TileSizes,
};
use crate::{
    config::{
        Activation, Config, Model, ModelKind, Norm, Numerics, Optimizer, Positions, Precision, Reduction,
        Train,
    },
    data::Example,
    engine::{Engine, Plain, initial_tensors},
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
fn outcome(mut engine: Box<dyn Engine>, config: &Config, batches: &[Vec<Example>]) -> impl PartialEq {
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

/// A task that gives the result of every vector operation on these values.
#[derive(Clone, Copy)]
struct Operations([[i32; LANES]; LANES]);

impl VectorTask for Operations {
    type Output = Vec<[i64; LANES]>;

    fn run<V: Lanes>(self) -> Self::Output {
        fn of_totals<V: Lanes, T: Accumulator<V>>([a, b, c, d, e, ..]: [V; LANES]) -> Vec<[i64; LANES]> {
            let x = T::product(a, b);
            let y = T::widen(c);
            let buffer = [Vector::default(), Vector::default()];
            let mask = d.greater(e);
            let count = d.and(V::splat(127)).add(V::splat(-2));
            let bits = count.to_array()[0].unsigned_abs();
            let shifted = x.shr_all(d.to_array()[1] as u32 % 64);
            let (held, unchanged) = x.shr_each(count).saturate(d.min(e), d.max(e));
            x.store(&buffer);
            let moved = [
                x.negated(),
                x.signed(V::splat(1)),
                x.signed(V::splat(-1)),
                x.shl_all(bits),
                x.shr_all(bits),
                T::widen(V::splat(shifted.fits(1 + bits % 32).into())),
                x.shl_each(count),
                x.shr_each(count),
                T::load(&buffer),
                T::widen(x.wrapped()),
            ];
            let mixed =
                [x, y, x.add(y), x.max(y), T::select(mask, x, y), T::widen(held), T::widen(unchanged)];
            moved.into_iter().chain(mixed).map(T::to_integers).collect()
        }
        let values @ [a, b, ..] = self.0.map(V::from_array);
        let compared =
            [a.and(b), a.xor(b), a.min(b), a.equal(b), a.greater(b), a.max_abs(b), a.look_up(&self.0[2])];
        let paired = [a.pair_with(b), a.multiply_pairs(b), a.add_halves(b), a.rotate_halves_left(9)];
        let largest = [V::splat(a.max_lane() as i32)];
        let all = compared
            .into_iter()
            .chain(paired)
            .chain(largest)
            .chain(V::transpose(values))
            .chain(V::transpose_into_pairs(values))
            .chain(V::transpose_pairs([a, b, values[2], values[3]]));
        all.map(V::to_integers)
            .chain(of_totals::<V, V>(values))
            .chain(of_totals::<V, V::I64>(values))
            .collect()
    }
}

/// The AVX-512 kernel in plain Rust, so that its callers are tested on processors without AVX-512.
fn plain_kernel16(a: &[Vector], b: [&[Vector]; 2]) -> Dots16 {
    let product =
        |a: i32, b: i32| ((a >> 16) * (b >> 16)).wrapping_add(i32::from(a as i16) * i32::from(b as i16));
    let dot = |lane: usize, group: usize, line: usize| {
        let products = a.iter().zip(b[group]).map(|(a, b)| product(a.0[lane].get(), b.0[line].get()));
        products.fold(0, i32::wrapping_add)
    };
    from_fn(|lane| from_fn(|group| from_fn(|line| dot(lane, group, line))))
}

/// Checks the fast engine against the plain one: with each set of kernels, and on one thread and on three.
fn assert_plain_bits(case: &str, config: &Config, batches: &[Vec<Example>], tile_sizes: &[TileSizes]) {
    let graph = Graph::new(config).unwrap();
    let places = TensorLayout::new(&graph, graph.tensors.len()).places(0);
    let slow = graph.nodes().find(|node| !NodePlan::new(&graph, &places, node, &TileSizes::REAL).has_kernel);
    assert_eq!(slow, None, "case {case}: every node of a transformer should have a vector kernel");
    let expected = outcome(Box::new(Plain::new(&graph, &config.train)), config, batches);
    for &sizes in tile_sizes {
        let fastest = Kernels { sizes, ..Kernels::fastest() };
        let eight_lanes = Kernels { kernel16: None, ..fastest };
        let portable = Kernels { is_portable: true, kernel16: Some(plain_kernel16), sizes };
        for (threads, kernels) in [(1, eight_lanes), (1, portable), (3, fastest)] {
            let engine = Golden::with(&graph, &config.train, threads, kernels, Vec::new());
            assert!(
                outcome(Box::new(engine), config, batches) == expected,
                "case {case}, {threads} threads, portable: {}, {sizes:?}\n{}",
                kernels.is_portable,
                config.to_toml()
            );
        }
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
        assert_plain_bits(&case.to_string(), &config, &batches, &[TileSizes::SMALL, TileSizes::REAL]);
    }
}

/// The random configs fit in one tile of the sizes that are used outside tests. These models do not.
#[test]
fn models_larger_than_the_real_tiles_give_the_plain_bits() {
    let sizes = TileSizes::REAL;
    let context = sizes.band + 3;
    let width = 56;
    let mlp_width = sizes.piece + 19;
    assert!(mlp_width > sizes.lines);
    assert!(context.next_multiple_of(LANES) * width * mlp_width >= sizes.min_shared_matrix_terms);

    // Small 16-bit values are summed in 32 bits, large ones a few products at a time, and 24-bit values as two
    // 16-bit digits. Frozen weights are stored packed.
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
        let batches = [context, 9, 3].map(|length| vec![example(length)]);
        assert_plain_bits(&format!("{bits} bits, deviation {init_deviation}"), &config, &batches, &[sizes]);
    }
}

#[test]
fn a_step_allocates_nothing() {
    for preset in ["microgpt", "int8", "shakespeare"] {
        let config = Config::load(preset, &["model.vocab=27", "model.layers=1"]).unwrap();
        let mut engine =
            Golden::with(&Graph::new(&config).unwrap(), &config.train, 1, Kernels::fastest(), Vec::new());
        engine.load(&initial_tensors(&config)).unwrap();
        let batch = vec![random_example(&mut Random::keyed(&[1]), &config.model); config.train.batch];
        let allocations = allocation_counter::measure(|| assert!(engine.step(0, &batch).unwrap() > 0.0));
        assert_eq!(allocations.count_total, 0, "{preset}");
    }
}

proptest! {
    #[cfg(target_arch = "x86_64")]
    #[test]
    fn each_vector_operation_equals_its_portable_twin(
        values in prop::array::uniform8(prop::array::uniform8(prop_oneof![
            any::<i32>(),
            -40_000..40_000,
            prop::sample::select(&[i32::MIN, i32::MAX, -32_768, 32_767, -0x7fff_8000, -1, 0, 1]),
        ]))
    ) {
        let vectors = values.map(|vector| Vector(vector.map(Cell::new)));
        let a = &vectors[..2];
        let b = [&vectors[2..4], &vectors[4..6]];
        if let Some(kernel16) = super::avx512::kernel16() {
            prop_assert_eq!(kernel16(a, b), plain_kernel16(a, b));
        }
        // Without AVX2 these operations never run, and there is nothing to compare.
        if let Ok(results) = super::avx2::with_lanes(Operations(values)) {
            prop_assert_eq!(results, Operations(values).run::<Portable>());
        }
    }
}

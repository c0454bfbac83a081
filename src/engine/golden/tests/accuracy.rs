//! Checks the integer arithmetic against real numbers. Two engines that agree bit for bit could still both be
//! inaccurate.

use crate::engine::golden::{
    Golden, Plain,
    arithmetic::{logarithm, rounding_offset, term},
};
use crate::{
    config::{Config, MAX_DIMENSION},
    data::Example,
    engine::{Engine, Tensors},
    graph::{Class, Graph, Power, Role, Term},
    numerics::{Format, GUARD_BITS, Rounding, SCALE_FRACTION_BITS, Tables, noise},
};

const OPERAND_BITS: [u32; 4] = [8, 12, 16, 24];

fn units(format: Format) -> impl Iterator<Item = i32> {
    format.min() as i32..=format.max() as i32
}

#[test]
fn powers_of_two_are_close_over_the_whole_log_format() {
    for tables in OPERAND_BITS.map(Tables::new) {
        let format = tables.log_format();
        let one = f64::from(1 << SCALE_FRACTION_BITS);
        let share = 0.5f64.powi(tables.exp2_fraction() as i32 + 1);
        for b in units(format) {
            for a in [-32_768, -77, 1, 32_767] {
                let exact = f64::from(a) * format.value(b).exp2() * one;
                let scaled = term(Term::Scale, a, b, format, [0; 3], &tables) as f64;
                assert!((scaled - exact).abs() <= share * exact.abs() + 1.0, "{a} * 2^{b} in {format}");
            }
            for a in [format.min() as i32, -1, 0, format.max() as i32] {
                let exact = format.value((a + b).min(format.max() as i32)).exp2() * one;
                let power = term(Term::Exp, a, b, format, [0; 3], &tables) as f64;
                assert!((power - exact).abs() <= share * exact + 1.0, "2^({a} + {b}) in {format}");
            }
        }
    }
}

#[test]
fn reciprocals_and_inverse_roots_are_close_over_the_whole_log_format() {
    for tables in OPERAND_BITS.map(Tables::new) {
        let format = tables.log_format();
        for (power, exponent) in [(Power::One, 1.0), (Power::Half, 0.5)] {
            // Every small total, and then 4,096 in each octave, past where the result saturates.
            let totals = (1..4096).chain((0..28 * 4096).map(|step| (4096 + step % 4096) << (step / 4096)));
            for total in totals {
                let exact = (7.0 - exponent * (total as f64).log2()).max(format.value(format.min() as i32));
                let log = format.value(logarithm(total, power, (7 << tables.exp2_fraction()) + 2, &tables));
                assert!((log - exact).abs() <= 1.1 * format.unit(), "{total}^-{exponent} in {format}: {log}");
            }
        }
    }
}

#[test]
fn gelu_and_its_slope_are_close_for_every_input() {
    let format = Format::q(6, 10);
    for (bits, tolerance) in OPERAND_BITS.into_iter().zip([0.04, 0.03, 0.01, 0.003]) {
        let tables = Tables::new(bits);
        let factor = |kind, x| term(kind, 1, x, format, [0; 3], &tables) as f64 * tables.gelu_format.unit();
        for (units, x) in units(format).map(|units| (units, format.value(units))) {
            let gelu = |x| x * Tables::exact_gelu_gate(x);
            let slope = (gelu(x + 1e-6) - gelu(x - 1e-6)) / 2e-6;
            assert!((x * factor(Term::Gelu, units) - gelu(x)).abs() < tolerance, "gelu({x}), {bits} bits");
            assert!((factor(Term::GeluSlope, units) - slope).abs() < tolerance, "gelu'({x}), {bits} bits");
        }
    }
}

/// The nodes whose names start with `prefix`, as a graph whose tensors can all be loaded and read.
fn part(config: &Config, prefix: &str) -> Graph {
    let mut graph = Graph::new(config).unwrap();
    graph.forward = graph.nodes().filter(|node| node.name.starts_with(prefix)).cloned().collect();
    graph.prologue.clear();
    graph.backward.clear();
    graph.epilogue.clear();
    for tensor in graph.tensors.iter_mut().filter(|tensor| !matches!(tensor.role, Role::Constant(_))) {
        tensor.role = Role::OptimizerState;
    }
    graph
}

/// Runs a step of one token on the plain and the fast fixed-point engine, checks that they agree, and gives the
/// tensors and the count of saturations.
fn run<const N: usize>(graph: &Graph, config: &Config, given: [(&str, Vec<f64>); N]) -> (Tensors, u64) {
    let given =
        given.into_iter().map(|(name, values)| (name.to_owned(), values.into_iter().collect())).collect();
    let engines: [&mut dyn Engine; 2] =
        [&mut Plain::new(graph, &config.train), &mut Golden::new(graph, &config.train)];
    let [plain, fast] = engines.map(|engine| {
        engine.load(&given).unwrap();
        engine.step(0, &[Example { tokens: vec![0], targets: vec![None], ..Example::default() }]).unwrap();
        (engine.read().unwrap(), engine.saturations().total)
    });
    assert!(plain == fast);
    plain
}

#[test]
fn softmax_is_close_on_tied_close_and_extreme_logits() {
    for (preset, share) in [("microgpt", 0.006), ("int8", 0.08)] {
        for vocab in [2, 27, 256] {
            let config = Config::load(preset, &["model.context=1", &format!("model.vocab={vocab}")]).unwrap();
            let graph = part(&config, "softmax.");
            let format = config.numerics.format(Class::Activations);
            let low = format.min() as f64 * format.unit();
            let high = format.max() as f64 * format.unit();
            let unit = format.unit();
            let rows: [&dyn Fn(usize) -> f64; 7] = [
                &|_| low,
                &|_| high,
                &|index| if index == 1 { high } else { low },
                &|index| if index < 2 { high } else { 0.0 },
                &|index| high - (index % 2) as f64 * unit,
                &|index| low + (index % 3) as f64 * unit,
                &|index| (index % 16) as f64 / 2.0 - 4.0,
            ];
            for (case, logit) in rows.into_iter().enumerate() {
                let (tensors, saturations) =
                    run(&graph, &config, [("logits", (0..vocab).map(logit).collect())]);
                let total: f64 = (0..vocab).map(|index| logit(index).exp()).sum();
                for (index, probability) in tensors["softmax.probabilities"].iter().enumerate() {
                    let exact = logit(index).exp() / total;
                    // Softmax gives every logit at least 2^-14 of the largest one's weight, so the unlikely tokens
                    // take a little probability from the rest.
                    let taken = vocab as f64 * 0.5f64.powi(14);
                    let tolerance = (share + taken) * exact + 0.5f64.powi(format.bits.min(15) as i32 - 1);
                    assert!(
                        (probability - exact).abs() <= tolerance,
                        "{preset} {vocab} {case}: {probability}, not {exact}"
                    );
                }
                assert_eq!(saturations, 0);
            }
        }
    }
}

#[test]
fn the_longest_dot_product_of_extreme_values_is_exact() {
    for bits in OPERAND_BITS {
        let mut config =
            Config::load("microgpt", &["model.vocab=2", "model.width=1", "model.heads=1"]).unwrap();
        let format = Format::q(4, bits as i32 - 4);
        config.model.context = 1;
        config.model.mlp_width = MAX_DIMENSION;
        config.numerics.master_weights = format.into();
        config.numerics.weights = format.into();
        config.numerics.activations = format.into();
        let mut graph = part(&config, "layers.0.mlp.down");
        graph.forward.truncate(1);
        let out = graph.forward[0].out;
        let result = Format::q(26, 6);
        graph.tensors[out.0].encoding = result.into();

        for (a, b) in
            [(format.min(), format.min()), (format.min(), format.max()), (format.max(), format.max())]
        {
            let filled = |units: i64| vec![format.value(units as i32); MAX_DIMENSION];
            let given = [("layers.0.mlp.up", filled(a)), ("layers.0.mlp.down.weight", filled(b))];
            let dropped = 2 * format.fraction - result.fraction;
            let exact = (i128::from(a * b) * MAX_DIMENSION as i128 + (1 << (dropped - 1))) >> dropped;
            assert_eq!(
                run(&graph, &config, given).0["layers.0.mlp.down"].to_vec(),
                [result.value(exact as i32)]
            );
        }
    }
}

/// How many standard deviations the chi-squared of `draws` lies above that of uniform draws from 0 to 1.
fn unevenness(draws: impl Iterator<Item = f64>) -> f64 {
    let mut counts = [0.0; 256];
    draws.for_each(|draw| counts[(draw * 256.0) as usize] += 1.0);
    let expected = counts.iter().sum::<f64>() / 256.0;
    let chi_squared: f64 =
        counts.iter().map(|count| (count - expected) * (count - expected) / expected).sum();
    (chi_squared - 255.0) / 510f64.sqrt()
}

/// The noise of an element, from 0 to 1.
fn noise_at(step: u64, salt: u16, row: usize, column: usize) -> f64 {
    let offset = rounding_offset(Rounding::Stochastic, noise::key(0, step, 0), salt, row, column);
    (offset as f64 + 0.5) / f64::from(1 << GUARD_BITS)
}

#[test]
fn rounding_noise_is_uniform_over_steps_and_over_elements() {
    let salt = noise::salt("head.weight.update");
    for case in 0..8 {
        assert!(unevenness((0..8192).map(|step| noise_at(step, salt, 29 * case, 13 * case))) < 5.0);
        assert!(
            unevenness((0..8192).map(|index| noise_at(case as u64, salt, index / 128, index % 128))) < 5.0
        );
    }
}

/// The mean of `product` over many steps, in units of the variance of one element's noise.
fn over_steps(product: impl Fn(u64) -> f64) -> f64 {
    const STEPS: u64 = 16_384;
    12.0 * (0..STEPS).map(product).sum::<f64>() / STEPS as f64
}

#[test]
fn rounding_noise_is_uncorrelated_between_steps_and_between_nodes() {
    let salt = noise::salt("head.weight.update");
    let other_salt = noise::salt("gradient.logits");
    for (row, column) in [(0, 0), (3, 14), (200, 65)] {
        let noise = |step, salt| noise_at(step, salt, row, column) - 0.5;
        assert!(over_steps(|step| noise(step, salt) * noise(step + 1, salt)).abs() < 0.05);
        assert!(over_steps(|step| noise(step, salt) * noise(step, other_salt)).abs() < 0.05);
    }
}

/// The hash has few rounds, so the noise of neighbouring elements does correlate, by up to 0.2. What matters is
/// that the correlation does not build up in a sum. If a whole row shared one noise value, its sum would have 64
/// times the variance that independent values give.
#[test]
fn rounding_noise_does_not_build_up_along_a_row_or_a_column() {
    const LENGTH: usize = 64;
    for salt in ["head.weight.update", "gradient.logits", "gradient.embedding"].map(noise::salt) {
        for (down, right) in [(1, 0), (0, 1)] {
            let noise = |step, index| noise_at(step, salt, 3 + down * index, 5 + right * index) - 0.5;
            let variance =
                over_steps(|step| (0..LENGTH).map(|index| noise(step, index)).sum::<f64>().powi(2));
            assert!(variance < 2.0 * LENGTH as f64, "{variance} for {salt}, {down} down");
        }
    }
}

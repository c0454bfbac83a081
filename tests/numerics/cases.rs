//! Random models, data, optimizers and lengths of run.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{dice::Dice, words::write_words};

/// Eight-bit operands hold no more ids than the last of these, with a boundary, a mask and a line break.
const ALPHABETS: [usize; 5] = [5, 20, 60, 130, 253];
pub const LONG_STEPS: u64 = 100_000;

pub struct Source {
    path: PathBuf,
    alphabet: usize,
    has_short_lines: bool,
}

/// Made-up words in `folder`, and the real files that NAMES and TEXT give.
pub fn sources(folder: &Path) -> Vec<Source> {
    let made_up = ALPHABETS.map(|alphabet| {
        let path = folder.join(format!("words-{alphabet}.txt"));
        write_words(&path, alphabet);
        Source { path, alphabet, has_short_lines: true }
    });
    let real = [("NAMES", 26, true), ("TEXT", 65, false)].into_iter().flat_map(
        |(name, alphabet, has_short_lines)| {
            let paths = env::var_os(name).filter(|path| !path.is_empty());
            paths.into_iter().cycle().take(2).map(move |path| Source {
                path: path.into(),
                alphabet,
                has_short_lines,
            })
        },
    );
    made_up.into_iter().chain(real).collect()
}

#[derive(Clone)]
pub struct Case {
    /// Each is `table.key=value`, on top of microgpt.
    pub settings: Vec<String>,
    pub learning_rate: f64,
    pub steps: u64,
}

impl Case {
    /// A run of at most about `multiply_adds`, or a small model's run of at least [`LONG_STEPS`].
    pub fn draw(dice: &mut Dice, sources: &[Source], multiply_adds: f64, is_long: bool) -> Self {
        loop {
            let source = &sources[dice.below(sources.len())];
            let is_stream = !source.has_short_lines || dice.below(3) == 0;
            let context = if is_stream { dice.pick(&[8, 16, 16, 32, 64, 128, 300]) } else { 16 };
            let (width, layers) =
                (dice.pick(&[8, 12, 16, 16, 24, 32, 48, 64]), dice.pick(&[1, 1, 1, 2, 2, 3, 4, 10]));
            let (mlp_width, batch) = (width * dice.pick(&[1, 2, 4]), dice.pick(&[1, 1, 1, 2, 4, 8]));
            let tokens = batch * if is_stream { context } else { 8 };
            let for_a_token =
                layers * width * (4 * width + 2 * mlp_width + 3 * tokens / batch) + width * source.alphabet;
            let for_a_step = (3 * tokens * for_a_token) as f64;
            let steps = if is_long {
                dice.between(1.0, 2.0) * LONG_STEPS as f64
            } else {
                dice.between(300.0, 30_000.0)
            };
            if steps * for_a_step > multiply_adds * if is_long { 8.0 } else { 1.0 } {
                continue;
            }
            let (steps, is_encoder) = (steps as u64, dice.below(6) == 0);
            let mut settings = format!(
                "model.kind={} model.context={context} model.width={width} model.heads={} model.layers={layers} \
                 model.mlp_width={mlp_width} model.activation={} model.norm={} data.format={} \
                 train.steps={steps} train.batch={batch} ",
                if is_encoder { "encoder" } else { "decoder" },
                dice.pick(&[1, 2, 4]),
                dice.pick(&["relu", "gelu"]),
                dice.pick(&["rmsnorm", "layernorm"]),
                if is_stream { "stream" } else { "lines" },
            );
            for key in ["norm_affine", "embedding_norm", "final_norm", "bias", "tie_embeddings"] {
                settings += &format!("model.{key}={} ", dice.flag());
            }
            let targets = tokens as f64 * if is_encoder { 0.2 } else { 1.0 };
            let (training, learning_rate) = training(dice, steps, targets);
            let settings = settings.split_whitespace().chain(training.split_whitespace()).map(String::from);
            let settings = settings.chain([format!("data.path={}", source.path.display())]).collect();
            return Self { settings, learning_rate, steps };
        }
    }
}

/// The optimizer's settings and its rate, for steps of about `targets` targets.
pub fn training(dice: &mut Dice, steps: u64, targets: f64) -> (String, f64) {
    let (optimizer, is_mean) = (dice.pick(&["sgd", "sgd", "momentum", "adam", "adam"]), dice.below(3) == 0);
    let of_the_mean = dice.between(0.04, 0.3) * if is_mean { 1.0 } else { targets.recip() };
    let rate = match optimizer {
        "sgd" => of_the_mean,
        "momentum" => of_the_mean / 8.0,
        _ => dice.between(0.0005, 0.01),
    };
    let schedule = dice.pick(&["linear", "linear", "cosine", "cosine", "constant"]);
    let mut settings = format!(
        "train.optimizer={optimizer} train.reduction={} train.schedule={schedule} train.warmup_steps={} \
         train.weight_decay={} train.init_deviation={} train.beta2={} train.seed={}",
        if is_mean { "mean" } else { "sum" },
        dice.pick(&[0, steps / 20]),
        dice.pick(&[0.0, 0.0, 0.01]),
        dice.pick(&[0.02, 0.08, 0.08, 0.2]),
        dice.pick(&[0.95, 0.99, 0.999]),
        dice.below(1000),
    );
    if optimizer != "sgd" && dice.below(3) == 0 {
        settings += &format!(" train.clip={}", if is_mean { 1.0 } else { targets });
    }
    (settings, if schedule == "constant" { rate / 4.0 } else { rate })
}

//! Random runs of four kinds: on text, on arithmetic, with LoRA, and of a classifier. Their models have Llama's
//! options as well as GPT-2's.

use super::series::{CHANNELS, POSITIONS};
use crate::{
    cases::{LONG_STEPS, training},
    dice::Dice,
    program::DataFolder,
};

pub const SERIES_FILE: &str = "series.csv";
/// About the most seconds that a run may take in float, and a long run. They keep the whole check to a quarter of an
/// hour.
const MOST_SECONDS: f64 = 1.0;
const MOST_LONG_SECONDS: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Arithmetic,
    Lora,
    Classifier,
}

pub struct Run {
    /// Each word is `table.key=value`, on top of microgpt.
    pub settings: String,
    pub learning_rate: f64,
    /// For LoRA, the settings of a short run in float that trains the base.
    pub base: Option<String>,
    pub steps: u64,
}

impl Run {
    pub fn draw(dice: &mut Dice, folder: &DataFolder, kind: Kind, is_long: bool) -> Self {
        loop {
            let data = draw_data(dice, folder, kind);
            let model = draw_model(dice, kind);
            let batch =
                if kind == Kind::Classifier { dice.pick(&[2, 4, 8]) } else { dice.pick(&[1, 1, 1, 2, 4]) };
            let steps = if is_long {
                dice.between(1.0, 1.3) * LONG_STEPS as f64
            } else {
                dice.between(300.0, 6000.0)
            };
            let steps = steps as u64;
            let targets_in_an_example = match kind {
                Kind::Classifier => 1.0,
                _ if model.is_encoder => 0.2 * data.length as f64,
                _ => data.length as f64,
            };
            let (recipe, learning_rate) = training(dice, steps, batch as f64 * targets_in_an_example);
            let seconds = steps as f64 * seconds_per_step(&model, &data, batch, !recipe.contains("=sgd"));
            if seconds > if is_long { MOST_LONG_SECONDS } else { MOST_SECONDS } {
                continue;
            }
            let shared = format!("{} {} data.heldout_tokens=3000", data.settings, model.settings);
            let mut settings = format!("{shared} {recipe} train.steps={steps} train.batch={batch}");
            if kind == Kind::Lora {
                let targets = dice.pick(&["auto", "all-linear"]);
                settings +=
                    &format!(" train.lora_rank={} train.lora_targets={targets}", dice.pick(&[4, 8, 16]));
            }
            let base = (kind == Kind::Lora).then(|| format!("{shared} train.optimizer=adam train.steps=200"));
            return Self { settings, learning_rate, base, steps };
        }
    }
}

struct DrawnData {
    settings: String,
    /// About how many positions an example has.
    length: usize,
}

fn draw_data(dice: &mut Dice, folder: &DataFolder, kind: Kind) -> DrawnData {
    const LINE_LENGTH: usize = 8;
    let file = match kind {
        Kind::Classifier => {
            let settings = format!(
                "data.path={SERIES_FILE} data.channels={CHANNELS} model.context={POSITIONS} model.task=classify \
                 model.pooling={}",
                dice.pick(&["mean", "last"])
            );
            return DrawnData { settings, length: POSITIONS };
        }
        Kind::Arithmetic => dice.pick(&["sums", "differences", "products"]),
        Kind::Text | Kind::Lora => {
            let mut files = vec!["words", "dates", "reversed", "names", "names", "text", "text"];
            files.retain(|name| folder.path().join(format!("{name}.txt")).exists());
            dice.pick(&files)
        }
    };
    if file != "text" && (kind == Kind::Arithmetic || dice.below(3) > 0) {
        return DrawnData { settings: format!("data.path={file}.txt"), length: LINE_LENGTH };
    }
    // Two of these are longer than a block.
    let context = dice.pick(&[8, 16, 32, 40, 72]);
    DrawnData {
        settings: format!("data.path={file}.txt data.format=stream model.context={context}"),
        length: context,
    }
}

struct DrawnModel {
    settings: String,
    is_encoder: bool,
    width: usize,
    layers: usize,
    weights_in_a_layer: usize,
}

fn draw_model(dice: &mut Dice, kind: Kind) -> DrawnModel {
    let width = dice.pick(&[8, 16, 16, 24, 32, 40, 48]);
    let layers = dice.pick(&[1, 1, 2, 2, 3]);
    let mlp_width = width * dice.pick(&[1, 2, 4]);
    let heads = dice.pick(&[1, 2, 4]);
    let activation = dice.pick(&["relu", "gelu", "swiglu", "swiglu"]);
    let is_encoder = match kind {
        Kind::Classifier => dice.flag(),
        Kind::Text => dice.below(5) == 0,
        Kind::Arithmetic | Kind::Lora => false,
    };
    let mut settings = format!(
        "model.kind={} model.width={width} model.layers={layers} model.mlp_width={mlp_width} model.heads={heads} \
         model.kv_heads={} model.activation={activation} model.positions={} model.norm={}",
        if is_encoder { "encoder" } else { "decoder" },
        dice.pick(&[1, heads]),
        dice.pick(&["learned", "rotary"]),
        dice.pick(&["rmsnorm", "layernorm"]),
    );
    for key in ["norm_affine", "embedding_norm", "final_norm", "bias"] {
        settings += &format!(" model.{key}={}", dice.flag());
    }
    if kind != Kind::Classifier {
        settings += &format!(" model.tie_embeddings={}", dice.flag());
    }
    let mlp_matrices = if activation == "swiglu" { 3 } else { 2 };
    DrawnModel {
        settings,
        is_encoder,
        width,
        layers,
        weights_in_a_layer: width * (4 * width + mlp_matrices * mlp_width),
    }
}

/// Roughly what a step takes on the float engine. The rates are from timings of a few small models.
fn seconds_per_step(model: &DrawnModel, data: &DrawnData, batch: usize, has_state: bool) -> f64 {
    const SECONDS_FOR_A_LAYER: f64 = 1.1e-4;
    const SECONDS_FOR_A_MULTIPLY_ADD: f64 = 4e-10;
    const SECONDS_FOR_A_WEIGHTS_STATE: f64 = 4e-8;
    const USUAL_TOKENS: usize = 40;
    let weights = model.layers * model.weights_in_a_layer + 2 * USUAL_TOKENS * model.width;
    let multiply_adds = 3 * data.length * (weights + 2 * model.layers * model.width * data.length);
    let example =
        model.layers as f64 * SECONDS_FOR_A_LAYER + multiply_adds as f64 * SECONDS_FOR_A_MULTIPLY_ADD;
    batch as f64 * example + if has_state { weights as f64 * SECONDS_FOR_A_WEIGHTS_STATE } else { 0.0 }
}

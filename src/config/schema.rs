//! The keys of a config, with their defaults. The defaults are the preset `microgpt`.
//!
//! The chip's multipliers form an *array*, whose columns are its *lanes*. An *operand* is as wide as a multiplier's
//! input, and a *word* is the widest value that memory holds.

use serde::{Deserialize, Serialize};

use super::{
    Data, FamilyName, Numerics, Task,
    declare::{choices, table},
    value::{Setting, choose},
};
use crate::graph::Pooling;

/// A model, how to train it, and the chip to train it on. Get one from [`Config::load`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Config {
    pub(crate) model: Model,
    pub(crate) data: Data,
    pub(crate) train: Train,
    pub(crate) numerics: Numerics,
    pub(crate) hardware: Hardware,
    pub(crate) tapeout: Tapeout,
    /// Whether `model.context` was given as "auto". Reading the data then sets the context, and clears this.
    #[serde(skip)]
    pub(crate) has_automatic_context: bool,
}

choices! {
    ModelKind { Decoder, Encoder }
    Activation { Relu, Gelu, ExactGelu, Swiglu }
    Positions { Learned, Rotary }
    Norm { RmsNorm, LayerNorm }
    Optimizer { Sgd, Momentum, Adam }
    Schedule { Constant, Linear, Cosine }
    Reduction { Sum, Mean }
    Memory { Sram, Psram, Axi }
}

/// A process that a chip can be made in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessName {
    #[default]
    Sky130,
    IhpSg13cmos5l,
    IhpSg13g2,
}

impl Setting for ProcessName {
    fn read(value: &toml::Value) -> Result<Self, String> {
        let names = ["sky130", "ihp-sg13cmos5l", "ihp-sg13g2"];
        choose(value, &Vec::from_iter(names.into_iter().zip(Self::ALL)))
    }
}

impl ProcessName {
    pub const ALL: [Self; 3] = [Self::Sky130, Self::IhpSg13cmos5l, Self::IhpSg13g2];

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

table!(Model {
    kind: ModelKind = ModelKind::Decoder,
    /// Taken from the data when left out. It is filled in before a graph is built.
    vocab: Option<usize> = None,
    context: usize = 16,
    width: usize = 16,
    heads: usize = 4,
    /// Heads of keys and values, each shared by a group of queries. As many as `heads` when left out.
    kv_heads: Option<usize> = None,
    /// The features of a head. When left out, the heads divide `width` among them.
    head_width: Option<usize> = None,
    layers: usize = 1,
    mlp_width: usize = 64,
    activation: Activation = Activation::Relu,
    positions: Positions = Positions::Learned,
    /// The base of the wavelengths of rotary positions.
    rope_theta: f64 = 10_000.0,
    /// Llama 3's scaling of rotary positions, which `graph::FrequencyScaling` describes. A factor of 1 is none.
    rope_factor: f64 = 1.0,
    rope_low_frequency_factor: f64 = 1.0,
    rope_high_frequency_factor: f64 = 4.0,
    rope_original_context: usize = 8192,
    /// The rows of BERT's embedding of token types, or zero for no such embedding.
    token_types: usize = 0,
    norm: Norm = Norm::RmsNorm,
    norm_epsilon: f64 = 1e-5,
    norm_affine: bool = false,
    /// Whether a layer's norms come after attention and the MLP have added their results, and not before they read.
    post_norm: bool = false,
    /// Whether each head of the queries and of the keys has an RMSNorm.
    qk_norm: bool = false,
    embedding_norm: bool = true,
    final_norm: bool = false,
    bias: bool = false,
    /// Whether the projections to queries, keys and values have biases. As `bias` when left out.
    qkv_bias: Option<bool> = None,
    /// Whether the MLP's projections have biases. As `bias` when left out.
    mlp_bias: Option<bool> = None,
    tie_embeddings: bool = false,
    /// The family of the pretrained model. It gives a head its form, and an export its names.
    family: Option<FamilyName> = None,
    /// What a head predicts for a whole example. When left out, the model predicts tokens.
    task: Option<Task> = None,
    /// How a head pools the positions.
    pooling: Option<Pooling> = None,
    /// The numbers at each position of a model that reads no tokens. It is filled in from the data.
    inputs: Option<usize> = None,
    /// The count of a classifier's classes. It is filled in from the data.
    outputs: Option<usize> = None,
});

table!(Train {
    steps: u64 = 1000,
    /// Passes over the training data, in place of `steps`. Reading the data turns it into `steps`, and clears it.
    epochs: Option<f64> = None,
    batch: usize = 1,
    optimizer: Optimizer = Optimizer::Sgd,
    /// How the losses of a step's targets are combined. `learning_rate` and `clip` apply to the combined loss.
    reduction: Reduction = Reduction::Sum,
    /// The rate at the top of the schedule. When left out, it is chosen as the data is read.
    learning_rate: Option<f64> = None,
    schedule: Schedule = Schedule::Linear,
    warmup_steps: u64 = 0,
    /// Decoupled, as in AdamW: each step shrinks each matrix by the share `learning_rate * weight_decay`.
    weight_decay: f64 = 0.0,
    /// The largest norm of a step's gradient.
    clip: Option<f64> = None,
    momentum: f64 = 0.9,
    beta1: f64 = 0.9,
    beta2: f64 = 0.99,
    /// The standard deviation of the first weights.
    init_deviation: f64 = 0.08,
    seed: u64 = 0,
    /// Steps between held-out scores in the log.
    eval_every: Option<u64> = None,
    /// Patterns of the names of the weights that learn, or with LoRA of those that may get an adapter.
    trainable: Vec<String> = vec!["*".into()],
    /// The rank of LoRA's adapters, or zero for no LoRA.
    lora_rank: usize = 0,
    /// An adapter's output is scaled by `lora_alpha / lora_rank`.
    lora_alpha: f64 = 16.0,
    /// The projections to adapt. PEFT's choice for the architecture when left out.
    lora_targets: Option<Vec<String>> = None,
    /// With LoRA, the tokens whose rows of the output head learn too. Left out, the stop tokens that the data has
    /// as targets.
    trainable_tokens: Option<Vec<u32>> = None,
});

table!(Hardware {
    name: String = "tapegrad".into(),
    multipliers: usize = 16,
    /// On AXI: the cores that share a step's examples. Each has `multipliers`, and an AXI master of its own.
    cores: usize = 1,
    /// Columns of the array, or on AXI the vector unit's lanes: a power of two. Chosen from `multipliers` when left out.
    lanes: Option<usize> = None,
    /// Logarithm units, a power of two that the lanes share. Chosen from the optimizer when left out.
    logarithms: Option<usize> = None,
    memory: Memory = Memory::Sram,
    /// The on-chip RAMs that can be read at once, from 1 to 3. Chosen from `single_port` when left out.
    rams: Option<usize> = None,
    /// Whether on-chip RAM can only read or write in a cycle, and not both.
    single_port: bool = false,
    /// The size of the chip's memory. When it is left out, on-chip RAM is sized to the model.
    memory_bytes: Option<usize> = None,
    /// The on-chip RAM of a chip on AXI. Chosen from `multipliers` when left out.
    scratchpad_bytes: Option<usize> = None,
    /// The width of the AXI bus. Chosen from `multipliers` when left out.
    bus_bits: Option<u32> = None,
    /// The longest program. If on-chip RAM is sized to the model, the program's memory is too.
    instructions: Option<usize> = None,
    /// The side of the square buffers of a chip with PSRAM: 4 or 8 elements.
    buffer_side: usize = 8,
    /// For a chip with PSRAM and 8-bit operands: one buffer, and a serial unit for rounding and storing results. It
    /// is smaller, and a little slower.
    compact: bool = false,
    /// The largest width, context, MLP width or vocabulary.
    max_dimension: usize = 511,
    /// The examples that can wait in the chip's memory. Chosen from the memory and the batch when left out.
    queue: Option<usize> = None,
    /// Whether the chip can compute GELU. When `gelu`, `adam` or `wide_ids` is left out, a chip that is sized to its
    /// model has that feature only if the model needs it.
    gelu: Option<bool> = None,
    /// Multipliers as wide as a word in the array's first row, which momentum and Adam need.
    adam: Option<bool> = None,
    /// Token ids as wide as a word, for a vocabulary whose ids do not fit an operand.
    wide_ids: Option<bool> = None,
    /// Recompute attention scores in the backward pass. It changes the program, not the Verilog.
    recompute: bool = false,
    clock_mhz: f64 = 50.0,
});

table!(Tapeout {
    process: ProcessName = ProcessName::default(),
    tiles: String = "8x2".into(),
    title: String = "tapegrad: a transformer trainer".into(),
    author: String = "tapegrad user".into(),
    /// The top module's name. When left out, it is `tt_um_` and `hardware.name`.
    top: Option<String> = None,
    shuttle: String = "ttsky26d".into(),
});

impl Memory {
    /// The limit of `hardware.memory_bytes`.
    pub fn most_bytes(self) -> usize {
        match self {
            Self::Sram => 1 << 30,
            Self::Psram => 8 << 20,
            Self::Axi => 2 << 30,
        }
    }
}

impl std::fmt::Display for Memory {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Config {
    /// The key that gives a tensor `size` rows or columns, for a message about that size.
    pub(crate) fn key_of_dimension(&self, size: usize) -> Option<&'static str> {
        let dimensions = [
            ("model.context", self.model.context),
            ("model.width", self.model.width),
            ("model.mlp_width", self.model.mlp_width),
            ("model.vocab", self.model.vocab.unwrap_or(0)),
            ("model.inputs", self.model.inputs.unwrap_or(0)),
            ("model.outputs", self.model.outputs.unwrap_or(0)),
            ("train.lora_rank", self.train.lora_rank),
        ];
        dimensions.into_iter().find(|&(_, dimension)| dimension == size).map(|(key, _)| key)
    }
}

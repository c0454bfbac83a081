//! Draws the settings of random chips, and of random models that suit them.

use crate::numerics::{mx::BLOCK_LENGTH, random::Random};

/// The kinds of fixed-point chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChipKind {
    OnChipRam,
    Psram,
    /// A PSRAM chip with the narrow numbers that let it multiply one factor as it arrives from the PSRAM. Few draws of
    /// `Psram` have those.
    StreamingPsram,
    Macros,
}

impl ChipKind {
    pub const ALL: [Self; 4] = [Self::OnChipRam, Self::Psram, Self::StreamingPsram, Self::Macros];
}

pub struct RandomChip {
    /// All the settings that the Verilog follows from.
    pub settings: String,
    has_gelu: bool,
    has_adam: bool,
    /// Whether the chip can hold more than 256 different tokens.
    has_large_ids: bool,
    /// How many times larger its models may be, so that they cross the edges of its tiles.
    scale: usize,
}

pub struct Dice(pub Random);

impl Dice {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.below(choices.len())]
    }

    fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    /// A number from 1 to `most`. It is 1 more often than any other, since that is a corner case of every loop.
    pub fn size(&mut self, most: usize) -> usize {
        let any = 1 + self.0.below(most);
        self.pick(&[1, any, any, any, any])
    }

    pub fn chip(&mut self, kind: ChipKind) -> RandomChip {
        let streams = kind == ChipKind::StreamingPsram;
        let has_gelu = self.flag();
        let has_adam = self.flag() && !streams;
        let has_wide_ids = self.flag() && !streams;
        let bits = self.pick(if streams { &[4, 6, 8][..] } else { &[4, 6, 8, 9, 12, 16, 20, 24] });
        let hardware = format!(
            "{} gelu={has_gelu} adam={has_adam} wide_ids={has_wide_ids} queue={}",
            self.array_and_memory(kind),
            self.pick(&[4, 32])
        );
        let process = if kind == ChipKind::Macros { "tapeout.process=ihp-sg13g2 " } else { "" };
        let settings =
            in_table("hardware", &hardware) + process + &in_table("numerics", &self.numerics(bits));
        RandomChip { settings, has_gelu, has_adam, has_large_ids: has_wide_ids || bits > 8, scale: 1 }
    }

    /// A chip on AXI in this format, whose `cores` each have so many `cells`.
    pub fn dense_chip(&mut self, format: &str, cells: usize, cores: usize) -> RandomChip {
        let lanes = self.pick(&[1, 2, 4, 8, 16]).min(1 << cells.trailing_zeros());
        let hardware = format!(
            "memory=axi cores={cores} multipliers={} lanes={lanes} scratchpad_bytes={} bus_bits={} queue={}",
            cells * BLOCK_LENGTH,
            self.pick(&[8192, 8192, 12_000, 32_768, 131_072]) * usize::div_ceil(lanes, 8),
            self.pick(&[32, 64, 128, 256]),
            self.pick(&[4, 32])
        );
        let settings = format!("numerics.format={format} ") + &in_table("hardware", &hardware);
        RandomChip { settings, has_gelu: true, has_adam: true, has_large_ids: true, scale: 4 }
    }

    fn array_and_memory(&mut self, kind: ChipKind) -> String {
        match kind {
            ChipKind::StreamingPsram => {
                let array = self.pick(&[
                    "compact=true multipliers=1 buffer_side=4",
                    "multipliers=2 buffer_side=4",
                    "multipliers=2",
                    "multipliers=8",
                ]);
                format!("memory=psram {array} clock_mhz={}", self.pick(&[50, 50, 10]))
            }
            ChipKind::Psram => format!(
                "memory=psram multipliers={} buffer_side={} clock_mhz={}",
                self.pick(&[1, 2, 4]),
                self.pick(&[4, 8]),
                self.pick(&[50, 50, 10])
            ),
            ChipKind::OnChipRam | ChipKind::Macros => {
                let rows = self.pick(&[1, 2, 2, 2, 3, 4, 5]);
                let lanes = self.pick(&[1, 2, 4, 4, 8]);
                format!(
                    "multipliers={} lanes={lanes} logarithms={} memory_bytes={} instructions=1500 rams={} single_port={}",
                    rows * lanes,
                    self.pick(&[1, 2, 8]).min(lanes),
                    self.pick(if kind == ChipKind::Macros { &[40_000, 80_000] } else { &[40_000, 200_000] }),
                    self.pick(&[1, 2, 3, 3, 3]),
                    self.pick(&[false, false, true])
                )
            }
        }
    }

    /// Formats for multipliers with inputs of `bits` bits, and the rounding modes.
    fn numerics(&mut self, bits: i32) -> String {
        // Every format keeps at least two fraction bits.
        let format = |integer: i32, bits: i32| {
            let integer = integer.min(bits - 2);
            format!("Q{integer}.{}", bits - integer)
        };
        let weight_integer = self.pick(&[2, 3]).min(bits - 2);
        let roundings = ["nearest", "stochastic"];
        format!(
            "weights={} master_weights={} activations={} gradients={} update_rounding={} gradient_rounding={} \
             narrow_multipliers={}",
            format(weight_integer, bits),
            format(weight_integer, bits + self.pick(&[0, 3, 8])),
            format(self.pick(&[3, 5, 6]), bits),
            format(self.pick(&[2, 4]), bits),
            self.pick(&roundings),
            self.pick(&roundings),
            self.flag()
        )
    }

    /// The settings that change the chip's program and not its Verilog. They ask for no unit that `chip` lacks.
    pub fn model(&mut self, chip: &RandomChip) -> String {
        let heads = self.size(3);
        let positions = self.pick(&["learned", "rotary"]);
        let head_width =
            self.size(6 * chip.scale).next_multiple_of(if positions == "rotary" { 2 } else { 1 });
        let large_vocabulary = if chip.has_large_ids { 260 } else { 235 };
        let mut model = format!(
            "kind={} context={} width={} heads={heads} layers={} mlp_width={} vocab={} activation={} norm={} \
             positions={positions} kv_heads={}",
            self.pick(&["decoder", "decoder", "encoder"]),
            1 + self.size(10 * chip.scale),
            heads * head_width,
            self.size(2),
            self.size(18 * chip.scale),
            self.pick(&[6, 6, 6, 6, 235, large_vocabulary]) + self.size(9),
            self.pick(if chip.has_gelu { &["relu", "gelu", "swiglu"][..] } else { &["relu", "swiglu"] }),
            self.pick(&["rmsnorm", "layernorm"]),
            self.pick(&["auto", "1"])
        );
        for key in ["norm_affine", "embedding_norm", "final_norm", "bias", "tie_embeddings"] {
            model += &format!(" {key}={}", self.flag());
        }
        let optimizer = if chip.has_adam { self.pick(&["sgd", "momentum", "adam"]) } else { "sgd" };
        let lora_rank = self.pick(&[0, 0, 0, 3]);
        let lora_targets = self.pick(&["auto", "all-linear"]);
        // The default adapters are on neither the keys nor the MLP, so training only those two would leave nothing to
        // learn.
        let may_choose_weights = lora_rank == 0 || lora_targets == "all-linear";
        let train = format!(
            "batch={} optimizer={optimizer} reduction={} clip={} weight_decay={} learning_rate={} init_deviation={} \
             seed={} lora_rank={lora_rank} lora_targets={lora_targets} trainable={}",
            self.pick(&[1, 1, 2, 3]),
            self.pick(&["sum", "mean"]),
            if optimizer == "sgd" { "auto" } else { self.pick(&["auto", "auto", "0.1", "5"]) },
            self.pick(&[0.0, 0.0, 0.1]),
            self.pick(&[0.003, 0.05, 1.0]),
            self.pick(&[0.08, 0.4, 2.0]),
            self.size(1000),
            if may_choose_weights { self.pick(&["*", "*", "*", "*.key.*,*.down.*"]) } else { "*" }
        );
        let rest =
            format!("data.format={} hardware.recompute={}", self.pick(&["lines", "stream"]), self.flag());
        in_table("model", &model) + &in_table("train", &train) + &rest
    }
}

/// Puts the name of `table` before each of the settings.
fn in_table(table: &str, settings: &str) -> String {
    settings.split_whitespace().map(|setting| format!("{table}.{setting} ")).collect()
}

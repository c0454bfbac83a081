//! Random chips with random models, in lock-step.

use super::lock_step::{generates, try_job};
use crate::{
    error::Failure,
    machine::compile,
    numerics::random::Random,
    sim::{Dram, Options},
    train::{Job, diff},
};

/// On-chip RAM, PSRAM, AXI, PSRAM that streams, and RAM macros.
const KINDS: u64 = 5;
const MODELS_ON_A_CHIP: usize = 5;
/// `make soak` asks for cases by the thousand, as suits a parser. A chip is worth this many.
const CASES_FOR_A_CHIP: u64 = 1666;

struct Dice(Random);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.below(choices.len())]
    }

    fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    fn size(&mut self, most: usize) -> usize {
        let any = 1 + self.0.below(most);
        self.pick(&[1, any, any, any, any])
    }

    /// What the Verilog follows from.
    fn chip(&mut self, kind: u64) -> String {
        // Few PSRAM chips have the narrow numbers with which they stream.
        let streams = kind == 3;
        let memory = if streams {
            let size = [
                "compact=true multipliers=1 buffer_side=4",
                "multipliers=2 buffer_side=4",
                "multipliers=2",
                "multipliers=8",
            ];
            format!("memory=psram {} clock_mhz={}", self.pick(&size), self.pick(&[50, 50, 10]))
        } else if kind == 2 {
            let (rows, lanes) = self.pick(&[(1, 4), (2, 4), (3, 4), (4, 4), (2, 8)]);
            format!(
                "memory=axi multipliers={} lanes={lanes} scratchpad_bytes={} bus_bits={}",
                rows * lanes,
                self.pick(&[100, 130, 400, 3000]) * lanes * lanes,
                self.pick(&[32, 32, 64])
            )
        } else if kind == 1 {
            let (multipliers, side, clock) =
                (self.pick(&[1, 2, 4]), self.pick(&[4, 8]), self.pick(&[50, 50, 10]));
            format!("memory=psram multipliers={multipliers} buffer_side={side} clock_mhz={clock}")
        } else {
            let (rows, lanes) = (self.pick(&[1, 2, 2, 2, 3, 4, 5]), self.pick(&[1, 2, 4, 4, 8]));
            let sizes = if kind == 4 { [12_000, 20_000] } else { [40_000, 200_000] };
            format!(
                "multipliers={} lanes={lanes} logarithms={} memory_bytes={} instructions=1500 rams={} single_port={}",
                rows * lanes,
                self.pick(&[1, 2, 8]).min(lanes),
                self.pick(&sizes),
                self.pick(&[1, 2, 3, 3, 3]),
                self.pick(&[false, false, true])
            )
        };
        let hardware = format!(
            "{memory} gelu={} adam={} wide_ids={} queue={}",
            self.flag(),
            self.flag() && !streams,
            self.flag() && !streams,
            self.pick(&[4, 32])
        );
        let bits = self.pick(&[4, 6, 8, 9, 12, 16, 20, 24][..if streams { 3 } else { 8 }]);
        let format = |integer: i32, bits: i32| {
            format!("Q{0}.{1}", integer.min(bits - 2), bits - integer.min(bits - 2))
        };
        let (weight_integer, roundings) = (self.pick(&[2, 3]), ["nearest", "stochastic"]);
        let numerics = format!(
            "weights={} master_weights={} activations={} gradients={} update_rounding={} gradient_rounding={}",
            format(weight_integer, bits),
            format(weight_integer.min(bits - 2), bits + self.pick(&[0, 3, 8])),
            format(self.pick(&[3, 5, 6]), bits),
            format(self.pick(&[2, 4]), bits),
            self.pick(&roundings),
            self.pick(&roundings)
        );
        in_table("hardware", &hardware)
            + if kind == 4 { "tapeout.process=ihp-sg13g2 " } else { "" }
            + &in_table("numerics", &format!("{numerics} narrow_multipliers={}", self.flag()))
    }

    /// What only the program follows from.
    fn model(&mut self) -> String {
        let heads = self.size(3);
        let mut model = format!(
            "kind={} context={} width={} heads={heads} layers={} mlp_width={} vocab={} activation={} norm={}",
            self.pick(&["decoder", "decoder", "encoder"]),
            self.size(11),
            heads * self.size(6),
            self.size(2),
            self.size(18),
            self.pick(&[5, 5, 5, 5, 235, 260]) + self.size(9),
            self.pick(&["relu", "gelu", "swiglu"]),
            self.pick(&["rmsnorm", "layernorm"])
        );
        model += &format!(
            " positions={} kv_heads={}",
            self.pick(&["learned", "rotary"]),
            self.pick(&["auto", "1"])
        );
        for key in ["norm_affine", "embedding_norm", "final_norm", "bias", "tie_embeddings"] {
            model += &format!(" {key}={}", self.flag());
        }
        let train = format!(
            "batch={} optimizer={} reduction={} clip={} weight_decay={} learning_rate={} init_deviation={} seed={}",
            self.pick(&[1, 1, 2, 3]),
            self.pick(&["sgd", "momentum", "adam"]),
            self.pick(&["sum", "mean"]),
            self.pick(&["auto", "auto", "0.1", "5"]),
            self.pick(&[0.0, 0.0, 0.1]),
            self.pick(&[0.003, 0.05, 1.0]),
            self.pick(&[0.08, 0.4, 2.0]),
            self.size(1000)
        );
        let learning = format!(
            "lora_rank={} lora_targets={} trainable={}",
            self.pick(&[0, 0, 0, 3]),
            self.pick(&["auto", "all-linear"]),
            self.pick(&["*", "*", "*", "*.key.*,*.down.*"])
        );
        let rest =
            format!("data.format={} hardware.recompute={}", self.pick(&["lines", "stream"]), self.flag());
        in_table("model", &model) + &in_table("train", &train) + &in_table("train", &learning) + &rest
    }
}

fn in_table(table: &str, settings: &str) -> String {
    settings.split_whitespace().map(|setting| format!("{table}.{setting} ")).collect()
}

/// `None` if the config is refused.
fn accepted(chip: &str, model: &str) -> Option<Job> {
    match try_job("microgpt", &[chip, model])
        .and_then(|job| compile(&job.config, &job.graph, None).map(|_| job))
    {
        Err(error) if matches!(error.downcast_ref(), Some(Failure::Input(_))) => None,
        job => Some(job.unwrap()),
    }
}

#[test]
fn random_chips_train_random_models_bit_exact() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let chips = setting("SOAK_CASES").map_or(0, |cases| cases / CASES_FOR_A_CHIP).max(KINDS);
    let mut dice = Dice(Random::keyed(&[setting("SOAK_SEED").unwrap_or(0)]));
    let mut failures = Vec::new();
    for number in 0..chips {
        let draw = || {
            let chip = dice.chip(number % KINDS);
            let models = (0..20 * MODELS_ON_A_CHIP).map(|_| dice.model());
            let jobs = models.filter_map(|model| Some((accepted(&chip, &model)?, format!("{chip}{model}"))));
            jobs.take(MODELS_ON_A_CHIP).collect::<Vec<_>>()
        };
        let jobs =
            std::iter::repeat_with(draw).take(100).find(|jobs| jobs.len() == MODELS_ON_A_CHIP).unwrap();
        for (job, settings) in jobs {
            let dram = Dram { latency: dice.size(80) as u64, stalls: dice.pick(&[0, 10, 60]), error: None };
            let options = Options { return_delay_ns: dice.0.below(31) as f64, dram, ..Options::default() };
            let trains = diff(&job, 2, options.clone(), None).and_then(|diff| diff.check());
            if let Err(error) = trains.and_then(|()| generates(&job, &options)) {
                eprintln!("chip {number}: {settings}\n{error:#}");
                failures.push(number);
            }
        }
        let exact = MODELS_ON_A_CHIP - failures.iter().filter(|&&failed| failed == number).count();
        println!("chip {number}: {exact} of {MODELS_ON_A_CHIP} models bit-exact");
    }
    assert!(failures.is_empty(), "of {chips} chips, these failed: {failures:?}");
}

//! The compiler against the plain engine, through the interpreter.

use super::cores;
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, initial_tensors, mx::Plain},
    graph::{Graph, TensorId},
    host::Slot,
    isa::{
        HostBytes,
        dense::{Command, DenseCore, RunMode},
    },
    machine::dense::{DenseProgram, check, compile, interpreter::Interpreter},
    numerics::random::Random,
};

const CASES: u64 = 12;
/// One case here takes as long as so many of `make soak`'s others.
const SOAK_CASES_EACH: u64 = 100;

struct Interpreted {
    program: DenseProgram,
    commands: Vec<Command>,
    cores: Vec<Interpreter>,
    memory: Vec<u8>,
}

impl Interpreted {
    fn new(config: &Config, graph: &Graph, core: &DenseCore, cores: usize) -> Self {
        let program = compile(graph, core, cores, config.train.batch).unwrap();
        check(&program).unwrap();
        let loaded = program.load_blocks(0, &initial_tensors(config)).unwrap();
        // Bytes of all ones are NaN, so a read of what nothing wrote shows.
        let memory = vec![u8::MAX; program.memory_bytes()];
        let cores = (0..cores).map(|_| Interpreter::new(*core, Vec::new())).collect();
        let commands = program.entries.iter().map(|entry| entry.command).collect();
        let mut chip = Self { commands, program, cores, memory };
        chip.write(loaded);
        chip
    }

    fn write(&mut self, blocks: Vec<HostBytes>) {
        for HostBytes { address, bytes } in blocks {
            self.memory[address..][..bytes.len()].copy_from_slice(&bytes);
        }
    }

    /// Fills the queue from the current slot on.
    fn fill(&mut self, slots: &[Slot]) {
        self.write(self.program.queue_blocks(self.cores[0].slot, slots));
    }

    fn step(&mut self, config: &Config, step: u64, examples: &[Example]) {
        self.fill(&Slot::of_steps(&config.train, step, &[examples.into()]));
        cores::run(&mut self.cores, &mut self.memory, &self.commands, RunMode::Train);
    }

    fn logits(&mut self, config: &Config, example: &Example, mode: RunMode) -> Vec<f64> {
        let length = example.length();
        self.fill(&[Slot::for_forward_pass(&config.train, example)]);
        cores::run(&mut self.cores, &mut self.memory, &self.commands, mode);
        let graph = &self.program.graph;
        let count = graph.logit_rows(length).len() * graph[graph.logits].columns.end;
        self.read(graph.logits)[..count].into()
    }

    fn read(&self, id: TensorId) -> Vec<f64> {
        let matrix = self.program.homes[id.0].unwrap().matrix;
        matrix.decode(&self.memory[matrix.address..]).into_iter().map(f64::from).collect()
    }
}

fn random_config(random: &mut Random) -> Config {
    let heads = random.pick(&[1, 2, 4]);
    let mut settings = vec![
        format!("numerics.format={}", random.pick(&["mxint8", "mxint8", "mxfp8", "mxfp4"])),
        format!("model.vocab={}", random.pick(&[3, 27, 70, 150])),
        format!("model.context={}", random.pick(&[2, 9, 33, 70])),
        format!("model.heads={heads}"),
        format!("model.width={}", heads * random.pick(&[4, 8, 22, 36])),
        format!("model.mlp_width={}", random.pick(&[5, 32, 140])),
        format!("train.batch={}", random.pick(&[1, 1, 3])),
        "train.learning_rate=0.01".into(),
    ];
    let options: [&[&str]; 9] = [
        &["", "", "model.kind=encoder"],
        &["", "model.activation=gelu", "model.activation=swiglu"],
        &["", "model.norm=layernorm model.norm_affine=true model.bias=true model.final_norm=true"],
        &["", "model.positions=rotary", "model.positions=rotary model.kv_heads=1"],
        &["", "model.tie_embeddings=true"],
        &["train.optimizer=sgd", "train.optimizer=momentum train.clip=0.5", "train.optimizer=adam"],
        &["", "train.reduction=mean", "train.weight_decay=0.1"],
        &["", "train.lora_rank=4"],
        &["", "", "model.layers=2"],
    ];
    settings.extend(options.map(|choices| random.pick(choices).to_owned()));
    Config::default()
        .with(&Vec::from_iter(settings.iter().flat_map(|words| words.split_whitespace())))
        .unwrap()
}

fn random_core(random: &mut Random, graph: &Graph) -> DenseCore {
    let (cells, lanes) = random.pick(&[(1, 1), (2, 1), (3, 1), (4, 2), (8, 4), (8, 8), (32, 8), (128, 16)]);
    let bytes =
        random.pick(&[1, 1, 2, 5, 32]) * DenseCore::FEWEST_SCRATCHPAD_BYTES * usize::div_ceil(lanes, 8);
    let element = graph.arithmetic.element().unwrap();
    DenseCore {
        element,
        cells,
        lanes,
        lines: bytes / (8 * lanes),
        bus_bits: random.pick(&[32, 64, 128, 256]),
    }
}

fn random_example(random: &mut Random, graph: &Graph, length: usize) -> Example {
    let mut token = || random.below(graph.id_count) as u32;
    let tokens = (0..length).map(|_| token()).collect();
    Example {
        tokens,
        targets: (0..length).map(|position| (position % 4 != 1).then(&mut token)).collect(),
        ..Example::default()
    }
}

#[test]
fn random_programs_train_and_generate_as_the_plain_engine_does() {
    let cases =
        std::env::var("SOAK_CASES").map_or(CASES, |cases| cases.parse::<u64>().unwrap() / SOAK_CASES_EACH);
    for seed in 0..cases {
        let mut random = Random::keyed(&[seed]);
        let config = random_config(&mut random);
        let graph = Graph::new(&config).unwrap();
        let core = random_core(&mut random, &graph);
        let cores =
            if config.train.batch > 1 { random.pick(&[1, 2, 2, 3, 4]) } else { random.pick(&[1, 1, 2]) };
        eprintln!("seed {seed}: {cores} of {core:?}");
        let mut chip = Interpreted::new(&config, &graph, &core, cores);
        let mut plain = Plain::new(&graph, &config.train);
        plain.load(&initial_tensors(&config)).unwrap();

        let context = config.model.context;
        for (step, length) in (0..).zip([1 + random.below(context), context]) {
            let examples = Vec::from_iter(
                (0..config.train.batch)
                    .map(|index| random_example(&mut random, &graph, length.div_ceil(index + 1))),
            );
            plain.step(step, &examples).unwrap();
            chip.step(&config, step, &examples);
        }
        let weights = plain.read().unwrap();
        for id in graph.persistent() {
            assert!(chip.read(id) == weights[&graph[id].name].to_vec(), "seed {seed}: {}", graph[id].name);
        }

        assert_eq!(chip.program.keeps_keys(), graph.is_causal, "seed {seed}");
        let whole = random_example(&mut random, &graph, context);
        for (length, mode) in [(context - 1, RunMode::Forward), (context, RunMode::Newest)] {
            let example = Example {
                tokens: whole.tokens[..length].into(),
                targets: vec![None; length],
                ..Example::default()
            };
            assert!(
                chip.logits(&config, &example, mode) == plain.logits(&example.tokens).unwrap(),
                "seed {seed}: {mode:?}"
            );
        }
    }
}

//! Chips with a dense core, against a simulation of the DRAM on their bus.
//!
//! The *scratchpad* is such a chip's own RAM, and a *tile* is a piece of a tensor that is there whole or not at all.

use super::lock_step::{TINY, bit_exact, generates, job};
use crate::{
    data::Example,
    host::{dram, units_of},
    isa::dense::{INSTRUCTION_BYTES, Operation},
    machine::{Program, compile},
    numerics::random::Random,
    sim::{Commands, Dram, Mismatch, Options, Session, Simulator, plain_engine},
    train::{Job, diff},
};

/// The chip of all these tests, so that they share one build. Its scratchpad holds only four tiles.
pub const SMALL: &str =
    "numerics.format=mxint8 hardware.memory=axi hardware.multipliers=32 hardware.scratchpad_bytes=8192";

fn with(dram: Dram) -> Options {
    Options { dram, ..Options::default() }
}

fn tiny() -> (Job, Program) {
    let job = job("microgpt", &[SMALL, TINY]);
    let program = compile(&job.config, &job.graph, None).unwrap();
    (job, program)
}

#[test]
fn tiles_of_every_kind_are_bit_exact_whatever_the_memorys_timing() {
    let deep = "model.context=3 model.width=4 model.heads=1 model.mlp_width=70 hardware.queue=2";
    let adapted =
        "model.context=4 model.width=8 model.heads=2 model.mlp_width=4 model.vocab=40 train.lora_rank=2";
    let long =
        "data.format=stream model.context=34 model.width=4 model.heads=1 model.mlp_width=4 train.batch=2";
    for (model, latency, stalls) in [(deep, 1, 0), (adapted, 100, 0), (long, 7, 50)] {
        let job = job("microgpt", &[SMALL, model]);
        let options = with(Dram { latency, stalls, ..Dram::default() });
        bit_exact(&job, 3, options.clone());
        if model != long {
            generates(&job, &options).expect(model);
        }
    }
}

/// The tests of several cores share one build.
const THREE_CORES: &str = "hardware.cores=3 model.context=3 model.width=4 model.heads=1 model.mlp_width=70";

#[test]
fn three_cores_are_bit_exact_on_batches_that_they_do_not_divide() {
    let tied =
        "model.tie_embeddings=true train.batch=4 train.optimizer=adam train.clip=0.5 train.reduction=mean";
    let plain_sgd = "train.batch=7 train.optimizer=sgd train.weight_decay=0.1";
    let idle_core = "train.batch=2 train.optimizer=momentum";
    for (model, latency, stalls, is_shared) in
        [(tied, 1, 0, false), (plain_sgd, 7, 50, false), (idle_core, 40, 0, true)]
    {
        let job = job("microgpt", &[SMALL, THREE_CORES, model]);
        let options = with(Dram { latency, stalls, is_shared, error: None });
        bit_exact(&job, 2, options.clone());
        generates(&job, &options).expect(model);
    }
}

#[test]
fn the_host_reads_the_saturations_of_all_cores_together() {
    let exploding = "train.batch=3 train.init_deviation=16 train.learning_rate=16";
    let diff = bit_exact(&job("microgpt", &[SMALL, THREE_CORES, exploding]), 2, Options::default());
    assert!(diff.saturations > 0);
}

#[test]
fn a_fault_in_one_core_stops_them_all() {
    let job = job("microgpt", &[SMALL, THREE_CORES, "train.batch=3"]);
    let Program::Dense(_, program) = compile(&job.config, &job.graph, None).unwrap() else { unreachable!() };
    let mut last_share = program.entries.iter().filter(|entry| entry.core == Some(2));
    let of_last_core = last_share.find_map(|entry| match entry.command.operation {
        Operation::Store(store) => Some(store.address),
        _ => None,
    });
    let of_last_core = of_last_core.unwrap();
    let options = with(Dram { error: Some(of_last_core), ..Dram::default() });
    let error = diff(&job, 1, options, None).and_then(|diff| diff.check()).unwrap_err();
    let expected = format!("its memory gave an error at {:#x}", dram::BASE as usize + of_last_core);
    assert!(format!("{error:#}").contains(&expected), "{error:#}");
}

#[test]
fn no_unknown_bit_reaches_a_result() {
    let smallest = "model.context=2 model.width=2 model.heads=1 model.mlp_width=2";
    let options =
        Options { simulator: Simulator::Icarus, ..with(Dram { latency: 5, stalls: 20, ..Dram::default() }) };
    bit_exact(&job("microgpt", &[SMALL, smallest]), 1, options);
}

#[test]
fn an_error_response_halts_the_chip_with_its_address() {
    let (job, program) = tiny();
    let table = job.graph.persistent().next().unwrap();
    let weights = program.blank_row_blocks(&job.graph, table, 0..1, 0)[0].address;
    for address in [0, weights] {
        let options = with(Dram { error: Some(address), ..Dram::default() });
        let error = diff(&job, 1, options, None).and_then(|diff| diff.check()).unwrap_err();
        let expected = format!("its memory gave an error at {:#x}", dram::BASE as usize + address);
        assert!(format!("{error:#}").contains(&expected), "{error:#}");
    }
}

#[test]
fn the_first_node_that_differs_is_named() {
    for name in ["layers.0.attention.key", "layers.0.mlp.down"] {
        let (Job { config, graph, tensors, dataset, .. }, mut program) = tiny();
        let Program::Dense(_, dense) = &mut program else { unreachable!() };
        for entry in &mut dense.entries {
            let is_of_node = entry.source.is_some_and(|source| source.node(&graph).name == name);
            if let (true, Operation::Vector(vector)) = (is_of_node, &mut entry.command.operation) {
                vector.negates ^= true;
            }
        }
        let mut session = Session::new(&config, &graph, program, &Options::default()).unwrap();
        let mut golden = plain_engine(&graph, &config.train);
        session.load(&tensors).unwrap();
        golden.load(&tensors).unwrap();
        let error = session.lock_step(&mut *golden, 0, &dataset.batches(&config.train, 0..1)).unwrap_err();
        assert_eq!(error.downcast::<Mismatch>().unwrap().place.op.as_deref(), Some(name));
    }
}

#[test]
fn the_profile_accounts_for_every_cycle_and_every_useful_product() {
    let (job, _) = tiny();
    let diff = bit_exact(&job, 1, Options::default());
    let mut batch = [Example::default()];
    job.dataset.fill_batch(0, 0, &mut batch);
    let total = |count: fn(&crate::sim::ProfileRow) -> u64| diff.profile.iter().map(count).sum::<u64>();
    assert_eq!(total(|row| row.cycles), diff.cycles);
    assert!(total(|row| row.multiply_adds) >= job.graph.useful_multiply_adds(batch[0].length()));
    assert!(total(|row| row.vector_working) > 0 && total(|row| row.waiting_for_memory) > 0);
    // The cells' cycles count for matrix products, and for nothing else.
    assert!(diff.profile.iter().all(|row| row.multiply_adds > 0 || row.working == 0), "{:#?}", diff.profile);
}

/// A bit of an instruction that training never reaches does no harm.
#[test]
fn random_flipped_bits_of_the_program_give_a_fault_or_the_right_weights() {
    /// `make soak` sets `SOAK_CASES` to a number that suits a parser. One flipped bit counts as this many cases.
    const CASES_FOR_A_BIT: usize = 100;
    let setting =
        |name, default: usize| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (Job { config, graph, tensors, dataset, .. }, program) = tiny();
    let batches = dataset.batches(&config.train, 0..1);
    let mut golden = plain_engine(&graph, &config.train);
    golden.load(&tensors).unwrap();
    golden.steps(0, &batches).unwrap();
    let trained = golden.read().unwrap();
    let code = program.load_blocks(&graph, &tensors).unwrap().swap_remove(0).bytes;
    assert_eq!(code.len(), program.instructions() * INSTRUCTION_BYTES);

    let mut session = Session::new(&config, &graph, program, &Options::default()).unwrap();
    let mut random = Random::keyed(&[setting("SOAK_SEED", 0) as u64]);
    let flips = setting("SOAK_CASES", 2000).div_ceil(CASES_FOR_A_BIT);
    let mut faults = 0;
    for _ in 0..flips {
        let byte = random.below(code.len());
        session.load(&tensors).unwrap();
        session.exchange(Commands::default().load(byte, &[code[byte] ^ 1 << random.below(8)])).unwrap();
        if let Err(error) = session.steps(0, &batches) {
            assert_eq!(error.to_string(), "the chip halted with a fault");
            faults += 1;
            continue;
        }
        for id in graph.persistent() {
            let expected = trained[&graph[id].name].iter().map(|value| Some(units_of(&graph[id], value)));
            assert_eq!(session.units(id).unwrap(), Vec::from_iter(expected), "byte {byte}");
        }
    }
    println!("{faults} of {flips} flipped bits gave a fault, and the others the right weights");
    assert!(faults > 0);
}

//! Chips with a dense core: what a config asks for, and the faults that the checker of their programs must catch.

use crate::{
    config::Config,
    graph::Graph,
    isa::dense::{DenseCore, Operation, Unit, Waits},
    machine::{
        Chip, Program, compile,
        dense::{DenseEntry, DenseProgram, Part, check},
    },
};

/// The scratchpad is so small that tiles are spilled, and lines are used again and again.
const CRAMPED: &str = "hardware.multipliers=32 hardware.scratchpad_bytes=8192 model.context=40 model.width=36 \
    model.heads=1 model.mlp_width=70 train.lora_rank=0";

fn compiled(settings: &str) -> anyhow::Result<Program> {
    let settings = Vec::from_iter(["model.vocab=27"].into_iter().chain(settings.split_whitespace()));
    let config = Config::load("lora", &settings)?;
    compile(&config, &Graph::new(&config)?, None)
}

fn cramped() -> DenseProgram {
    let Program::Dense(_, program) = compiled(CRAMPED).unwrap() else { unreachable!() };
    *program
}

/// The checker's message after `edit`.
fn fault(program: &DenseProgram, edit: impl FnOnce(&mut Vec<DenseEntry>)) -> String {
    let mut edited = program.clone();
    edit(&mut edited.entries);
    check(&edited).expect_err("the checker finds no fault").to_string()
}

/// The index of the last instruction of `unit` that a training example runs.
fn last_of(program: &DenseProgram, unit: Unit) -> usize {
    let is_it =
        |entry: &DenseEntry| entry.part == Part::Example && entry.command.operation.unit() == Some(unit);
    program.entries.iter().rposition(is_it).unwrap()
}

#[test]
fn the_sizes_that_a_config_leaves_out_follow_the_multipliers() {
    for (multipliers, lanes, kibibytes, bus_bits) in [
        (32, 1, 32, 32),
        (96, 1, 64, 32),
        (256, 4, 256, 64),
        (1024, 16, 1024, 256),
        (4064, 1, 512, 256),
        (4096, 16, 4096, 256),
    ] {
        let settings = format!(
            "hardware.multipliers={multipliers} hardware.scratchpad_bytes=auto hardware.bus_bits=auto"
        );
        let Chip::Dense(chip) = compiled(&settings).unwrap().chip() else { unreachable!() };
        let core = chip.core();
        assert_eq!((core.lanes, core.scratchpad_bytes() >> 10, core.bus_bits), (lanes, kibibytes, bus_bits));
    }
}

#[test]
fn the_chip_does_not_depend_on_the_model() {
    let other = "model.layers=2 model.activation=swiglu train.optimizer=sgd train.batch=64 train.lora_rank=0";
    assert_eq!(compiled("").unwrap().chip(), compiled(other).unwrap().chip());
}

#[test]
fn a_chip_that_cannot_be_built_is_told_what_to_change() {
    for (settings, advice) in [
        ("hardware.multipliers=48", "set hardware.multipliers = 64"),
        ("hardware.lanes=16", "at most hardware.lanes = 8"),
        ("hardware.scratchpad_bytes=8191", "from 8192 to 2097152"),
        ("hardware.multipliers=512 hardware.lanes=16 hardware.scratchpad_bytes=8192", "at least 16384"),
        ("hardware.cores=17", "from 1 to 16"),
        ("hardware.bus_bits=48", "try 64"),
        ("hardware.queue=2 train.batch=3", "set hardware.queue = 4"),
        ("hardware.memory_bytes=4096", "raise it"),
        ("hardware.single_port=true", "leave them out"),
        ("numerics.bits=16", "--set numerics.format=mxint8"),
        ("hardware.memory=sram", "needs hardware.memory = \"axi\""),
    ] {
        let message = compiled(settings).unwrap_err().to_string();
        assert!(message.contains(advice), "{settings}: {message}");
    }
}

#[test]
fn a_wait_that_is_one_instruction_short_is_caught() {
    let program = cramped();
    let pairs = [
        (Unit::Matrix, Unit::Load),
        (Unit::Matrix, Unit::Vector),
        (Unit::Vector, Unit::Matrix),
        (Unit::Vector, Unit::Vector),
        (Unit::Store, Unit::Vector),
        (Unit::Load, Unit::Store),
    ];
    for (waiter, awaited) in pairs {
        let message = fault(&program, |entries| {
            for entry in entries.iter_mut().filter(|entry| entry.command.operation.unit() == Some(waiter)) {
                let wait = &mut entry.command.waits.0[awaited as usize];
                *wait = Waits::MOST.min(*wait + 1);
            }
        });
        assert!(message.contains(&format!("the {awaited:?} unit")), "{waiter:?}: {message}");
    }
}

#[test]
fn an_access_outside_the_scratchpad_the_accumulators_or_the_data_is_caught() {
    let program = cramped();
    let edited = |unit: Unit, edit: &dyn Fn(&mut Operation)| {
        fault(&program, |entries| edit(&mut entries[last_of(&program, unit)].command.operation))
    };
    for address in [0, program.memory_bytes()] {
        let message = edited(Unit::Store, &|operation| {
            let Operation::Store(store) = operation else { unreachable!() };
            store.address = address;
        });
        assert!(message.contains("outside the data"), "{message}");
    }
    let message = edited(Unit::Load, &|operation| {
        let Operation::Load(load) = operation else { unreachable!() };
        load.window.line = program.core.lines;
    });
    assert!(message.contains("which the core does not have"), "{message}");
    let message = edited(Unit::Matrix, &|operation| {
        let Operation::Multiply(multiply) = operation else { unreachable!() };
        multiply.columns.count = DenseCore::ACCUMULATORS + 1;
    });
    assert!(message.contains("more results than accumulators"), "{message}");
}

#[test]
fn a_factor_that_lies_elsewhere_is_caught() {
    let program = cramped();
    let message = fault(&program, |entries| {
        entries[last_of(&program, Unit::Matrix)].reads.swap(0, 1);
    });
    assert!(message.contains("another tile"), "{message}");
}

#[test]
fn a_load_of_a_tile_that_was_changed_and_not_stored_is_caught() {
    let program = cramped();
    let is = |entry: &DenseEntry, unit| entry.command.operation.unit() == Some(unit);
    let is_loaded_again = |&index: &usize| {
        let store = &program.entries[index];
        let mut later = program.entries[index..].iter().take_while(|entry| entry.part == store.part);
        is(store, Unit::Store) && later.any(|entry| is(entry, Unit::Load) && entry.writes == store.reads[0])
    };
    let store = (0..program.entries.len()).find(is_loaded_again).unwrap();
    let message = fault(&program, |entries| {
        entries.remove(store);
        // No wait may then be short, so that only the missing store is wrong.
        entries.iter_mut().for_each(|entry| entry.command.waits = Waits([0; Unit::ALL.len()]));
    });
    assert!(message.contains("never stored") || message.contains("tile in Bytes"), "{message}");
}

#[test]
fn cores_that_could_race_for_memory_are_caught() {
    let settings = format!("{CRAMPED} hardware.cores=2 train.batch=2 train.optimizer=adam train.clip=1");
    let Program::Dense(_, program) = compiled(&settings).unwrap() else { unreachable!() };
    let message = fault(&program, |entries| {
        let last_barrier = entries.iter().rposition(|entry| entry.command.operation.is_barrier()).unwrap();
        entries.remove(last_barrier);
    });
    assert!(message.contains("no barrier between them"), "{message}");
    let message =
        fault(&program, |entries| entries.retain(|entry| entry.command.operation.awaited_stores().is_none()));
    assert!(message.contains("before the previous core has stored it"), "{message}");
}

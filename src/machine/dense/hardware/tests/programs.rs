//! Random programs give the same memory on the Verilog as on the interpreter.

use super::{
    super::super::interpreter::Interpreter,
    bench::{CoreBench, HostStep},
    random_program::{RandomProgram, lines_for},
};
use crate::{
    isa::{
        dense::{DenseCore, Operation, RunMode},
        host::{WordRegister, status},
    },
    numerics::mx::Element::{self, Fp4, Fp8, Int8},
};

/// A core that has room for random programs whose longest loop is `size`.
pub fn core_for(element: Element, cells: usize, lanes: usize, bus_bits: u32, size: usize) -> DenseCore {
    DenseCore { element, cells, lanes, lines: lines_for(lanes, size), bus_bits }
}

pub fn assert_agrees(bench: &CoreBench, core: DenseCore, seed: u64, operations: usize, size: usize) {
    let program = RandomProgram::new(core, seed, operations, size);
    let (mode, steps) =
        [(RunMode::Forward, 1), (RunMode::Train, 1), (RunMode::Forward, 1), (RunMode::Newest, 2)]
            [seed as usize % 4];
    let mut interpreter = Interpreter::new(core, program.memory.clone());
    interpreter.run(&program.commands, mode, steps.into());

    let mut script = HostStep::start(program.memory.len(), mode, steps);
    script.extend([
        HostStep::Await,
        HostStep::Read(WordRegister::Control),
        HostStep::Read(WordRegister::Saturations),
    ]);
    let latency = [1, 40, 7][seed as usize % 3];
    let stalls = [0, 30, 0, 10, 70][seed as usize % 5];
    let result = bench.run(
        &program.memory,
        &script,
        &format!("seed={seed} dram_latency={latency} dram_stalls={stalls}"),
    );
    let case = format!("seed {seed} on {core:?}");
    assert_eq!(result.reads()[0], 1 << status::DONE, "{case}");
    if let Some(byte) = result.memory.iter().zip(&interpreter.memory).position(|(got, wanted)| got != wanted)
    {
        let is_its_store = |operation| matches!(operation, Operation::Store(store) if !store.is_in_slot && store.address <= byte);
        let store = program.commands.iter().rposition(|command| is_its_store(command.operation)).unwrap_or(0);
        let word = |memory: &[u8]| memory[byte / 4 * 4..][..4].to_vec();
        panic!(
            "{case}: byte {byte} is in {:x?}, not {:x?}, after {:?}",
            word(&result.memory),
            word(&interpreter.memory),
            &program.commands[store.saturating_sub(1)..=store]
        );
    }
    assert_eq!(u64::from(result.reads()[1]), interpreter.saturations, "{case}");
}

#[test]
fn random_programs_agree_with_the_interpreter_in_icarus() {
    let size = 12;
    for (seed, core) in [
        (1, core_for(Int8, 1, 1, 32, size)),
        (2, core_for(Fp8, 2, 2, 256, size)),
        (6, core_for(Fp4, 3, 1, 64, size)),
    ] {
        assert_agrees(&CoreBench::icarus(&core), core, seed, 12, size);
    }
}

#[test]
#[ignore = "takes minutes; `make check-dense` runs it"]
fn many_random_programs_agree_with_the_interpreter_in_verilator() {
    let cores = [
        (Int8, 8, 4, 64),
        (Int8, 1, 1, 32),
        (Fp8, 3, 1, 256),
        (Fp4, 10, 2, 128),
        (Int8, 8, 8, 256),
        (Fp4, 16, 16, 32),
    ];
    let size = 72;
    for (element, cells, lanes, bus_bits) in cores {
        let core = core_for(element, cells, lanes, bus_bits, size);
        let bench = CoreBench::verilator(&core);
        for seed in 0..20 {
            assert_agrees(&bench, core, seed, 30, if seed % 3 == 0 { size } else { size / 3 });
        }
    }
}

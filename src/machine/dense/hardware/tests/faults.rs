//! Each way in which a run ends early. The bench fails if a burst passes the limit, or is left open.

use super::{
    bench::{BASE, BenchResult, CHIP_ID, CoreBench, HostStep, after_all, extent, install},
    programs::core_for,
};
use crate::{
    isa::{
        dense::*,
        host::{WordRegister, control, status},
    },
    numerics::mx::Element,
};

const DONE: u32 = 1 << status::DONE;
const FAULT: u32 = DONE | 1 << status::FAULT;
/// The memory has the program, then a slot, then the rows that are copied, and then their copy.
const SLOT: usize = 1024;
const IDS: usize = 64;
const SOURCE: usize = 2048;
const ROWS: usize = 8;
const COPY: usize = SOURCE + ROWS * PANEL_BYTES;
const END: usize = COPY + ROWS * PANEL_BYTES;
const CONTEXT: usize = 8;

/// The body of each test.
pub const ALL: [fn(&CoreBench); 4] = [try_damage, try_limits, try_error_responses, try_halts];

fn bench(bus_bits: u32) -> CoreBench {
    CoreBench::icarus(&core_for(Element::Int8, 1, 1, bus_bits, 32))
}

fn flow(flow: ControlFlow) -> Command {
    after_all(Operation::Control(flow))
}

fn rows_at(address: usize) -> Transfer {
    Transfer {
        window: Window { pitch: ROWS, ..Window::default() },
        rows: extent(ROWS),
        halfwords: PANEL_HALFWORDS,
        address,
        ..Transfer::default()
    }
}

/// A program that reads a slot's header, copies some rows, and ends with `last`.
fn copying(load: Transfer, last: ControlFlow) -> Vec<u8> {
    let mut memory = vec![0; END];
    memory[SOURCE..COPY].iter_mut().enumerate().for_each(|(index, byte)| *byte = index as u8 | 1);
    let header = SlotHeader { length: 3, key: 0, ends_step: true };
    memory[SLOT..][..SlotHeader::BYTES].copy_from_slice(&header.encode());
    let program = [
        flow(ControlFlow::BeginExample { queue: SLOT, queue_bits: 0, slot_bits: 10, context: CONTEXT }),
        after_all(Operation::Load(load)),
        after_all(Operation::Store(rows_at(COPY))),
        flow(last),
    ];
    install(&program, &mut memory);
    memory
}

fn plain_copy() -> Vec<u8> {
    copying(rows_at(SOURCE), ControlFlow::Halt)
}

/// It reads the status and the address of any error.
fn run(bench: &CoreBench, memory: &[u8], limit: usize, options: &str) -> BenchResult {
    let mut script = HostStep::start(limit, RunMode::Train, 1);
    script.extend([
        HostStep::Await,
        HostStep::Read(WordRegister::Control),
        HostStep::Read(WordRegister::BusError),
    ]);
    bench.run(memory, &script, &format!("dram_latency=9 dram_stalls=20 {options}"))
}

fn has_copied(result: &BenchResult) -> bool {
    result.memory[COPY..END] == result.memory[SOURCE..COPY]
}

#[track_caller]
fn assert_faults_unchanged(bench: &CoreBench, memory: &[u8], limit: usize) {
    let result = run(bench, memory, limit, "");
    assert_eq!(result.reads(), [FAULT, 0]);
    assert_eq!(result.memory, memory);
}

fn try_damage(bench: &CoreBench) {
    let result = run(bench, &plain_copy(), END, "");
    assert!(result.reads() == [DONE, 0] && has_copied(&result));

    let store = 2 * INSTRUCTION_BYTES;
    for byte in [0, 11, 45, INSTRUCTION_BYTES - 1] {
        let mut memory = plain_copy();
        memory[store + byte] ^= 0x10;
        assert_faults_unchanged(bench, &memory, END);
    }
    let mut for_another_chip = plain_copy();
    let foreign = after_all(Operation::Store(rows_at(COPY))).encode(CHIP_ID + 1);
    for_another_chip[store..][..INSTRUCTION_BYTES].copy_from_slice(&foreign);
    assert_faults_unchanged(bench, &for_another_chip, END);
    assert_faults_unchanged(bench, &[0; END], END);

    // A length of zero, a length above the context, and a wrong mark.
    for (byte, value) in [(0, 0), (0, CONTEXT as u8 + 1), (SlotHeader::BYTES - 1, 0)] {
        let mut memory = plain_copy();
        memory[SLOT + byte] = value;
        assert_faults_unchanged(bench, &memory, END);
    }
}

fn try_limits(bench: &CoreBench) {
    // These limits cut off the first instruction, the header, the load and the store.
    for limit in [0, INSTRUCTION_BYTES - 1, SLOT, COPY - 1, COPY + 2 * PANEL_BYTES - 1] {
        assert_faults_unchanged(bench, &plain_copy(), limit);
    }
    // On a narrow bus the store has several bursts, and only the last one, of at least two rows, reaches this limit.
    let result = run(bench, &plain_copy(), END - 1, "");
    assert_eq!(result.reads(), [FAULT, 0]);
    assert_eq!(result.memory[END - 2 * PANEL_BYTES..], [0; 2 * PANEL_BYTES]);
    assert_faults_unchanged(bench, &copying(rows_at(u32::MAX as usize - 63), ControlFlow::Halt), END);

    // In the slot, this address is within the memory, but for a carry out of its 32 bits.
    let wrapping = Transfer { is_in_slot: true, ..rows_at((1 << 32) - SLOT / 2) };
    for operation in [Operation::Load(wrapping), Operation::Store(wrapping)] {
        let mut memory = plain_copy();
        memory[2 * INSTRUCTION_BYTES..][..INSTRUCTION_BYTES]
            .copy_from_slice(&after_all(operation).encode(CHIP_ID));
        assert_faults_unchanged(bench, &memory, END);
    }

    // The address of this id's row is that of row 0, but for a carry out of its 32 bits.
    let mut memory = copying(Transfer { ids: Some(IDS), ..rows_at(SOURCE) }, ControlFlow::Halt);
    assert_eq!(run(bench, &memory, END, "").reads(), [DONE, 0]);
    memory[SLOT + IDS..][..4].copy_from_slice(&(1u32 << 26).to_le_bytes());
    assert_faults_unchanged(bench, &memory, END);

    let jumps_out =
        copying(rows_at(SOURCE), ControlFlow::Jump { mode: RunMode::Train, target: END / INSTRUCTION_BYTES });
    let result = run(bench, &jumps_out, END, "");
    assert!(result.reads() == [FAULT, 0] && has_copied(&result));

    let never_given = [HostStep::Write(WordRegister::Control, 1 << control::START), HostStep::Await];
    let script =
        [&never_given[..], &[HostStep::Read(WordRegister::Control), HostStep::Read(WordRegister::Limit)]]
            .concat();
    assert_eq!(bench.run(&plain_copy(), &script, "").reads(), [FAULT, 0]);
}

fn try_error_responses(bench: &CoreBench) {
    for (byte, burst) in [
        (2 * INSTRUCTION_BYTES + 40, 2 * INSTRUCTION_BYTES),
        (SLOT, SLOT),
        (SOURCE + 8, SOURCE),
        (COPY + 8, COPY),
    ] {
        let result = run(bench, &plain_copy(), END, &format!("dram_error={byte}"));
        assert_eq!(result.reads(), [FAULT, BASE + burst as u32 + 1]);
        assert!(burst == COPY || result.memory == plain_copy());
    }
    let result = run(bench, &plain_copy(), END, &format!("dram_error={}", 4 * INSTRUCTION_BYTES));
    assert!(result.reads()[0] == DONE && has_copied(&result));

    let mut ends_at_limit = vec![0; END];
    install(&[flow(ControlFlow::Halt)], &mut ends_at_limit);
    assert_eq!(run(bench, &ends_at_limit, INSTRUCTION_BYTES, "").reads(), [DONE, 0]);
}

fn try_halts(bench: &CoreBench) {
    let memory = copying(rows_at(SOURCE), ControlFlow::EndStep { target: 0 });
    let mut script = Vec::new();
    for cycles in (0..400).step_by(23) {
        script.extend(HostStep::start(END, RunMode::Train, 0));
        script.extend([HostStep::Pause(cycles), HostStep::Write(WordRegister::Control, 0), HostStep::Await]);
        script.push(HostStep::Read(WordRegister::Control));
    }
    script.extend(HostStep::start(END, RunMode::Train, 1));
    script.extend([
        HostStep::Write(WordRegister::MoreSteps, 2),
        HostStep::Read(WordRegister::Steps),
        HostStep::Await,
    ]);
    script.extend([HostStep::Read(WordRegister::Control), HostStep::Read(WordRegister::Steps)]);
    let result = bench.run(&memory, &script, "dram_latency=9 dram_stalls=20");
    let reads = result.reads();
    let (halts, last_run) = reads.split_at(reads.len() - 3);
    assert!(halts.iter().all(|&status| status == 0), "{halts:?}");
    assert!(last_run == [3, DONE, 0] && has_copied(&result), "{last_run:?}");
}

#[test]
fn a_damaged_instruction_or_a_blank_slot_faults_before_it_has_an_effect() {
    try_damage(&bench(32));
}

#[test]
fn no_access_reaches_the_limit() {
    try_limits(&bench(128));
}

#[test]
fn an_error_response_faults_unless_it_is_for_an_instruction_that_is_never_reached() {
    try_error_responses(&bench(64));
}

#[test]
fn the_host_can_halt_a_run_at_any_time_and_start_another() {
    try_halts(&bench(64));
}

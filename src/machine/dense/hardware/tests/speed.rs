//! The core of 256 multiply-adds keeps its cells busy, and takes the cycles that `isa/dense/timing.rs` says.

use super::bench::{BenchResult, CoreBench, HostStep, extent, install};
use crate::{
    graph::Cutting,
    isa::dense::{
        VectorLoop::{Inner, Outer},
        timing::{LOAD_LATENCY, STORE_LATENCY, VECTOR_LATENCY, WAIT},
        *,
    },
    numerics::mx::{Dither, Element, Function},
};

const CORE: DenseCore = DenseCore { element: Element::Int8, cells: 8, lanes: 4, lines: 8192, bus_bits: 64 };
const BUS_LATENCY: usize = 40;
/// Each matrix has a square of this side in the scratchpad.
const SIDE: usize = 128;
const DATA: usize = 1 << 14;

fn window(number: usize) -> Window {
    Window { line: number * SIDE * SIDE / CORE.banks(), pitch: SIDE, ..Window::default() }
}

fn transfer(matrix: usize, rows: usize, halfwords: usize) -> Transfer {
    let pitch = SIDE * PANEL_BYTES;
    Transfer {
        window: window(matrix),
        rows: extent(rows),
        halfwords,
        address: DATA,
        pitch,
        ..Transfer::default()
    }
}

fn product(rows: usize, columns: usize, depth: usize, set: usize) -> Multiply {
    let factor = |matrix| Factor {
        window: window(matrix),
        is_transposed: false,
        cutting: Cutting::Nearest,
        dither: Dither(0),
    };
    let [rows, columns, depth] = [rows, columns, depth].map(extent);
    Multiply {
        a: factor(0),
        b: factor(1),
        rows,
        columns,
        depth,
        mask: DepthMask::None,
        set,
        accumulates: false,
    }
}

fn matrix(number: usize) -> Strided {
    Strided { window: window(number), rows: Some(Outer), columns: Some(Inner) }
}

/// `a * gelu_gate(b) + c`, in which `c` has one row.
fn gating(outer: usize, inner: usize) -> Vector {
    Vector {
        outer: extent(outer),
        inner: extent(inner),
        key: None,
        term: VectorTerm::Times(Function::GeluGate),
        negates: false,
        combine: Combine::Each,
        a: Source::Scratchpad(matrix(0)),
        b: Source::Scratchpad(matrix(1)),
        c: Source::Scratchpad(Strided { rows: None, ..matrix(1) }),
        addition: Addition::Add,
        has_relu: false,
        out: matrix(2),
        precision: Precision::Bf16,
    }
}

/// The results do not matter here, so the scratchpad is left as it starts.
fn trace(bench: &CoreBench, mut program: Vec<Command>) -> BenchResult {
    program.push(Command { operation: Operation::Control(ControlFlow::Halt), waits: Waits::NONE });
    let mut memory = vec![0; DATA + 4 * SIDE * SIDE];
    install(&program, &mut memory[..DATA]);
    let mut script = HostStep::start(memory.len(), RunMode::Train, 1);
    script.push(HostStep::Await);
    bench.run(&memory, &script, &format!("trace dram_latency={BUS_LATENCY}"))
}

/// The cycle of each `event` of a unit, and in how many cycles the cells had worked by then.
fn events(result: &BenchResult, event: &str, unit: Unit) -> Vec<(usize, usize)> {
    let lines = result.lines(&format!("{event} {} ", unit as usize));
    lines.iter().map(|numbers| (numbers[0] as usize, numbers[1] as usize)).collect()
}

fn assert_cells_stay_busy(bench: &CoreBench) {
    let after = |unit: Unit, unfinished| {
        let mut waits = Waits::NONE;
        waits.0[unit as usize] = unfinished;
        waits
    };
    let blocks = Transfer { scales: Some(DATA), ..transfer(3, SIDE, SIDE) };
    let round = |number: usize| {
        let set = number % DenseCore::ACCUMULATOR_SETS;
        let b = Source::Accumulators { set };
        let drain = Vector {
            term: VectorTerm::Copy,
            a: Source::Constant(0.0),
            b,
            out: matrix(4),
            ..gating(64, SIDE)
        };
        [
            (Operation::Multiply(product(64, SIDE, SIDE, set)), after(Unit::Vector, 3)),
            (Operation::Load(blocks), after(Unit::Matrix, 1)),
            (Operation::Vector(drain), after(Unit::Matrix, 0)),
            (Operation::Store(transfer(4, 64, SIDE)), after(Unit::Vector, 0)),
            (Operation::Vector(gating(32, SIDE)), Waits::NONE),
        ]
    };
    let program = (0..6).flat_map(round).map(|(operation, waits)| Command { operation, waits });
    let finishes = events(&trace(bench, program.collect()), "finish", Unit::Matrix);
    let (first_cycle, first_work) = finishes[0];
    let (last_cycle, last_work) = finishes[finishes.len() - 1];
    let busy = (last_work - first_work) as f64 / (last_cycle - first_cycle) as f64;
    println!("the cells are {:.2}% busy", 100.0 * busy);
    assert!(busy >= 0.97, "{busy}");
}

/// The work and the latency that `timing.rs` gives.
fn expected(operation: Operation) -> (usize, usize) {
    match operation {
        Operation::Load(load) => (CORE.transfer_work(&load, 0), LOAD_LATENCY + BUS_LATENCY),
        Operation::Store(store) => (CORE.transfer_work(&store, 0), STORE_LATENCY + BUS_LATENCY),
        Operation::Multiply(multiply) => CORE.product_cycles(&multiply, 0),
        Operation::Vector(vector) => (CORE.vector_work(&vector, 0).cycles, VECTOR_LATENCY),
        Operation::Control(_) => unreachable!("it has no unit"),
    }
}

/// Runs an instruction three times alone, and then several times with no waits. Returns what differs from `timing.rs`.
fn timing_error(bench: &CoreBench, operation: Operation) -> Option<String> {
    const OVERLAPPED: usize = 6;
    let waits = |number| if number < 3 { Waits([0; Unit::ALL.len()]) } else { Waits::NONE };
    let result =
        trace(bench, (0..3 + OVERLAPPED).map(|number| Command { operation, waits: waits(number) }).collect());
    let [starts, finishes] =
        ["start", "finish"].map(|event| events(&result, event, operation.unit().unwrap()));
    assert_eq!(starts[2].0 - finishes[1].0, WAIT);
    let alone = finishes[2].0 - starts[2].0;
    let overlapped = (finishes[2 + OVERLAPPED].0 - finishes[2].0) / OVERLAPPED;
    let (work, latency) = expected(operation);
    let is_near = |measured: usize, expected: usize| measured.abs_diff(expected) <= 4 + expected / 50;
    let report = format!("{overlapped} and {alone} cycles, for {work} and {}", work + latency);
    println!("{report}");
    (!is_near(overlapped, work) || !is_near(alone, work + latency))
        .then(|| format!("{report}: {operation:?}"))
}

#[test]
#[ignore = "takes a minute; `make check-dense` runs it"]
fn the_core_is_as_fast_as_its_timing_says() {
    let bench = &CoreBench::verilator(&CORE);
    let row = |number| Strided { rows: None, ..matrix(number) };
    let wide = Source::Scratchpad(Strided { window: Window { is_wide: true, ..window(5) }, ..matrix(5) });
    let transfers = [transfer(0, 1, 32), transfer(0, 1, 128), transfer(0, 64, 128)];
    let blocks = Transfer { scales: Some(DATA), ..transfer(0, 64, 128) };
    let products = [(64, 128, 64), (64, 8, 128), (1, 128, 32), (16, 16, 8), (64, 128, 8), (12, 64, 64)];
    let vectors = [
        gating(1, 64),
        gating(8, 16),
        gating(64, 64),
        gating(64, 1),
        Vector { key: Some(Inner), ..gating(64, 64) },
        Vector { key: Some(Outer), combine: Combine::Sum, out: row(2), ..gating(64, 64) },
        Vector { a: wide, b: wide, c: wide, ..gating(16, 64) },
    ];
    let operations = [
        Vec::from_iter(transfers.into_iter().chain([blocks]).map(Operation::Load)),
        transfers.map(Operation::Store).into(),
        products.map(|(rows, columns, depth)| Operation::Multiply(product(rows, columns, depth, 0))).into(),
        vectors.map(Operation::Vector).into(),
    ];
    assert_cells_stay_busy(bench);
    let errors = Vec::from_iter(
        operations.concat().into_iter().filter_map(|operation| timing_error(bench, operation)),
    );
    assert!(errors.is_empty(), "{errors:#?}");
}

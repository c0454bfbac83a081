//! Sums that cancel their leading bits, which random values hardly ever do.

use super::{
    bench::{CoreBench, HostStep, after_all, extent, install},
    programs::core_for,
};
use crate::{
    graph::Cutting,
    isa::dense::*,
    numerics::mx::{Dither, Element, Storage, power_of_two},
};

/// Row `r` cancels `r` bits. The last rows cancel all 24 bits of binary32.
const ROWS: usize = 26;
/// One for each column. Every format holds them exactly.
const FRACTIONS: [f32; 4] = [1.0, 1.5, -1.0, -1.5];
/// The products that each sum adds, each in an instruction of its own: one, a small number, and minus one.
const TERMS: usize = 3;
const PROGRAM_BYTES: usize = 16 * INSTRUCTION_BYTES;

/// A matrix in the memory, and its place in the scratchpad.
struct Operand {
    matrix: MemoryMatrix,
    window: Window,
}

impl Operand {
    /// Appends `values` to `memory`. In the scratchpad the matrix starts at `line`.
    fn new(memory: &mut Vec<u8>, storage: Storage, columns: usize, values: &[f32], line: usize) -> Self {
        let rows = values.len() / columns;
        let matrix = MemoryMatrix { address: memory.len(), rows, columns, storage };
        memory.extend(matrix.encode(values));
        let window = Window { line, pitch: rows, is_wide: storage == Storage::Float32, ..Window::default() };
        Self { matrix, window }
    }

    fn transfer(&self) -> Transfer {
        Transfer {
            window: self.window,
            rows: extent(self.matrix.rows),
            halfwords: self.matrix.columns * self.window.halfwords(),
            address: self.matrix.address,
            pitch: self.matrix.pitch(),
            ..Transfer::default()
        }
    }

    fn column(&self, core: &DenseCore, column: usize) -> Factor {
        let window = self.window.moved(0, column, core.banks());
        Factor { window, is_transposed: false, cutting: Cutting::Nearest, dither: Dither(0) }
    }
}

/// Asserts that the cells work out `(1 + small) - 1` as binary32 does.
pub fn assert_sums_cancel(bench: &CoreBench, core: &DenseCore) {
    let powers = Vec::from_iter((0..ROWS).map(|row| power_of_two(-(row as i32)) as f32));
    let rows = Vec::from_iter(powers.iter().flat_map(|&power| [1.0, power, -1.0]));
    let columns = Vec::from_iter(FRACTIONS.iter().flat_map(|&fraction| [1.0, fraction, 1.0]));
    let sums = powers.iter().flat_map(|power| FRACTIONS.map(|fraction| (1.0 + power * fraction) - 1.0));
    let sums = Vec::from_iter(sums);

    let mut memory = vec![0; PROGRAM_BYTES];
    let a = Operand::new(&mut memory, Storage::Bf16, TERMS, &rows, 0);
    let b = Operand::new(&mut memory, Storage::Bf16, TERMS, &columns, ROWS);
    let out = Operand::new(&mut memory, Storage::Float32, FRACTIONS.len(), &vec![0.0; sums.len()], 2 * ROWS);
    let products = (0..TERMS).map(|term| {
        Operation::Multiply(Multiply {
            a: a.column(core, term),
            b: b.column(core, term),
            rows: extent(ROWS),
            columns: extent(FRACTIONS.len()),
            depth: Extent::ONE,
            mask: DepthMask::None,
            set: 0,
            accumulates: term > 0,
        })
    });
    let drain = Vector {
        outer: extent(ROWS),
        inner: extent(FRACTIONS.len()),
        key: None,
        term: VectorTerm::Copy,
        negates: false,
        combine: Combine::Each,
        a: Source::Constant(0.0),
        b: Source::Accumulators { set: 0 },
        c: Source::Constant(0.0),
        addition: Addition::Add,
        has_relu: false,
        out: Strided { window: out.window, rows: Some(VectorLoop::Outer), columns: Some(VectorLoop::Inner) },
        precision: Precision::Float32,
    };
    let mut program = vec![Operation::Load(a.transfer()), Operation::Load(b.transfer())];
    program.extend(products);
    program.extend([
        Operation::Vector(drain),
        Operation::Store(out.transfer()),
        Operation::Control(ControlFlow::Halt),
    ]);
    install(&Vec::from_iter(program.into_iter().map(after_all)), &mut memory);

    let mut script = HostStep::start(memory.len(), RunMode::Forward, 1);
    script.push(HostStep::Await);
    let result = bench.run(&memory, &script, "");
    assert_eq!(result.memory[out.matrix.address..], out.matrix.encode(&sums));
}

#[test]
fn a_sum_may_cancel_any_number_of_its_bits() {
    let core = core_for(Element::Int8, 2, 1, 64, ROWS);
    assert_sums_cancel(&CoreBench::icarus(&core), &core);
}

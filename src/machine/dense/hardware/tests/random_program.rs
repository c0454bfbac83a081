//! Makes random programs that keep every rule of the instruction set.
//!
//! The scratchpad is divided into *plots*, each of which holds one matrix. An operand is a random part of such a
//! matrix, which is loaded first if no plot has one that fits. Each result is stored to bytes of its own.

use std::ops::Range;

use super::bench::{extent, install};
use crate::{
    graph::Cutting,
    isa::dense::*,
    numerics::{
        mx::{Dither, Function, LIMIT_EXPONENT, Storage, power_of_two},
        random::Random,
    },
};

const PLOTS: usize = 6;
/// The most instructions that one random operation adds.
const MOST_INSTRUCTIONS: usize = 24;
/// The rows of a table, and so one more than the largest id.
const TABLE_ROWS: usize = 70;
const SLOT_BITS: u32 = 14;
const QUEUE_BITS: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Bf16,
    Float32,
    /// Totals, which may be beyond the limits, and so are no factors.
    Partial,
    Ids,
}

impl Holding {
    fn storage(self) -> Storage {
        match self {
            Self::Bf16 => Storage::Bf16,
            Self::Float32 | Self::Partial => Storage::Float32,
            Self::Ids => Storage::Id,
        }
    }
}

#[derive(Clone, Copy)]
struct PlotMatrix {
    window: Window,
    rows: usize,
    columns: usize,
    holding: Holding,
}

/// What two instructions can conflict over.
#[derive(Clone, Copy, PartialEq)]
enum Resource {
    Plot(usize),
    Set(usize),
    Bytes(usize),
}

/// An instruction's unit, what it reads, and what it writes.
type Conflicts = (Unit, Vec<Resource>, Resource);

pub struct RandomProgram {
    pub commands: Vec<Command>,
    pub memory: Vec<u8>,
    core: DenseCore,
    random: Random,
    /// The longest loop.
    size: usize,
    history: Vec<Conflicts>,
    plots: [Option<PlotMatrix>; PLOTS],
    /// The plots that the current operation uses.
    taken: Vec<usize>,
    /// The matrices that have been stored whole.
    stored: Vec<(MemoryMatrix, Holding)>,
    queue: usize,
    slot_end: usize,
}

impl RandomProgram {
    /// Two steps of so many `operations` in each example. In the mode `Forward` it is one example.
    pub fn new(core: DenseCore, seed: u64, operations: usize, size: usize) -> Self {
        let queue = (operations + 1) * MOST_INSTRUCTIONS * INSTRUCTION_BYTES;
        let mut program = Self {
            commands: Vec::new(),
            memory: vec![0; queue + (1 << (SLOT_BITS + QUEUE_BITS))],
            core,
            random: Random::keyed(&[seed]),
            size,
            history: Vec::new(),
            plots: [None; PLOTS],
            taken: Vec::new(),
            stored: Vec::new(),
            queue,
            slot_end: PANEL_BYTES,
        };
        for slot in 0..1 << QUEUE_BITS {
            let length = program.within(1..size + 1) as u16;
            let header = SlotHeader { length, key: program.random.word() as u16, ends_step: slot % 2 == 1 };
            program.memory[queue + (slot << SLOT_BITS)..][..SlotHeader::BYTES]
                .copy_from_slice(&header.encode());
        }
        program.control(ControlFlow::BeginExample {
            queue,
            queue_bits: QUEUE_BITS,
            slot_bits: SLOT_BITS,
            context: size,
        });
        for _ in 0..operations {
            program.taken.clear();
            match program.within(0..8) {
                0 | 1 => program.product(),
                2 => program.reload(),
                3 => program.store_part(),
                _ => program.vector(None),
            }
        }
        let end = program.commands.len() + 3;
        program.control(ControlFlow::Jump { mode: RunMode::Forward, target: end });
        program.control(ControlFlow::EndExample { target: 0 });
        program.control(ControlFlow::EndStep { target: 0 });
        program.control(ControlFlow::Halt);
        install(&program.commands, &mut program.memory[..queue]);
        program
    }

    fn within(&mut self, range: Range<usize>) -> usize {
        range.start + self.random.below(range.len())
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())]
    }

    /// A loop's count, which is as often small as large.
    fn count(&mut self, most: usize) -> usize {
        let most = if self.one_in(3) { most.min(5) } else { most };
        self.within(1..most + 1)
    }

    fn extent(&mut self, most: usize) -> Extent {
        let per_token = self.one_in(3);
        let start = if self.one_in(2) { 0 } else { self.within(0..self.size / 2) };
        let start = if !per_token && self.one_in(12) { (1 << 20) - 1 - start } else { start };
        Extent { start, count: self.count(most), per_token }
    }

    fn control(&mut self, flow: ControlFlow) {
        self.commands.push(Command { operation: Operation::Control(flow), waits: Waits::NONE });
    }

    /// Appends an instruction with the loosest waits that are right.
    fn push(&mut self, operation: Operation, reads: Vec<Resource>, writes: Resource) {
        let own = operation.unit().unwrap();
        let waits = Unit::ALL.map(|unit| {
            let mut earlier = self.history.iter().rev().filter(|(other, ..)| *other == unit);
            let conflict = earlier.position(|(_, read, written)| {
                reads.contains(written) || (unit != own && (*written == writes || read.contains(&writes)))
            });
            conflict.map_or(Waits::MOST, |later| later.min(Waits::MOST.into()) as u8)
        });
        self.commands.push(Command { operation, waits: Waits(waits) });
        self.history.push((own, reads, writes));
    }

    /// Random values, of a kind that is itself random: of one size, of all sizes, near the limits, or with many ties.
    fn values(&mut self, storage: Storage, rows: usize, columns: usize) -> Vec<f32> {
        let limit = LIMIT_EXPONENT as isize;
        let (middle, spread) =
            self.pick(&[(0, 1), (0, 3), (1, 5), (0, 12), (0, limit + 2), (limit, 3), (-limit, 3)]);
        let levels = self.pick(&[4.0, 256.0, 1e9]);
        let values = Vec::from_iter((0..rows * columns).map(|_| {
            if storage == Storage::Id {
                return self.within(0..self.size) as f64;
            }
            let exponent = middle - spread + self.within(0..2 * spread as usize + 1) as isize;
            let significand = 1.0 + (self.random.fraction() * levels).floor() / levels;
            significand * power_of_two(exponent as i32) * self.pick(&[0.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0])
        }));
        storage.round_all(values.into_iter(), columns)
    }

    /// New bytes for a matrix, outside the slots. They hold random values.
    fn in_memory(&mut self, storage: Storage, rows: usize, columns: usize) -> MemoryMatrix {
        let matrix = MemoryMatrix { address: self.memory.len(), rows, columns, storage };
        let values = self.values(storage, rows, columns);
        self.memory.extend(matrix.encode(&values));
        matrix
    }

    /// New bytes at the same place in each slot, if the slots have room. `fill` gives each slot's values.
    fn in_slots(
        &mut self,
        shape: MemoryMatrix,
        fill: impl Fn(&mut Self) -> Vec<f32>,
    ) -> Option<MemoryMatrix> {
        let matrix = MemoryMatrix { address: self.slot_end, ..shape };
        if matrix.address + matrix.bytes() > 1 << SLOT_BITS {
            return None;
        }
        self.slot_end += matrix.bytes();
        for slot in 0..1 << QUEUE_BITS {
            let bytes = matrix.encode(&fill(self));
            self.memory[self.queue + (slot << SLOT_BITS) + matrix.address..][..bytes.len()]
                .copy_from_slice(&bytes);
        }
        Some(matrix)
    }

    fn whole_transfer(held: PlotMatrix, matrix: MemoryMatrix) -> Transfer {
        Transfer {
            window: held.window,
            rows: extent(held.rows),
            halfwords: held.columns * held.window.halfwords(),
            address: matrix.address,
            pitch: matrix.pitch(),
            ..Transfer::default()
        }
    }

    /// A plot with a matrix of at least this size, which the current operation does not use yet.
    fn plot(&mut self, holding: Holding, rows: usize, columns: usize) -> (usize, PlotMatrix) {
        let free = Vec::from_iter((0..PLOTS).filter(|plot| !self.taken.contains(plot)));
        let fits = |held: PlotMatrix| held.holding == holding && held.rows >= rows && held.columns >= columns;
        let fitting = free.iter().copied().find(|&plot| self.plots[plot].is_some_and(fits));
        let plot = match fitting.filter(|_| !self.one_in(4)) {
            Some(plot) => plot,
            None => {
                let plot = self.pick(&free);
                self.fill(plot, holding, rows, columns);
                plot
            }
        };
        self.taken.push(plot);
        (plot, self.plots[plot].unwrap())
    }

    fn fill(&mut self, plot: usize, holding: Holding, rows: usize, columns: usize) {
        let banks = self.core.banks();
        let rows = rows + self.within(0..3);
        let columns = columns + self.within(0..4);
        let fits = |(matrix, held): &&(MemoryMatrix, Holding)| {
            *held == holding && matrix.rows >= rows && matrix.columns >= columns
        };
        let matrix = match self.stored.iter().rev().find(fits).copied().filter(|_| self.one_in(2)) {
            Some((matrix, _)) => matrix,
            None => self.in_memory(holding.storage(), rows, columns),
        };
        let is_wide = holding != Holding::Bf16;
        let pitch = rows + self.within(0..2);
        let lines = pitch * (columns << usize::from(is_wide)).div_ceil(banks);
        let plot_lines = self.core.lines / PLOTS;
        let line = plot * plot_lines
            + self.within(0..(plot_lines + 1).checked_sub(lines).expect("the plot has room"));
        let window = Window { line, pitch, column: 0, rotation: self.within(0..banks), is_wide };
        let held = PlotMatrix { window, rows, columns, holding };
        self.plots[plot] = Some(held);
        let load = Operation::Load(Self::whole_transfer(held, matrix));
        self.push(load, vec![Resource::Bytes(matrix.address)], Resource::Plot(plot));
    }

    /// A random window of this size, and its plot.
    fn window(&mut self, holding: Holding, rows: usize, columns: usize) -> (usize, Window) {
        let (plot, held) = self.plot(holding, rows, columns);
        let row = self.within(0..held.rows - rows + 1);
        let column = self.within(0..held.columns - columns + 1);
        (plot, held.window.moved(row, column, self.core.banks()))
    }

    fn store_whole(&mut self, plot: usize) {
        let held = self.plots[plot].unwrap();
        let matrix = self.in_memory(held.holding.storage(), held.rows, held.columns);
        self.stored.push((matrix, held.holding));
        let store = Operation::Store(Self::whole_transfer(held, matrix));
        self.push(store, vec![Resource::Plot(plot)], Resource::Bytes(matrix.address));
    }

    /// A transfer of some rows of a plot's matrix, and the shape that the matrix in memory needs.
    fn part_transfer(&mut self, holding: Holding) -> (usize, Transfer, MemoryMatrix) {
        let rows = Extent { start: self.within(0..self.size), ..self.extent(self.size) };
        let columns = self.count(self.size);
        let (plot, held) = self.plot(holding, rows.count, columns);
        let is_at_last_position = self.one_in(4);
        let transfer = Transfer {
            window: held.window.moved(self.within(0..held.rows - rows.count + 1), 0, self.core.banks()),
            rows,
            halfwords: columns * held.window.halfwords(),
            is_at_last_position,
            ..Transfer::default()
        };
        let rows = rows.start + rows.count + if is_at_last_position { self.size } else { 0 };
        (plot, transfer, MemoryMatrix { address: 0, rows, columns, storage: holding.storage() })
    }

    /// Gives a transfer a new matrix, in the slots or outside them.
    fn locate(&mut self, transfer: &mut Transfer, shape: MemoryMatrix) {
        let MemoryMatrix { rows, columns, storage, .. } = shape;
        let has_scales = matches!(storage, Storage::Blocks(_));
        let is_in_slot = !has_scales && self.one_in(3);
        let in_slots = is_in_slot
            .then(|| self.in_slots(shape, |program| program.values(storage, rows, columns)))
            .flatten();
        let matrix = in_slots.unwrap_or_else(|| self.in_memory(storage, rows, columns));
        transfer.is_in_slot = in_slots.is_some();
        transfer.address = matrix.address;
        transfer.pitch = matrix.pitch();
        transfer.scales = has_scales.then(|| matrix.address + matrix.scale_offset(0, 0));
    }

    /// Loads over a part of a matrix, perhaps from blocks or from a table.
    fn reload(&mut self) {
        let holding = self.pick(&[Holding::Bf16, Holding::Bf16, Holding::Float32]);
        let (plot, mut load, mut shape) = self.part_transfer(holding);
        if holding == Holding::Bf16 && !self.one_in(3) {
            shape.storage = Storage::Blocks(self.core.element);
        }
        if self.one_in(2) {
            let count = shape.rows;
            let array = MemoryMatrix { address: 0, rows: 1, columns: count, storage: Storage::Id };
            let ids = |program: &mut Self| (0..count).map(|_| program.within(0..TABLE_ROWS) as f32).collect();
            load.ids = self.in_slots(array, ids).map(|array| array.address);
            shape.rows = shape.rows.max(TABLE_ROWS);
        }
        self.locate(&mut load, shape);
        self.push(Operation::Load(load), Vec::new(), Resource::Plot(plot));
        self.store_whole(plot);
    }

    fn store_part(&mut self) {
        let holding = self.pick(&[Holding::Bf16, Holding::Float32]);
        let (plot, mut store, shape) = self.part_transfer(holding);
        self.locate(&mut store, shape);
        self.push(Operation::Store(store), vec![Resource::Plot(plot)], Resource::Bytes(store.address));
    }

    /// A few products into one set of accumulators, and the vector instruction that reads them.
    fn product(&mut self) {
        let rows = self.extent(self.size.min(self.core.most_rows()));
        let columns = self.extent(self.size.min(DenseCore::ACCUMULATORS / rows.count * self.core.cells));
        let set = self.within(0..DenseCore::ACCUMULATOR_SETS);
        for accumulates in (0..self.within(1..4)).map(|number| number > 0) {
            self.taken.clear();
            let depth = self.extent(self.size);
            // The first product must write every accumulator that is read.
            let depth = Extent { per_token: depth.per_token && accumulates, ..depth };
            let count = if accumulates && self.one_in(2) { self.count(columns.count) } else { columns.count };
            let (a_plot, a) = self.factor(rows.count, depth.count);
            let (b_plot, b) = self.factor(count, depth.count);
            let mask = self.pick(&[DepthMask::None, DepthMask::None, DepthMask::UpToRow, DepthMask::FromRow]);
            let multiply =
                Multiply { a, b, rows, columns: Extent { count, ..columns }, depth, mask, set, accumulates };
            self.push(
                Operation::Multiply(multiply),
                vec![Resource::Plot(a_plot), Resource::Plot(b_plot)],
                Resource::Set(set),
            );
        }
        self.taken.clear();
        self.vector(Some((set, rows, columns)));
    }

    fn factor(&mut self, lines: usize, depth: usize) -> (usize, Factor) {
        let is_transposed = self.one_in(2);
        let (rows, columns) = if is_transposed { (depth, lines) } else { (lines, depth) };
        let (plot, window) = self.window(Holding::Bf16, rows, columns);
        let cutting = self.pick(&[
            Cutting::Nearest,
            Cutting::Nearest,
            Cutting::Dithered,
            Cutting::Dithered,
            Cutting::Prescaled,
        ]);
        (plot, Factor { window, is_transposed, cutting, dither: Dither(self.random.word() as u16) })
    }

    /// A window that follows those of the outer and the inner loop that have a count.
    fn strided(&mut self, holding: Holding, outer: Option<usize>, inner: Option<usize>) -> (usize, Strided) {
        let mut loops =
            [outer.map(|count| (VectorLoop::Outer, count)), inner.map(|count| (VectorLoop::Inner, count))];
        if self.one_in(2) {
            loops.reverse();
        }
        let [rows, columns] = loops.map(|each| each.map_or(1, |(_, count)| count));
        let (plot, window) = self.window(holding, rows, columns);
        let [rows, columns] = loops.map(|each| each.map(|(stepper, _)| stepper));
        (plot, Strided { window, rows, columns })
    }

    fn source(&mut self, holdings: &[Holding], outer: Option<usize>, inner: usize) -> Source {
        let holding = self.pick(holdings);
        if holding != Holding::Ids && self.one_in(5) {
            return Source::Constant(self.values(Storage::Float32, 1, 1)[0]);
        }
        let outer = outer.filter(|_| !self.one_in(4));
        let inner = Some(inner).filter(|_| !self.one_in(4));
        Source::Scratchpad(self.strided(holding, outer, inner).1)
    }

    /// `sums` has a set of accumulators to read, with its rows and its columns.
    fn vector(&mut self, sums: Option<(usize, Extent, Extent)>) {
        use {Holding::*, VectorLoop::*};
        let (outer, inner) = match sums {
            Some((_, rows, columns)) => (rows, columns),
            None => (self.extent(self.size), self.extent(self.size)),
        };
        let times = VectorTerm::Times(self.pick(&Function::ALL));
        let select = VectorTerm::Select(self.pick(&[Outer, Inner]));
        let term = self.pick(&[VectorTerm::Product, times, times, times, VectorTerm::Copy, select]);
        let term = if sums.is_some() { VectorTerm::Copy } else { term };
        let combine = self.pick(&[
            Combine::Each,
            Combine::Each,
            Combine::Each,
            Combine::Sum,
            Combine::Sum,
            Combine::Max,
        ]);
        let combine = if sums.is_some() { Combine::Each } else { combine };
        let result_rows = Some(outer.count).filter(|_| combine == Combine::Each);

        let a = match term {
            VectorTerm::Copy => Source::Constant(0.0),
            VectorTerm::Select(_) => self.source(&[Ids], Some(outer.count), inner.count),
            VectorTerm::Product | VectorTerm::Times(_) => {
                self.source(&[Bf16, Float32], Some(outer.count), inner.count)
            }
        };
        let b = match sums {
            Some((set, ..)) => Source::Accumulators { set },
            None => self.source(&[Bf16, Float32], Some(outer.count), inner.count),
        };
        let results = [(Bf16, Precision::Bf16), (Float32, Precision::Float32), (Partial, Precision::Partial)];
        let (holding, precision) = self.pick(&results);
        let is_in_place = self.one_in(4);
        let c =
            (!is_in_place).then(|| self.source(&[Bf16, Bf16, Float32, Partial], result_rows, inner.count));
        let mut reads = Vec::from_iter(self.taken.iter().copied().map(Resource::Plot));
        let (plot, out) = self.strided(holding, result_rows, Some(inner.count));
        reads.extend(is_in_place.then_some(Resource::Plot(plot)));
        reads.extend(sums.map(|(set, ..)| Resource::Set(set)));
        let vector = Vector {
            outer,
            inner,
            key: self.pick(&[None, None, Some(Outer), Some(Inner)]),
            term,
            negates: self.one_in(3),
            combine,
            a,
            b,
            c: c.unwrap_or(Source::Scratchpad(out)),
            addition: if combine == Combine::Each && self.one_in(5) { Addition::Mask } else { Addition::Add },
            has_relu: self.one_in(5),
            out,
            precision,
        };
        self.push(Operation::Vector(vector), reads, Resource::Plot(plot));
        self.store_whole(plot);
    }
}

/// The lines that a core with so many `lanes` needs for programs whose longest loop is `size`.
pub fn lines_for(lanes: usize, size: usize) -> usize {
    PLOTS * (size + 3) * (2 * (size + 3)).div_ceil(4 * lanes)
}

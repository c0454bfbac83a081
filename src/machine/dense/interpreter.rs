//! Runs a dense core's instructions one at a time, in the order of the program. It says what each instruction means,
//! so the Verilog is tested against it, and it tests the compiler with no simulator.

use half::bf16;

use crate::{
    graph::Cutting,
    isa::dense::{
        Addition, Combine, Command, ControlFlow, DenseCore, Factor, Multiply, Operation, PANEL_HALFWORDS,
        Precision, RunMode, SlotHeader, Source, Strided, Transfer, Vector, VectorTerm, Window,
    },
    numerics::mx::{BLOCK_LENGTH, Block, Dither, LARGEST, SCALE_BIAS, Storage, factor, power_of_two},
};

pub struct Interpreter {
    core: DenseCore,
    /// The chip's memory.
    pub memory: Vec<u8>,
    /// The halfword in each bank of each line.
    scratchpad: Vec<u16>,
    /// By set, then by cell.
    accumulators: Vec<f32>,
    /// The number of the current slot, and the byte at which it lies.
    pub slot: usize,
    slot_address: usize,
    header: SlotHeader,
    pub saturations: u64,
}

/// How far a run has come.
pub struct Run {
    /// The index of the next instruction.
    pub counter: usize,
    pub mode: RunMode,
    /// The steps that are left.
    pub steps: u64,
}

impl Interpreter {
    /// The scratchpad and the accumulators start as NaN, so that a read of what nothing wrote shows in the results.
    pub fn new(core: DenseCore, memory: Vec<u8>) -> Self {
        Self {
            core,
            memory,
            scratchpad: vec![bf16::NAN.to_bits(); core.lines * core.banks()],
            accumulators: vec![f32::NAN; DenseCore::ACCUMULATOR_SETS * core.cells * DenseCore::ACCUMULATORS],
            slot: 0,
            slot_address: 0,
            header: SlotHeader::default(),
            saturations: 0,
        }
    }

    /// Runs `program` from its start until it halts. It panics where a chip would fault.
    pub fn run(&mut self, program: &[Command], mode: RunMode, steps: u64) {
        let mut run = Run { counter: 0, mode, steps };
        while self.execute(program[run.counter].operation, &mut run) {}
    }

    /// Carries out one instruction, and gives whether the run goes on. What involves other cores is left to the caller.
    pub fn execute(&mut self, operation: Operation, run: &mut Run) -> bool {
        run.counter += 1;
        match operation {
            Operation::Load(transfer) => self.load(&transfer),
            Operation::Store(transfer) => self.store(&transfer),
            Operation::Multiply(multiply) => self.multiply(&multiply),
            Operation::Vector(vector) => self.vector(&vector),
            Operation::Control(ControlFlow::Jump { mode, target }) if mode == run.mode => {
                run.counter = target
            }
            Operation::Control(ControlFlow::BeginExample { queue, queue_bits, slot_bits, context }) => {
                self.slot_address = queue + ((self.slot % (1 << queue_bits)) << slot_bits);
                let [length, key, ends_step, mark] =
                    [0, 2, 4, 6].map(|byte| self.halfword(self.slot_address + byte));
                assert!(mark == SlotHeader::MARK && (1..=context).contains(&length.into()), "a blank slot");
                self.header = SlotHeader { length, key, ends_step: ends_step % 2 == 1 };
            }
            Operation::Control(ControlFlow::EndExample { target }) if !self.header.ends_step => {
                self.slot += 1;
                run.counter = target;
            }
            Operation::Control(ControlFlow::EndStep { target }) => {
                self.slot += 1;
                run.steps -= 1;
                run.counter = target;
                return run.steps > 0;
            }
            Operation::Control(ControlFlow::Halt) => return false,
            Operation::Control(
                ControlFlow::Jump { .. } | ControlFlow::EndExample { .. } | ControlFlow::Coordinate(_),
            ) => {}
        }
        true
    }

    fn length(&self) -> usize {
        self.header.length.into()
    }

    fn halfword(&self, address: usize) -> u16 {
        u16::from_le_bytes([self.memory[address], self.memory[address + 1]])
    }

    /// The index in `scratchpad` of a halfword of a window's row.
    fn place(&self, window: Window, row: usize, halfword: usize) -> usize {
        let (line, bank) = window.locate(row, halfword, self.core.banks());
        line * self.core.banks() + bank
    }

    /// The row in memory that a transfer moves in this turn.
    fn memory_row(&self, transfer: &Transfer, turn: usize) -> usize {
        let index =
            transfer.rows.start + turn + if transfer.is_at_last_position { self.length() - 1 } else { 0 };
        let Some(ids) = transfer.ids else { return index };
        let id = self.slot_address + ids + size_of::<u32>() * index;
        usize::from(self.halfword(id)) + (usize::from(self.halfword(id + 2)) << u16::BITS)
    }

    /// The byte at which a row of a panel starts.
    fn row_address(&self, transfer: &Transfer, panel: usize, row: usize) -> usize {
        let origin = if transfer.is_in_slot { self.slot_address } else { 0 };
        origin + transfer.address + panel * transfer.pitch + row * transfer.row_bytes()
    }

    fn load(&mut self, transfer: &Transfer) {
        let element = self.core.element;
        for turn in 0..transfer.rows.turns(self.length()) {
            let row = self.memory_row(transfer, turn);
            for halfword in 0..transfer.halfwords {
                let panel = halfword / PANEL_HALFWORDS;
                let column = halfword % PANEL_HALFWORDS;
                let start = self.row_address(transfer, panel, row);
                let bits = transfer.scales.map_or_else(
                    || self.halfword(start + 2 * column),
                    |scales| {
                        let scale = self.memory[scales + panel * transfer.pitch / BLOCK_LENGTH + row];
                        let unit = power_of_two(i32::from(scale) - SCALE_BIAS + element.unit_exponent());
                        bf16::from_f64(f64::from(element.units(self.memory[start + column])) * unit).to_bits()
                    },
                );
                let place = self.place(transfer.window, turn, halfword);
                self.scratchpad[place] = bits;
            }
        }
    }

    fn store(&mut self, transfer: &Transfer) {
        for turn in 0..transfer.rows.turns(self.length()) {
            let row = self.memory_row(transfer, turn);
            for halfword in 0..transfer.panels() * PANEL_HALFWORDS {
                let is_moved = halfword < transfer.halfwords;
                let bits =
                    if is_moved { self.scratchpad[self.place(transfer.window, turn, halfword)] } else { 0 };
                let start = self.row_address(transfer, halfword / PANEL_HALFWORDS, row);
                self.memory[start + 2 * (halfword % PANEL_HALFWORDS)..][..2]
                    .copy_from_slice(&bits.to_le_bytes());
            }
        }
    }

    fn read(&self, window: Window, row: usize, column: usize) -> f32 {
        let half =
            |index| u32::from(self.scratchpad[self.place(window, row, column * window.halfwords() + index)]);
        f32::from_bits(if window.is_wide { half(1) << u16::BITS | half(0) } else { half(0) << u16::BITS })
    }

    fn write(&mut self, window: Window, row: usize, column: usize, value: f32) {
        let halves = [value.to_bits() as u16, (value.to_bits() >> u16::BITS) as u16];
        for (index, &half) in halves[halves.len() - window.halfwords()..].iter().enumerate() {
            let place = self.place(window, row, column * window.halfwords() + index);
            self.scratchpad[place] = half;
        }
    }

    /// The index in `accumulators` of a result of an instruction with so many `rows`.
    fn accumulator(&self, set: usize, rows: usize, row: usize, column: usize) -> usize {
        let (cell, entry) = self.core.accumulator(rows, row, column);
        assert!(entry < DenseCore::ACCUMULATORS && rows <= self.core.most_rows());
        (set * self.core.cells + cell) * DenseCore::ACCUMULATORS + entry
    }

    /// The blocks of one line of a factor. `keeps` says which turns of the depth loop are not masked.
    fn blocks(&self, factor: Factor, line: usize, depth: usize, keeps: impl Fn(usize) -> bool) -> Vec<Block> {
        let element = self.core.element;
        let value = |turn| match (keeps(turn), factor.is_transposed) {
            (false, _) => 0.0,
            (true, false) => self.read(factor.window, line, turn),
            (true, true) => self.read(factor.window, turn, line),
        };
        let values = Vec::from_iter((0..depth).map(value));
        let dither = Dither(factor.dither.0.wrapping_add(self.header.key));
        let cut = |(index, values)| match factor.cutting {
            Cutting::Nearest => Block::cut(element, values),
            Cutting::Dithered => Block::dithered(element, values, dither.at(line, index * BLOCK_LENGTH)),
            Cutting::Prescaled => Block::with_scale(element, 0, values),
        };
        values.chunks(BLOCK_LENGTH).enumerate().map(cut).collect()
    }

    fn multiply(&mut self, multiply: &Multiply) {
        let [rows, columns, depth] =
            [multiply.rows, multiply.columns, multiply.depth].map(|each| each.turns(self.length()));
        if depth == 0 || rows == 0 {
            return;
        }
        let column_blocks =
            Vec::from_iter((0..columns).map(|column| self.blocks(multiply.b, column, depth, |_| true)));
        for row in 0..rows {
            let keeps = |turn| multiply.mask.keeps(multiply.rows.start + row, multiply.depth.start + turn);
            let row_blocks = self.blocks(multiply.a, row, depth, keeps);
            for (column, blocks) in column_blocks.iter().enumerate() {
                let place = self.accumulator(multiply.set, multiply.rows.count, row, column);
                let first = if multiply.accumulates { self.accumulators[place] } else { 0.0 };
                self.accumulators[place] =
                    row_blocks.iter().zip(blocks).fold(first, |total, (a, b)| total + a.dot(b));
            }
        }
    }

    fn source(&self, vector: &Vector, source: Source, outer: usize, inner: usize) -> f32 {
        match source {
            Source::Constant(value) => value,
            Source::Scratchpad(strided) => {
                let (row, column) = strided.element(outer, inner);
                self.read(strided.window, row, column)
            }
            Source::Accumulators { set } => {
                self.accumulators[self.accumulator(set, vector.outer.count, outer, inner)]
            }
        }
    }

    /// The term after so many turns of each loop, or `None` if the mask skips it.
    fn term(&self, vector: &Vector, outer: usize, inner: usize) -> Option<f32> {
        let outer_index = vector.outer.start + outer;
        let inner_index = vector.inner.start + inner;
        if !vector.keeps(outer_index, inner_index) {
            return None;
        }
        let a = self.source(vector, vector.a, outer, inner);
        let b = self.source(vector, vector.b, outer, inner);
        let term = match vector.term {
            VectorTerm::Product => factor(a) * factor(b),
            VectorTerm::Times(function) => factor(a) * function.apply(factor(b)),
            VectorTerm::Copy => b,
            VectorTerm::Select(selected) if a.to_bits() as usize == selected.of(outer_index, inner_index) => {
                b
            }
            VectorTerm::Select(_) => 0.0,
        };
        Some(if vector.negates { -term } else { term })
    }

    fn vector(&mut self, vector: &Vector) {
        let outer_turns = vector.outer.turns(self.length());
        let inner_turns = if outer_turns == 0 { 0 } else { vector.inner.turns(self.length()) };
        for inner in 0..inner_turns {
            if vector.combine != Combine::Each {
                let join = |total: f32, term| {
                    if vector.combine == Combine::Sum { total + term } else { total.max(term) }
                };
                let terms = (0..outer_turns).filter_map(|outer| self.term(vector, outer, inner));
                let total = terms.fold(self.source(vector, vector.c, 0, inner), join);
                self.finish(vector, 0, inner, total);
                continue;
            }
            for outer in 0..outer_turns {
                let Some(term) = self.term(vector, outer, inner) else { continue };
                let total = match (vector.addition, self.source(vector, vector.c, outer, inner)) {
                    (Addition::Add, addend) => term + addend,
                    (Addition::Mask, 0.0) => 0.0,
                    (Addition::Mask, _) => term,
                };
                self.finish(vector, outer, inner, total);
            }
        }
    }

    fn finish(&mut self, vector: &Vector, outer: usize, inner: usize, total: f32) {
        assert!(total.is_finite(), "a result depends on something that was never written: {vector:?}");
        let total = if vector.has_relu { total.max(0.0) } else { total };
        let value = match vector.precision {
            Precision::Bf16 => Storage::Bf16.round(total.into()),
            Precision::Float32 => Storage::Float32.round(total.into()),
            // Adding +0 turns -0 into +0.
            Precision::Partial => total + 0.0,
        };
        self.saturations += u64::from(vector.precision != Precision::Partial && total.abs() >= LARGEST);
        let Strided { window, .. } = vector.out;
        let (row, column) = vector.out.element(outer, inner);
        self.write(window, row, column, value);
    }
}

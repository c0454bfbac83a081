//! The cycle model of a chip on AXI: the walker's model, beside a queue of loads and a queue of stores, on a memory
//! of typical latency. Each time is the number of a cycle.
//!
//! The *walker* runs an instruction's row, lane and depth loops. Loads and stores are *transfers* between the system's
//! memory and the scratchpad, the chip's own RAM. A *line* is the words that the scratchpad gives in one access, and a
//! *half line* is one half of each of them. An instruction sums products of the *factors* `a` and `b`, and adds an
//! *addend*, such as a bias.

use super::{
    TYPICAL_LATENCY, bus_bytes,
    hardware::{FETCH_BLOCK, FETCHED, OPEN_BURSTS, QUEUED, SETTLING},
    longest_burst,
};
use crate::{
    compiler::Entry,
    isa::{Chip, Compute, Instruction, LineTransfer, Port, TransferDirection},
    machine::{Cycles, on_chip::WalkerModel},
};

/// The cycles from a transfer leaving its queue until its first address is on the bus.
const START_CYCLES: u64 = 4;
/// The cycles from a transfer's last beat, or a store's response, until the transfer counts as finished.
const END_CYCLES: u64 = 2;
/// The cycles that each burst of a store loses while its first line is read from the scratchpad.
const STORE_GAP_CYCLES: u64 = 1;
/// The cycles from asking for a burst until its answer.
const ROUND_TRIP_CYCLES: u64 = START_CYCLES + TYPICAL_LATENCY;

#[derive(Clone, Copy)]
struct TimedTransfer {
    /// When the transfer leaves its queue.
    dequeued: u64,
    /// When its data starts to move, and when that ends.
    start: u64,
    end: u64,
    half_lines: u64,
    /// One bit for the RAM of the scratchpad that it uses.
    rams: u32,
}

/// All loads so far, or all stores, in order.
struct Channel {
    transfers: Vec<TimedTransfer>,
    /// The cycles from a transfer's last beat until it is finished.
    finish_cycles: u64,
}

impl Channel {
    fn new(finish_cycles: u64) -> Self {
        Self { transfers: Vec::new(), finish_cycles }
    }

    /// When at most `open` transfers are unfinished.
    fn down_to(&self, open: usize) -> u64 {
        let last_awaited = self.transfers.len().checked_sub(open + 1);
        last_awaited.map_or(0, |index| self.transfers[index].end + self.finish_cycles)
    }

    /// When the queue has room for another transfer.
    fn room_at(&self) -> u64 {
        self.transfers.len().checked_sub(QUEUED).map_or(0, |index| self.transfers[index].dequeued)
    }

    /// The transfers whose data has not all moved at `time`.
    fn moving_after(&mut self, time: u64) -> &mut [TimedTransfer] {
        let first = self.transfers.partition_point(|transfer| transfer.end <= time);
        &mut self.transfers[first..]
    }

    /// Puts off all data that would move between `from` and `to`, while the pipeline needs the scratchpad's port.
    fn pause(&mut self, from: u64, to: u64) {
        let mut port_free = to;
        for transfer in self.moving_after(from) {
            let cycles_left = transfer.end - transfer.start.max(from);
            transfer.start = transfer.start.max(port_free);
            transfer.end = transfer.start + cycles_left;
            port_free = transfer.end;
        }
    }
}

struct AxiModel<'a> {
    chip: &'a Chip,
    /// The example's tokens.
    length: usize,
    walker: WalkerModel,
    loads: Channel,
    stores: Channel,
    /// When the sequencer first offered each instruction so far.
    offered: Vec<u64>,
    /// When the last group of instructions that was asked for has arrived.
    fetched: u64,
    /// The count of cycles that computations have lost to the pipeline, and not to memory.
    pipeline_waits: u64,
}

/// The cycles from the first of `entries` until the last of them, which is a jump, has been taken.
pub fn cycles(chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
    let mut model = AxiModel {
        chip,
        length,
        walker: WalkerModel::default(),
        loads: Channel::new(END_CYCLES),
        // A store is finished only once the memory has answered it.
        stores: Channel::new(TYPICAL_LATENCY + END_CYCLES),
        offered: Vec::new(),
        fetched: 0,
        pipeline_waits: 0,
    };
    for Entry { instruction, .. } in entries {
        model.fetch();
        match instruction {
            Instruction::Compute(compute) => model.compute(compute),
            Instruction::Transfer(transfer) => model.transfer(transfer),
            _ => model.walker.offered += 1,
        }
    }
    let AxiModel { walker, stores, pipeline_waits, .. } = model;
    // The instruction after the jump waits for the last store. The wait for its own fetch hides that much of it.
    let last_store = stores.down_to(0).saturating_sub(TYPICAL_LATENCY);
    let idle = walker.offered.max(walker.now + 1).max(last_store) - walker.issues;
    let latency = pipeline_waits.min(idle);
    let transfers = entries.iter().filter_map(|entry| entry.instruction.transfer());
    let half_lines: usize = transfers.map(|transfer| transfer.half_lines(length)).sum();
    Cycles {
        arithmetic: walker.issues as f64,
        memory: (idle - latency) as f64,
        latency: latency as f64,
        bus_bytes: (entries.len() * chip.encoding().stride() + half_lines * chip.half_line_bytes()) as f64,
    }
}

impl AxiModel<'_> {
    fn beats_a_half_line(&self) -> u64 {
        (self.chip.half_line_bytes() / bus_bytes(self.chip)) as u64
    }

    /// Waits until the next instruction has arrived. The fetcher brings them in groups of [`FETCH_BLOCK`].
    fn fetch(&mut self) {
        let index = self.offered.len();
        if index.is_multiple_of(FETCH_BLOCK) {
            // The fetcher asks for a group when the sequencer has left an earlier one, which makes room for it.
            let making_room = index.checked_sub(FETCHED - FETCH_BLOCK);
            let asked = making_room.and_then(|earlier| self.offered.get(earlier)).copied().unwrap_or(0);
            // The group arrives behind the bursts of the load that is under way, and delays every later load.
            let most_beats_ahead = (OPEN_BURSTS * longest_burst(self.chip)) as u64 * self.beats_a_half_line();
            let under_way = self.loads.moving_after(asked).first().filter(|load| load.dequeued <= asked);
            let bus_free = under_way.map_or(0, |load| load.end.min(asked + most_beats_ahead));
            let start = (asked + ROUND_TRIP_CYCLES).max(bus_free).max(self.fetched);
            let beats = (FETCH_BLOCK * self.chip.encoding().stride() / bus_bytes(self.chip)) as u64;
            self.loads.moving_after(start).iter_mut().for_each(|load| load.end += beats);
            self.fetched = start + beats;
        }
        self.walker.offered = self.walker.offered.max(self.fetched);
        self.offered.push(self.walker.offered);
    }

    fn transfer(&mut self, transfer: &LineTransfer) {
        let rows = transfer.rows_moved(self.length);
        let bursts = (rows.div_ceil(longest_burst(self.chip)) * transfer.panels) as u64;
        let half_lines = transfer.half_lines(self.length) as u64;
        let data_beats = half_lines * self.beats_a_half_line();
        // Short bursts cannot fill the bus, since only so many may be under way at once.
        let least_cycles = bursts * ROUND_TRIP_CYCLES / OPEN_BURSTS as u64;

        let stores_done = self.stores.down_to(transfer.open.stores);
        let mut ready = self.walker.offered.max(self.walker.end_of_wait(transfer.wait));
        ready = ready.max(self.loads.down_to(transfer.open.loads));
        let (channel, latency, beats) = match transfer.direction {
            // A load waits for its stores in the queue, so the sequencer goes on meanwhile.
            TransferDirection::Load => (&mut self.loads, TYPICAL_LATENCY, data_beats),
            TransferDirection::Store => {
                ready = ready.max(stores_done);
                (&mut self.stores, 0, data_beats + bursts * STORE_GAP_CYCLES)
            }
        };
        let queued = (ready + SETTLING).max(channel.room_at());
        self.walker.offered = queued + 1;

        // A transfer leaves the queue once the one before has asked for its last burst.
        let previous = channel.transfers.last();
        let previous_asked = previous
            .map_or(0, |previous| previous.dequeued.max(previous.end.saturating_sub(START_CYCLES + latency)));
        let dequeued = queued.max(stores_done).max(previous_asked);
        let start = (dequeued + START_CYCLES + latency).max(previous.map_or(0, |previous| previous.end));
        let end = start + beats.max(least_cycles);
        channel.transfers.push(TimedTransfer { dequeued, start, end, half_lines, rams: transfer.rams });
    }

    fn compute(&mut self, instruction: &Compute) {
        let Self { chip, length, ref mut walker, ref mut loads, ref mut stores, .. } = *self;
        let open = instruction.tile().open;
        walker.offered = walker.offered.max(loads.down_to(open.loads)).max(stores.down_to(open.stores));
        let could_start = walker.offered.max(walker.now);
        let counted_before = walker.issues + walker.memory_waits;
        walker.compute(chip, instruction, length);
        let start = walker.offered;
        let end = walker.now;
        let counted = walker.issues + walker.memory_waits - counted_before;
        self.pipeline_waits += (end - could_start).saturating_sub(counted);

        // Results go before loads at the write port, and addends before stores at their read port. So an instruction
        // that has a row of results in every cycle stops the transfers.
        if instruction.drained_rows(chip, length) >= instruction.issue_cycles(chip, length) {
            loads.pause(start, end);
            if instruction.operand(Port::Addend).rams != 0 {
                stores.pause(start, end);
            }
        }
        // Each line that a store reads from a RAM of the factors costs the walker a cycle.
        let lines_read_meanwhile = |store: &TimedTransfer| {
            let shared_cycles = store.end.min(end).saturating_sub(store.start.max(start));
            store.half_lines * shared_cycles / (store.end - store.start).max(1)
        };
        let rivals =
            stores.moving_after(start).iter().filter(|store| store.rams & instruction.factor_rams() != 0);
        let lost_cycles: u64 = rivals.map(lines_read_meanwhile).sum();
        walker.delay(lost_cycles);
        if let Some(retired) = walker.retired.last_mut() {
            *retired += lost_cycles;
        }
    }
}

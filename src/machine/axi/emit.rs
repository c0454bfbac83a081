//! Makes the program: each tile's instruction, the transfers that stand before it, and what each must wait for.
//!
//! A *tile* is the part of a graph node that one instruction computes. A *transfer* is a load into the scratchpad,
//! which is the chip's own RAM, or a store from it to the system's memory. A *window* is the scratchpad's copy of a
//! region of a tensor, and a *move* loads or stores one window. The system's memory has two *planes*, each with half a
//! word of an element, and a move is one transfer for each plane that it uses. A *line* is the words that the
//! scratchpad gives in one access, and a *half line* is one half of each of them. A *capture* copies a number, such as
//! the example's length, from the example's *slot* in memory into a register.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    hardware::FETCHED,
    homes,
    scratchpad::{After, Move, MoveOrder, Schedule, WindowSite},
    tiles::{Tile, TileWork, Tiles},
};
use crate::{
    compiler::{
        Entry, Home, Lowering, MemoryMap, Program, Section, Sizing, capture, check_program, slot_line_of,
    },
    config::Config,
    error::refuse,
    graph::{Role, TensorId},
    isa::{
        AddressMap, AddressOffset, Capture, Compute, Elements, Extension, Field, Half, Instruction,
        LineTransfer, Loop, LoopRange, OpenTransfers, Placement, Port, SlotLine, TileFields,
        TransferDirection,
        host::{PAGE_BITS, WordRegister},
    },
};

/// A training step starts at this instruction, after the one that checks the chip's ID.
const STEP_START: usize = 1;

pub fn program(
    config: &Config,
    tiles: &Tiles,
    schedule: &Schedule,
    lowering: &Lowering,
    sizing: Sizing,
) -> Result<Program> {
    let chip = lowering.chip;
    let encoding = chip.encoding();
    let (mut map, plane_lines) = homes::allocate(tiles, lowering);
    if map.queue.placement.pitch >= 1 << chip.pitch_bits() {
        refuse!("the queue is too long for an instruction to address: lower hardware.queue");
    }
    let mut entries = Emitter::entries(tiles, schedule, lowering, &map, plane_lines)?;
    check_program(chip, entries.len(), sizing == Sizing::Made)?;
    let target_bits = encoding.place(Field::Immediate).map_or(0, |(_, bits)| bits);
    if entries
        .iter()
        .filter_map(|entry| entry.instruction.jump_target())
        .any(|target| target >> target_bits > 0)
    {
        refuse!("the start of a step has too many tiles to jump over: raise hardware.scratchpad_bytes");
    }

    // The data follows the program, after a gap, since the chip fetches beyond the last instruction.
    let data = ((entries.len() + FETCHED) * encoding.stride()).next_multiple_of(1 << PAGE_BITS);
    for entry in &mut entries {
        if let Instruction::Transfer(transfer) = &mut entry.instruction {
            transfer.address += data / chip.half_line_bytes();
        }
    }
    let data_bytes = chip.bytes_of(map.lines);
    map.lines += data / chip.bytes_of(1);
    let limit = chip.machine().memory().most_bytes();
    let most = config.hardware.memory_bytes.unwrap_or(limit);
    if data + data_bytes > most {
        let advice = if most < limit { "raise hardware.memory_bytes, or " } else { "" };
        refuse!(
            "the model needs {} bytes of memory, and may have {most}: {advice}make the model smaller",
            data + data_bytes
        );
    }
    let addresses = AddressMap {
        program: 0,
        data,
        data_bytes,
        bits: (WordRegister::all(chip.machine().has_scratchpad()).len() * AddressMap::WORD_BYTES).ilog2(),
        elements: Elements::Planes {
            stride: plane_lines * chip.half_line_bytes(),
            bytes: chip.half_bits() as usize / 8,
            narrow: 1,
            wide: 2,
        },
    };
    Ok(Program::new(addresses, chip.clone(), entries, map))
}

struct Emitter<'a> {
    lowering: &'a Lowering<'a>,
    map: &'a MemoryMap,
    /// The half lines from the first plane of the system's memory to the second.
    plane_lines: usize,
    entries: Vec<Entry>,
    /// The first tile since the scratchpad was last empty. A jump may lead there, so the compiler does not know
    /// what ran before it, and every later instruction waits for all of that.
    first_tile: usize,
    loads: TransferCount,
    stores: TransferCount,
}

/// Counts the transfer instructions of one direction.
#[derive(Default)]
struct TransferCount {
    so_far: usize,
    /// The count when the scratchpad was last empty.
    before_first_tile: usize,
    /// The count just after each move's instructions.
    after_move: BTreeMap<MoveOrder, usize>,
}

impl TransferCount {
    /// How many of the transfers so far may be unfinished, if the move `awaited` must have finished.
    /// Transfers of one direction finish in order.
    fn open_after(&self, awaited: Option<MoveOrder>) -> usize {
        let finished = awaited.map_or(0, |order| self.after_move[&order]).max(self.before_first_tile);
        (self.so_far - finished).min(Instruction::MAX_OPEN)
    }
}

impl<'a> Emitter<'a> {
    fn entries(
        tiles: &Tiles,
        schedule: &Schedule,
        lowering: &'a Lowering,
        map: &'a MemoryMap,
        plane_lines: usize,
    ) -> Result<Vec<Entry>> {
        let mut emitter = Self {
            lowering,
            map,
            plane_lines,
            entries: vec![Entry::control(Section::Prologue, Instruction::CheckId(lowering.chip.id()))],
            first_tile: 0,
            loads: TransferCount::default(),
            stores: TransferCount::default(),
        };
        let mut moves = Vec::from_iter(&schedule.moves);
        // Before a tile, stores come first: between two sections, they end the one and the loads begin the other.
        // But a store may wait for the load of a token's row before the same tile. The transfers there keep
        // the order in which they were scheduled, in which each follows all that it waits for.
        let waits_for_load = |one: &&Move| {
            one.direction == TransferDirection::Store
                && one.after.load.is_some_and(|load| load.before_tile == one.order.before_tile)
        };
        let in_order = BTreeSet::from_iter(
            schedule.moves.iter().filter(waits_for_load).map(|one| one.order.before_tile),
        );
        moves.sort_by_key(|one| {
            let goes_last =
                one.direction == TransferDirection::Load && !in_order.contains(&one.order.before_tile);
            (one.order.before_tile, goes_last, one.order.number)
        });
        let mut moves = moves.into_iter().peekable();
        let mut index = 0;
        let mut example_start = 0;
        for section in Section::ALL {
            // The backward pass takes over the scratchpad from the forward pass. The other sections find it empty.
            if section != Section::Backward {
                emitter.first_tile = index;
                emitter.loads.before_first_tile = emitter.loads.so_far;
                emitter.stores.before_first_tile = emitter.stores.so_far;
            }
            if section == Section::Forward {
                example_start = emitter.entries.len();
            }
            loop {
                let tile = tiles.all.get(index).filter(|tile| tile.section == section);
                let is_due = |one: &&Move| {
                    one.order.before_tile == index
                        && (tile.is_some() || one.direction == TransferDirection::Store)
                };
                while let Some(one) = moves.next_if(is_due) {
                    emitter.add_move(one, section, &tiles.all[one.serves]);
                }
                let Some(tile) = tile else { break };
                let (sites, after) = &schedule.tiles[index];
                emitter.add_tile(tile, index, sites, *after)?;
                index += 1;
            }
            let end = match section {
                Section::Prologue => continue,
                Section::Forward => Instruction::EndForward,
                Section::Backward => Instruction::EndExample { target: example_start },
                Section::Epilogue => Instruction::EndStep { target: STEP_START },
            };
            emitter.entries.push(Entry::control(section, end));
        }
        Ok(emitter.entries)
    }

    /// The [`Compute::wait`] of an instruction that is the tile `index`, or that stands just before that tile.
    fn wait(&self, after: After, index: usize) -> u32 {
        let first_unawaited = after.tile.map_or(0, |tile| tile + 1).max(self.first_tile);
        (index + 1 - first_unawaited).min(Instruction::MAX_WAIT as usize) as u32
    }

    fn open_transfers(&self, after: After) -> OpenTransfers {
        OpenTransfers {
            loads: self.loads.open_after(after.load),
            stores: self.stores.open_after(after.store),
        }
    }

    fn add_tile(
        &mut self,
        tile: &Tile,
        index: usize,
        sites: &[Option<WindowSite>; 4],
        after: After,
    ) -> Result<()> {
        let mut compute = self.compute(tile, sites)?;
        let is_capture = compute.capture != Capture::None;
        let previous = self.entries.iter().rfind(|entry| entry.instruction.transfer().is_none());
        let follows_capture = previous
            .and_then(|entry| entry.instruction.compute())
            .is_some_and(|previous| previous.capture != Capture::None);
        // The first node after the captures needs their registers, so it waits for all of them.
        compute.wait = if follows_capture && !is_capture { 1 } else { self.wait(after, index) };
        compute.extension =
            Extension::Tile(TileFields { open: self.open_transfers(after), ..compute.tile() });
        let source = tile.task().filter(|_| !is_capture).map(|task| task.source);
        self.entries.push(Entry {
            instruction: Instruction::Compute(compute),
            section: tile.section,
            source,
        });
        Ok(())
    }

    /// Where a window's whole tensor would start in the scratchpad, so that the loops' indices reach the window.
    fn home(&self, WindowSite { region, first, footprint }: &WindowSite) -> Home {
        let chip = self.lowering.chip;
        let skipped = region.rows.start / chip.side * chip.side + (region.panels.start << footprint.pitch);
        let line = *first as i64 - skipped as i64;
        Home {
            placement: Placement {
                line,
                pitch: footprint.pitch,
                half: footprint.half,
                ..Placement::default()
            },
            rams: 1 << (first / chip.rams()[0]),
            is_paired: false,
        }
    }

    /// A tile's instruction, without its waits.
    fn compute(&self, tile: &Tile, sites: &[Option<WindowSite>; 4]) -> Result<Compute> {
        let Lowering { graph, chip, .. } = *self.lowering;
        let home = |port: Port| sites[port as usize].as_ref().map_or(Home::default(), |site| self.home(site));
        let in_slot = |mut home: Home, line: SlotLine| {
            home.placement.line += line as i64;
            home
        };
        let captured = |register, line| {
            let Home { placement, rams, .. } = in_slot(home(Port::Addend), line);
            capture(register, placement, rams, chip)
        };
        Ok(match &tile.work {
            TileWork::Capture(register, line) => captured(*register, *line),
            TileWork::Token { position, .. } => {
                let mut instruction = captured(Capture::Key, SlotLine::Tokens);
                instruction.operands.iter_mut().for_each(|operand| operand.column = Some(Loop::Row));
                Compute {
                    rows: LoopRange { start: *position, last: *position, ..LoopRange::default() },
                    // Beyond the example's end the slot may hold any number, which may saturate.
                    quiet: true,
                    ..instruction
                }
            }
            TileWork::Node { task, plan } => {
                self.lowering.lower_as(task, *plan, |port, id: TensorId| match graph[id].role {
                    Role::Input(input) => in_slot(home(port), slot_line_of(input)),
                    _ => home(port),
                })?
            }
        })
    }

    /// Adds one transfer for each plane of a move. `serves` is the tile that the move is for.
    fn add_move(&mut self, one: &Move, section: Section, serves: &Tile) {
        let Lowering { graph, chip, .. } = *self.lowering;
        let region = &one.site.region;
        let mut panels = region.panels.clone();
        let mut rows = LoopRange {
            start: region.rows.start,
            last: region.rows.end - 1,
            per_token: graph[region.tensor].rows.per_token,
            over_queries: false,
        };
        let mut system = self.map.homes[region.tensor.0].placement;
        let mut system_row = rows.start;
        let mut offset = AddressOffset::None;
        if let Some((table, position)) = one.token {
            // A token's row of the table fills one row of the window, in the columns that the tile computes.
            let columns = serves.task().expect("a token's tile has a task").node.columns;
            panels = columns.start / chip.side..columns.end.div_ceil(chip.side);
            rows = LoopRange { start: position, last: position, per_token: true, over_queries: false };
            system = self.map.homes[table.0].placement;
            system_row = 0;
            offset = AddressOffset::Token;
        } else if matches!(graph[region.tensor].role, Role::Input(_)) {
            // A slot moves whole, from its first line on.
            system = self.map.slot_line(SlotLine::Tokens);
            system_row = 0;
            offset = AddressOffset::Slot;
        }
        let first_line = |placement: Placement, row: usize| {
            placement.line + (row + (panels.start << placement.pitch)) as i64
        };
        let Home { placement: window, rams, .. } = self.home(&one.site);
        // The first plane has the high half of a wide element, or the whole of a narrow one.
        let halves = if window.half == Half::Both { vec![Half::High, Half::Low] } else { vec![window.half] };
        for (plane, half) in halves.into_iter().enumerate() {
            let transfer = LineTransfer {
                direction: one.direction,
                rows,
                panels: panels.len(),
                address: first_line(system, system_row) as usize + plane * self.plane_lines,
                offset,
                system_pitch: system.pitch,
                scratchpad: Placement { line: first_line(window, rows.start), half, ..window },
                rams,
                wait: self.wait(one.after, one.order.before_tile),
                open: self.open_transfers(one.after),
            };
            let source = serves.task().map(|task| task.source);
            self.entries.push(Entry { instruction: Instruction::Transfer(transfer), section, source });
            let count =
                if one.direction == TransferDirection::Load { &mut self.loads } else { &mut self.stores };
            count.so_far += 1;
            count.after_move.insert(one.order, count.so_far);
        }
    }
}

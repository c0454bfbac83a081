//! A simulated chip, and the host that feeds it.
//!
//! The queue is the part of the chip's memory that holds examples, each in a slot. A run lasts from one start of the
//! chip until it halts. The harness is the code in the simulator that clocks the test bench. In a watched run it
//! reports each store to memory, and each burst of an external memory.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fs,
    ops::Range,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use anyhow::Result;

use super::{
    bench::{self, Options, UnderTest},
    commands::{Commands, Event, Word},
    coverage::{self, Coverage},
    link::Host,
    process::SimulatorProcess,
    profile::Profile,
};
use crate::{
    config::{Config, Train},
    data::Example,
    engine::Tensors,
    error::Failure,
    graph::{Graph, TensorId},
    host::{Slot, value_of},
    isa::{
        AddressMap, HostBytes,
        host::{PROTOCOL, control, status},
    },
    machine::{Chip, Program},
};

/// While stores are watched, the clock runs this many cycles at a time, which limits the events that pile up.
const WATCHED_CYCLES: u64 = 1000;
/// The cycles that one command clocks when stores are not watched. A run is stopped, and a harness notices that its
/// host has died, only between two such commands.
const UNWATCHED_CYCLES: u64 = 1 << 17;
/// The same for a netlist, which is a hundred times slower.
const UNWATCHED_NETLIST_CYCLES: u64 = 1000;
/// A tensor of at most so many elements is read as [`Host::for_few_bytes`] says.
const FEW_ELEMENTS: usize = 16;

pub struct Session {
    pub(super) program: Arc<Program>,
    chip: Chip,
    pub(super) graph: Graph,
    train: Train,
    process: SimulatorProcess,
    host: Host,
    /// See [`Options::stop`].
    stop: Arc<AtomicBool>,
    /// See [`Options::clocked_cycles`].
    clocked_cycles: Arc<AtomicU64>,
    unwatched_cycles: u64,
    profile: Profile,
    /// The slot of the chip's next example. It is `None` until the first run, which rewinds the queue.
    next_slot: Option<usize>,
    /// The slot of the example that ran last.
    last_slot: usize,
    /// At most how many times longer than usual the simulated memory makes a run.
    slowdown: u64,
    /// The words that the host has written to the queue of a chip with on-chip RAM, by address.
    queue_words: HashMap<usize, [u8; AddressMap::WORD_BYTES]>,
    run: CurrentRun,
    /// Stores and bursts that [`Self::next_event`] has yet to give.
    events: VecDeque<Event>,
    /// The tokens of the last forward pass, whose attention keys and values are still in the chip. Empty after a
    /// training step.
    cached_tokens: Vec<u32>,
    /// The number of calls of [`Self::logits_at`] so far.
    generated_tokens: u64,
    /// The cycles that those calls took.
    generating_cycles: u64,
    /// The cycles of all training steps so far.
    pub cycles: u64,
    /// The saturations that the chip has counted in all training steps so far.
    pub saturations: u64,
    /// Whether the chip's counter has ever stopped at its largest value, so that `saturations` is too low.
    pub saturations_overflowed: bool,
}

/// What the host knows of the run under way.
#[derive(Clone, Copy, Default)]
struct CurrentRun {
    is_busy: bool,
    is_watched: bool,
    /// The bench's count of busy cycles when the run started and, below, its latest count.
    first_cycle: u64,
    cycle: u64,
    /// A run that takes more cycles than this has hung.
    most_cycles: u64,
}

impl Session {
    /// Builds the simulation unless it is cached, and starts it.
    pub fn new(config: &Config, graph: &Graph, program: Program, options: &Options) -> Result<Self> {
        Ok(Self::several(1, config, graph, program, options)?.remove(0))
    }

    /// Starts `count` simulations of the same chip.
    pub fn several(
        count: usize,
        config: &Config,
        graph: &Graph,
        program: Program,
        options: &Options,
    ) -> Result<Vec<Self>> {
        let processes = bench::start(count, config, graph.positions.end, &program, options)?;
        let chip = program.chip();
        let program = Arc::new(program);
        let is_netlist = matches!(options.design, UnderTest::Netlist(_));
        let host = match Host::of(&chip, options.load_over_link) {
            Host::Link if is_netlist && !options.load_over_link => Host::LinkAndBackDoor,
            host => host,
        };
        let session = |process| Self {
            process,
            profile: Profile::new(&program),
            program: Arc::clone(&program),
            chip: chip.clone(),
            graph: graph.clone(),
            train: config.train.clone(),
            host,
            clocked_cycles: Arc::clone(&options.clocked_cycles),
            unwatched_cycles: if is_netlist { UNWATCHED_NETLIST_CYCLES } else { UNWATCHED_CYCLES },
            stop: Arc::clone(&options.stop),
            next_slot: None,
            last_slot: 0,
            slowdown: if chip.simulation().has_dram { options.dram.slowdown() } else { 1 },
            queue_words: HashMap::new(),
            run: CurrentRun::default(),
            events: VecDeque::new(),
            cached_tokens: Vec::new(),
            generated_tokens: 0,
            generating_cycles: 0,
            cycles: 0,
            saturations: 0,
            saturations_overflowed: false,
        };
        Ok(processes.into_iter().map(session).collect())
    }

    /// Powers the chip up, and loads the program, the weights and the optimizer's state. Call it first.
    pub fn load(&mut self, tensors: &Tensors) -> Result<()> {
        let mut commands = Commands::default();
        Host::power_up(&mut commands, &self.program);
        self.exchange(&mut commands)?;
        self.next_slot = None;
        let expected = u64::from(PROTOCOL) << 16 | u64::from(self.chip.id());
        let found = self.register(Host::ask_id, "ID")?;
        if found != expected {
            let ids = format!(
                "the chip's ID and protocol read {found:#08x}, and this config's are {expected:#08x}"
            );
            return Err(Failure::Check(format!("{ids}: is the Verilog that of another config?")).into());
        }
        // Each block is sent alone, so that a large model is not held twice.
        let blocks = self.program.load_blocks(&self.graph, tensors)?;
        blocks.into_iter().try_for_each(|block| self.write(&[block]))
    }

    /// Replaces the weights that learn and the optimizer's state. The queue, and the counts of cycles and saturations,
    /// start anew.
    pub fn reload(&mut self, tensors: &Tensors) -> Result<()> {
        for id in Vec::from_iter(self.graph.persistent()) {
            self.write(&self.program.value_blocks(&self.graph, id, tensors)?)?;
        }
        self.next_slot = None;
        self.cycles = 0;
        self.saturations = 0;
        self.saturations_overflowed = false;
        Ok(())
    }

    /// A tensor's [units](crate::host::units_of) as the host reads them back, row after row. An element with an unknown
    /// bit is `None`.
    pub fn units(&mut self, id: TensorId) -> Result<Vec<Option<i32>>> {
        self.units_of_rows(id, 0..self.graph[id].rows.end)
    }

    fn units_of_rows(&mut self, id: TensorId, rows: Range<usize>) -> Result<Vec<Option<i32>>> {
        let host = if self.graph[id].len() <= FEW_ELEMENTS { self.host.for_few_bytes() } else { self.host };
        let mut commands = Commands::default();
        let mut ranges = self.program.blank_row_blocks(&self.graph, id, rows.clone(), self.last_slot);
        ranges.iter().for_each(|range| host.read(&mut commands, range));
        let answers = self.exchange(&mut commands)?;
        let mut decode = |part| {
            let mut answers = answers.iter().copied();
            ranges.iter_mut().for_each(|range| host.fill(range, &mut answers, part));
            self.program.read_rows(&self.graph, id, rows.clone(), &ranges)
        };
        let units = decode(|word| word.bits);
        let unknown = decode(|word| word.unknown);
        Ok(units.into_iter().zip(unknown).map(|(units, unknown)| (unknown == 0).then_some(units)).collect())
    }

    /// Runs the forward pass alone, and gives the logits as [`Engine::forward`](crate::engine::Engine::forward) does.
    pub fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        self.run_forward(example, false)?;
        self.logit_rows(self.graph.logit_rows(example.length()))
    }

    /// The logits at one position. If that is the last position, and the previous forward pass had the same tokens
    /// before it, then the chip computes that position alone.
    pub fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        let follows = position + 1 == tokens.len()
            && !self.cached_tokens.is_empty()
            && self.cached_tokens.starts_with(&tokens[..position]);
        self.run_forward(&Example::unscored(tokens), follows && self.program.keeps_keys(&self.graph))?;
        self.generated_tokens += 1;
        self.generating_cycles += self.run.cycle - self.run.first_cycle;
        self.logit_rows(position..position + 1)
    }

    /// The mean cycles of a call of [`Self::logits_at`].
    pub fn cycles_per_generated_token(&self) -> Option<f64> {
        (self.generated_tokens > 0).then(|| self.generating_cycles as f64 / self.generated_tokens as f64)
    }

    fn run_forward(&mut self, example: &Example, is_newest_alone: bool) -> Result<()> {
        let slot = Slot::for_forward_pass(&self.train, example);
        self.start(
            &[slot],
            1,
            1 << control::FORWARD_ONLY | u32::from(is_newest_alone) << control::NEWEST,
            false,
        )?;
        example.tokens.clone_into(&mut self.cached_tokens);
        self.wait()
    }

    /// The number of steps whose examples fit in the queue together.
    pub fn steps_in_a_run(&self) -> usize {
        self.program.queue_slots() / self.train.batch
    }

    /// Takes one step for each batch. The chip halts only when it has used up its queue, which the host then refills.
    pub fn steps(&mut self, first: u64, batches: &[Vec<Example>]) -> Result<()> {
        let steps_in_a_run = self.steps_in_a_run();
        for (first, batches) in (first..).step_by(steps_in_a_run).zip(batches.chunks(steps_in_a_run)) {
            self.start_steps(first, batches, false)?;
            self.finish_steps()?;
        }
        Ok(())
    }

    /// Starts at most [`Self::steps_in_a_run`] steps. If `is_watched`, [`Self::next_event`] then gives their
    /// stores.
    pub(super) fn start_steps(
        &mut self,
        first: u64,
        batches: &[Vec<Example>],
        is_watched: bool,
    ) -> Result<()> {
        let slots = Slot::of_steps(&self.train, first, batches);
        self.cached_tokens.clear();
        batches.iter().for_each(|batch| self.profile.add_step(batch));
        self.start(&slots, batches.len() as u32, 0, is_watched)?;
        self.next_slot = self.next_slot.map(|slot| (slot + slots.len()) % self.program.queue_slots());
        Ok(())
    }

    /// The next store or burst of a watched run, or `None` once the chip has halted.
    pub(super) fn next_event(&mut self) -> Result<Option<Event>> {
        while self.events.is_empty() && self.run.is_busy {
            self.clock(WATCHED_CYCLES)?;
        }
        Ok(self.events.pop_front())
    }

    pub(super) fn finish_steps(&mut self) -> Result<()> {
        self.wait()?;
        self.cycles = self.training_cycle(self.run.cycle);
        self.run.first_cycle = self.run.cycle;
        let saturations = self.register(Host::ask_saturations, "saturation count")?;
        self.saturations += saturations;
        self.saturations_overflowed |= saturations == self.chip.most_saturations();
        Ok(())
    }

    /// Converts the bench's count of cycles during the current run to a count of training cycles, like
    /// [`Self::cycles`].
    pub(super) fn training_cycle(&self, bench_cycle: u64) -> u64 {
        self.cycles + bench_cycle.saturating_sub(self.run.first_cycle)
    }

    /// The number of training cycles up to now, including those of the current run.
    pub(super) fn latest_cycle(&self) -> u64 {
        self.training_cycle(self.run.cycle)
    }

    /// Where the cycles of the training steps went. Call it before any forward pass alone, whose cycles would count
    /// too.
    pub fn profile(&mut self) -> Result<Vec<super::ProfileRow>> {
        Self::joint_profile(std::slice::from_mut(self))
    }

    /// The [profile](Self::profile) of a run whose steps were shared among `sessions`.
    pub fn joint_profile(sessions: &mut [Self]) -> Result<Vec<super::ProfileRow>> {
        let Some(first) = sessions.first() else { return Ok(Vec::new()) };
        let mut profile = Profile::new(&first.program);
        // A chip that was never loaded has never been reset, so its counts mean nothing.
        for session in sessions.iter_mut().filter(|session| session.next_slot.is_some()) {
            session.exchange(Commands::default().report())?;
            profile.add(&session.profile);
        }
        Ok(profile.rows(&sessions[0].program, &sessions[0].graph))
    }

    /// Ends a simulation that was started with [`Options::wave`], and saves its waveform. Gives `false` if there is
    /// none, which happens when the simulation hangs at once.
    pub fn save_wave(&mut self, path: &Path) -> Result<bool> {
        let wave = self.process.finish("wave.vcd")?;
        if !fs::metadata(&wave).is_ok_and(|file| file.len() > 0) {
            return Ok(false);
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let copy = tempfile::NamedTempFile::new_in(folder)?;
        fs::copy(wave, copy.path())?;
        copy.persist(path)?;
        Ok(true)
    }

    /// Ends a simulation that was started with [`Options::coverage`].
    pub fn coverage(&mut self) -> Result<BTreeMap<String, Coverage>> {
        Ok(coverage::by_file(&fs::read_to_string(self.process.finish("coverage.dat")?)?))
    }

    fn start(&mut self, slots: &[Slot], steps: u32, flags: u32, is_watched: bool) -> Result<()> {
        let flags = flags | u32::from(self.next_slot.is_none()) << control::REWIND;
        let first = *self.next_slot.get_or_insert(0);
        let (before_end, wrapped) = slots.split_at(slots.len().min(self.program.queue_slots() - first));
        for (first, slots) in [(first, before_end), (0, wrapped)] {
            if !slots.is_empty() {
                self.refill(self.program.queue_blocks(&self.graph, first, slots))?;
            }
        }
        let first_cycle = self.exchange(Commands::default().cycles().watch(is_watched))?[0].bits;
        let longest = slots.iter().map(|slot| slot.example.length()).max().unwrap_or(1);
        let most_cycles = self.slowdown * self.program.most_cycles(longest) * slots.len() as u64;
        self.last_slot = (first + slots.len() - 1) % self.program.queue_slots();
        self.run = CurrentRun { is_busy: true, is_watched, first_cycle, cycle: first_cycle, most_cycles };
        let mut commands = Commands::default();
        self.host.start(&mut commands, steps, flags);
        self.exchange(&mut commands).map(drop)
    }

    fn clock(&mut self, cycles: u64) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Failure::Interrupted("the simulation was stopped".into()).into());
        }
        let CurrentRun { first_cycle, cycle, most_cycles, .. } = self.run;
        if cycle - first_cycle >= most_cycles {
            return Err(Failure::Check(format!(
                "the chip hangs: it is still busy after {most_cycles} cycles"
            ))
            .into());
        }
        let answers = self.exchange(Commands::default().run(cycles).cycles())?;
        let busy = answers[0].known().ok_or_else(|| unknown("`busy` pin"))?;
        self.run.is_busy = busy != 0;
        self.run.cycle = answers[1].bits;
        self.clocked_cycles.store(self.latest_cycle(), Ordering::Relaxed);
        Ok(())
    }

    /// Runs the clock until the chip halts, which it must do without a fault.
    pub(super) fn wait(&mut self) -> Result<()> {
        self.run.is_watched = false;
        self.events.clear();
        self.exchange(Commands::default().watch(false))?;
        while self.run.is_busy {
            self.clock(self.run.most_cycles.min(self.unwatched_cycles))?;
        }
        let problem = match self.register(Host::ask_status, "status")? {
            status if status == 1 << status::DONE => return Ok(()),
            status if status & 1 << status::FAULT != 0 => {
                let error = if self.chip.simulation().has_dram {
                    self.register(Host::ask_bus_error, "bus error")?
                } else {
                    0
                };
                let cause = if error == 0 {
                    String::new()
                } else {
                    format!(": its memory gave an error at {:#x}", error - 1)
                };
                format!("the chip halted with a fault{cause}")
            }
            status => format!("the chip halted with the status {status:#05b}, which is not \"done\""),
        };
        Err(Failure::Check(problem).into())
    }

    fn logit_rows(&mut self, rows: Range<usize>) -> Result<Vec<f64>> {
        let units = self.units_of_rows(self.graph.logits, rows)?;
        let tensor = &self.graph[self.graph.logits];
        let values: Option<_> = units.iter().map(|&units| Some(value_of(tensor, units?))).collect();
        values.ok_or_else(|| unknown(&tensor.name))
    }

    fn register(&mut self, ask: fn(Host, &mut Commands), name: &str) -> Result<u64> {
        let mut commands = Commands::default();
        ask(self.host, &mut commands);
        Host::number(&self.exchange(&mut commands)?).ok_or_else(|| unknown(name))
    }

    /// Writes slots of the queue. Over Wishbone it writes only the words that change, since most of a slot stays
    /// the same and each word takes five simulated cycles.
    fn refill(&mut self, ranges: Vec<HostBytes>) -> Result<()> {
        if self.host != Host::Wishbone {
            return self.write_as(self.host.for_few_bytes(), &ranges);
        }
        let mut changed = Vec::new();
        for HostBytes { address, bytes } in ranges {
            for (address, &word) in (address..).step_by(AddressMap::WORD_BYTES).zip(bytes.as_chunks().0) {
                if self.queue_words.insert(address, word) != Some(word) {
                    changed.push(HostBytes { address, bytes: word.into() });
                }
            }
        }
        self.write(&changed)
    }

    fn write(&mut self, ranges: &[HostBytes]) -> Result<()> {
        self.write_as(self.host, ranges)
    }

    fn write_as(&mut self, host: Host, ranges: &[HostBytes]) -> Result<()> {
        let mut commands = Commands::default();
        ranges.iter().for_each(|range| host.write(&mut commands, range));
        self.exchange(&mut commands).map(drop)
    }

    pub(crate) fn exchange(&mut self, commands: &mut Commands) -> Result<Vec<Word>> {
        let mut events = Vec::new();
        let answers = self.process.exchange(commands, &mut events)?;
        for event in events {
            self.profile.observe(event, self.run.is_busy);
            self.events.extend(self.run.is_watched.then_some(event));
        }
        Ok(answers)
    }
}

fn unknown(what: &str) -> anyhow::Error {
    Failure::Check(format!("the chip's {what} is unknown (X)")).into()
}

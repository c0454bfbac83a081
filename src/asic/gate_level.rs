//! Simulates training on a netlist, and compares it with the golden model, the bit-exact software reference.

use std::{
    fs,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    activity::Probe,
    cells::netlist_cells,
    design::Design,
    flow::{Flow, log_progress, read_text},
    library::Library,
    vectors::tiny_job,
};
use crate::{
    checkpoint,
    isa::Link,
    machine::{compile, dense::Buses},
    process::Process,
    sim::{self, Options, Simulator},
    tools::{ICARUS, Tool},
    train::{Compared, Diff, Job, diff_observed, unobserved},
};

/// The second step reads the weights that the first one wrote.
const STEPS: u64 = 2;
/// The cycles between samples of the switching activity. A chip with Tiny Tapeout's pins takes far more cycles for a
/// step than one with a bus port, and so needs fewer samples.
const SPI_SAMPLE_PERIOD: u32 = 251;
const BUS_SAMPLE_PERIOD: u32 = 7;
const PROGRESS_PERIOD: Duration = Duration::from_secs(20);

/// The Icarus that can run the process's cell models. Debian and Ubuntu have no package of the newest.
pub fn icarus_for(process: &Process) -> Tool {
    let Some(oldest) = process.cells.oldest_icarus else { return ICARUS };
    Tool {
        version_arguments: ICARUS.version_arguments,
        oldest_version: Some(oldest),
        conda_package: Some("iverilog=13.0"),
        ..Tool::for_layout(ICARUS.program, "the foundry's cell models")
    }
}

/// A netlist of standard cells, from synthesis or after routing.
pub struct CellNetlist<'a> {
    pub flow: &'a Flow,
    pub design: &'a Design,
    library: &'a Library,
    text: &'a str,
}

impl<'a> CellNetlist<'a> {
    pub fn new(flow: &'a Flow, design: &'a Design, library: &'a Library, text: &'a str) -> Self {
        Self { flow, design, library, text }
    }

    /// Text that differs whenever the netlist or the job's first steps do.
    pub fn training_inputs(&self, job: &Job) -> String {
        let batches = job.dataset.batches(&job.config.train, 0..STEPS);
        let weights = checkpoint::weights_sha256(&job.tensors);
        format!("{} {} {weights} {} {batches:?}", self.text, job.config.to_toml(), job.first_step)
    }

    /// Trains the job's first steps on the netlist, and fails unless they are bit-exact. Also returns the Tcl that
    /// gives OpenSTA their switching activity.
    pub fn train_in_verilator(&self, job: &Job) -> Result<(Diff, String)> {
        log::info!("Training {STEPS} steps on the netlist, in Verilator");
        let samples = self.flow.folder().join("activity.txt");
        let cells = &self.design.process.cells;
        let probe = Probe::new(&netlist_cells(cells, self.text));
        // Both periods are primes, so that the samples do not keep hitting the same phase of one of the chip's
        // loops.
        let probed = match self.design.chip.link() {
            Link::Spi => probe.attach(self.text, "uo_out[0]", SPI_SAMPLE_PERIOD, &samples),
            Link::Wishbone => probe.attach(self.text, "busy", BUS_SAMPLE_PERIOD, &samples),
        };
        let mut sources = vec![
            ("cells.v".into(), self.library.verilog_models(cells, self.text)),
            ("netlist.v".into(), probed),
        ];
        sources.extend(self.design.ram_sources().chain(self.design.macro_models()).cloned());
        let trained = self.train(job, STEPS, sources, Simulator::Verilator)?;
        let activity = probe.annotations(&read_text(&samples)?)?;
        fs::remove_file(samples).ok();
        Ok((trained, activity))
    }

    /// The Verilog models of the cells in the PDK that LibreLane used, with a delay in each that holds state.
    pub fn pdk_models(&self) -> Result<String> {
        let Process { pdk, cells, .. } = self.design.process;
        let folder = self.flow.pdk_root()?.join(pdk);
        let primitives = cells.primitives.filter(|file| folder.join(file).exists());
        let mut models = String::from("`define FUNCTIONAL\n`define UNIT_DELAY #1\n");
        for file in primitives.iter().chain(cells.models) {
            for line in read_text(&folder.join(file))?.split_inclusive('\n') {
                let needs_delay =
                    cells.undelayed_primitives.iter().any(|name| line.trim_start().starts_with(name));
                models += &if needs_delay { line.replacen('(', "#1 (", 1) } else { line.into() };
            }
        }
        Ok(models)
    }

    /// Trains one step of a tiny model with these cell `models`, and fails unless it is bit-exact. Icarus starts every
    /// register as X, so this finds a missing reset.
    pub fn train_in_icarus(&self, job: &Job, models: &str) -> Result<Diff> {
        log::info!("Training a tiny model on the netlist, in Icarus");
        let mut sources = vec![("cells.v".into(), models.into()), ("netlist.v".into(), self.text.into())];
        sources.extend(self.design.macro_models().cloned());
        self.train(&tiny_job(&job.config, &self.design.chip)?, 1, sources, Simulator::Icarus)
    }

    fn train(
        &self,
        job: &Job,
        steps: u64,
        sources: Vec<(String, String)>,
        simulator: Simulator,
    ) -> Result<Diff> {
        let options = Options {
            design: sim::UnderTest::Netlist(sources),
            simulator,
            icarus: Some(icarus_for(self.design.process)),
            return_delay_ns: Options::TYPICAL_RETURN_DELAY_NS,
            ..Options::default()
        };
        // The simulator cannot watch each write to an on-chip RAM, since the RAM's port has lost its name in the
        // netlist.
        let compared = if job.simulation().has_device() { Compared::EveryResult } else { Compared::Weights };
        let clocked_cycles = Arc::clone(&options.clocked_cycles);
        let expected = expected_cycles(job, steps)?;
        let progress = || match clocked_cycles.load(Ordering::Relaxed) {
            0 => "compiling the netlist, and loading the model".into(),
            cycles => format!("trained for {cycles} of about {expected:.0} cycles"),
        };
        let trained =
            with_progress(progress, || diff_observed(job, steps, compared, options, None, &mut unobserved))?;
        trained.check()?;
        Ok(trained)
    }
}

/// The cycles of the job's first steps, by the chip's cycle model.
fn expected_cycles(job: &Job, steps: u64) -> Result<f64> {
    let train = &job.config.train;
    let batches = job.dataset.batches(train, 0..steps);
    let lengths = Vec::from_iter(batches.iter().flatten().map(|example| example.length()));
    let program = compile(&job.config, &job.graph, job.chip.as_ref())?;
    Ok(steps as f64 * program.mean_step_cycles(&lengths, train.batch, Buses::OneEach).total())
}

/// Does the `work`, and meanwhile shows the line that `progress` gives, once in each period.
fn with_progress<T>(progress: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PROGRESS_PERIOD) == Err(RecvTimeoutError::Timeout) {
                log_progress(started, &progress());
            }
        });
        // Dropping the sender ends the thread, even if the work panics.
        let _working = working;
        work()
    })
}

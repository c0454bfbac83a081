//! Trains a netlist against the golden model.

use std::{fs, path::Path};

use anyhow::Result;

use super::{
    activity::Probe,
    cells::netlist_cells,
    design::Design,
    flow::{Flow, read_text},
    library::Library,
    vectors::tiny_job,
};
use crate::{
    engine::{Engine, Golden},
    error::Failure,
    isa::Link,
    machine::compile,
    sim::{self, Options, Session, Simulator},
    train::{Diff, Job, diff},
};

const STEPS: u64 = 2;

pub struct Netlist<'a> {
    flow: &'a Flow,
    design: &'a Design,
    library: &'a Library,
    text: &'a str,
}

impl<'a> Netlist<'a> {
    pub fn new(flow: &'a Flow, design: &'a Design, library: &'a Library, text: &'a str) -> Self {
        Self { flow, design, library, text }
    }

    /// The job's first steps. Also gives the Tcl that annotates their activity, if they were bit-exact.
    pub fn train_in_verilator(&self, job: &Job) -> Result<(Diff, String)> {
        log::info!("Training {STEPS} steps on the netlist, in Verilator");
        let samples = self.flow.folder().join("activity.txt");
        let cells = &self.design.process.cells;
        let probe = Probe::new(&netlist_cells(cells, self.text));
        // The cycles between samples are primes, so that no loop of the chip keeps step with them.
        let probed = match self.design.chip.link() {
            Link::Spi => probe.attach(self.text, "uo_out[0]", 251, &samples),
            Link::Wishbone => probe.attach(self.text, "busy", 7, &samples),
        };
        let mut sources = vec![
            ("cells.v".into(), self.library.verilog_models(cells, self.text)),
            ("netlist.v".into(), probed),
        ];
        sources.extend(self.design.ram_sources().chain(self.design.macro_models()).cloned());
        let trained = train(job, STEPS, sources, Simulator::Verilator)?;
        let activity =
            if trained.bit_exact { probe.annotations(&read_text(&samples)?)? } else { String::new() };
        fs::remove_file(samples).ok();
        Ok((trained, activity))
    }

    /// A step of a tiny model on the PDK's own cell models, where all that is not reset starts unknown.
    pub fn train_in_icarus(&self, job: &Job) -> Result<Diff> {
        log::info!("Training a tiny model on the netlist, in Icarus");
        let mut models = String::from("`define FUNCTIONAL\n`define UNIT_DELAY #1\n");
        let resolved = self.flow.resolved()?;
        let files = resolved["CELL_VERILOG_MODELS"].as_array();
        for file in files.ok_or_else(|| Failure::Tool("LibreLane's settings name no cell models".into()))? {
            models += &read_text(Path::new(file.as_str().unwrap_or_default()))?;
        }
        let mut sources = vec![("cells.v".into(), models), ("netlist.v".into(), self.text.into())];
        sources.extend(self.design.macro_models().cloned());
        train(&tiny_job(&job.config, &self.design.chip)?, 1, sources, Simulator::Icarus)
    }
}

fn train(job: &Job, steps: u64, sources: Vec<(String, String)>, simulator: Simulator) -> Result<Diff> {
    let (design, return_delay_ns) = (sim::UnderTest::Netlist(sources), Options::TYPICAL_RETURN_DELAY_NS);
    let options = Options { design, simulator, return_delay_ns, ..Options::default() };
    let trained = if job.memory().has_device() {
        diff(job, steps, options, None)
    } else {
        read_back(job, steps, &options)
    };
    // A chip that fails as early as its power-up has failed this test, too.
    trained.or_else(|error| match error.downcast_ref() {
        Some(Failure::Check(failure)) => Ok(Diff { failure: Some(failure.clone()), ..Diff::default() }),
        _ => Err(error),
    })
}

/// The port of an on-chip RAM has no name in a netlist, so only the trained weights are compared.
fn read_back(job: &Job, steps: u64, options: &Options) -> Result<Diff> {
    let Job { config, dataset, graph, tensors, .. } = job;
    let batches = dataset.batches(&config.train, 0..steps);
    let mut golden = Golden::new(graph, &config.train);
    let mut session = Session::new(config, graph, compile(config, graph, job.chip.as_ref())?, options)?;
    golden.load(tensors)?;
    golden.steps(0, &batches)?;
    session.load(tensors)?;
    session.steps(0, &batches)?;
    let failure = session.compare_read_back(&mut golden, steps - 1).err().map(|error| error.to_string());
    let tokens = batches.iter().flatten().map(|example| example.tokens.len() as u64).sum();
    Ok(Diff {
        bit_exact: failure.is_none(),
        steps,
        tokens,
        cycles: session.cycles,
        failure,
        ..Diff::default()
    })
}

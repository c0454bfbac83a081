//! Simulates training on a netlist, and compares it with the golden model, the bit-exact software reference.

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
    error::Failure,
    isa::Link,
    sim::{self, Options, Simulator},
    train::{Compared, Diff, Job, diff_observed, unobserved},
};

/// The second step reads the weights that the first one wrote.
const STEPS: u64 = 2;
/// The cycles between samples of the switching activity. A chip with Tiny Tapeout's pins takes far more cycles for a
/// step than one with a bus port, and so needs fewer samples.
const SPI_SAMPLE_PERIOD: u32 = 251;
const BUS_SAMPLE_PERIOD: u32 = 7;

/// A netlist of standard cells, from synthesis or after routing.
pub struct CellNetlist<'a> {
    flow: &'a Flow,
    design: &'a Design,
    library: &'a Library,
    text: &'a str,
}

impl<'a> CellNetlist<'a> {
    pub fn new(flow: &'a Flow, design: &'a Design, library: &'a Library, text: &'a str) -> Self {
        Self { flow, design, library, text }
    }

    /// Trains the job's first steps on the netlist. Also returns the Tcl that gives OpenSTA their switching
    /// activity, which is empty unless the steps were bit-exact.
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
        let trained = train(job, STEPS, sources, Simulator::Verilator)?;
        let activity =
            if trained.bit_exact { probe.annotations(&read_text(&samples)?)? } else { String::new() };
        fs::remove_file(samples).ok();
        Ok((trained, activity))
    }

    /// Trains one step of a tiny model, with the PDK's own cell models. Icarus starts every register as X, so this
    /// finds a missing reset.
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
    let design = sim::UnderTest::Netlist(sources);
    let return_delay_ns = Options::TYPICAL_RETURN_DELAY_NS;
    let options = Options { design, simulator, return_delay_ns, ..Options::default() };
    // The simulator cannot watch each write to an on-chip RAM, since the RAM's port has lost its name in the netlist.
    let compared = if job.simulation().has_device() { Compared::EveryResult } else { Compared::Weights };
    let trained = diff_observed(job, steps, compared, options, None, &mut unobserved);
    // A check may fail during the chip's power-up, before any step. That counts as failed training too.
    trained.or_else(|error| match error.downcast_ref() {
        Some(Failure::Check(failure)) => Ok(Diff { failure: Some(failure.clone()), ..Diff::default() }),
        _ => Err(error),
    })
}

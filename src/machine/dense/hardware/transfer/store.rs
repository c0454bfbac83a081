//! The store unit.

use super::{
    super::{
        Blueprint,
        bus::{Granules, WRITE_TAG_BITS, longest_burst},
        control::{CurrentExample, JobReport, UnitJob},
        parts::{
            bits::join,
            counters::pulse,
            fields::field,
            fifo::{Fifo, FifoShape},
            float::HALFWORD,
            gearbox::Gearbox,
            stages::Stages,
        },
        scratchpad::{LinePlace, LineRead, line_type},
    },
    first_index, lines,
    panels::{self, ROW, RowRun},
    splitter,
};
use crate::{
    hdl::{BIT, Error, ports, unsigned},
    isa::dense::{DenseCore, Unit::Store, fields::transfer, timing::EARLY_SCRATCHPAD_READ},
};

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Store), prefix "job_";
    outputs report: JobReport();
    inputs example: CurrentExample();
    outputs burst: Granules(longest_burst(core), WRITE_TAG_BITS), prefix "burst_";
    input takes_burst: BIT;
    output has_beat: BIT;
    output beat: unsigned(core.bus_bits);
    input takes_beat: BIT;
    /// An instruction's last burst has had its response.
    input is_stored: BIT;
    outputs read: LineRead(core), prefix "read_";
    input is_granted: BIT;
    input line: line_type(core);
}

pub fn store_unit(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "store_unit",
        "Moves matrices from the scratchpad to memory. It writes whole rows of each panel, with zeros for the \
         halfwords that the scratchpad does not have.\n\n\
         \x20 panels -> splitter -> the bus\n\
         \x20 panels -> lines -> the scratchpad -> stored_fifo -> the bus",
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { job, example, .. } = ports;
    let panels = panels::panels(plan, Store)?.place(&m, "panels");
    let splitter = splitter::splitter(plan, Store)?.place(&m, "splitter");
    let lines = lines::lines(plan)?.place(&m, "lines");

    let instruction = job.instruction();
    let run = RowRun {
        valid: pulse("has_run", job.valid & !panels.ends_run),
        row: m.delay_when("row", job.valid, first_index(instruction, example)).resize(ROW.bits()),
        rows: job.turns,
        is_last: m.high(),
        at: LinePlace::of_window(plan.core, "window_", field(instruction, transfer::WINDOW), m.low()),
    };
    panels.connect(panels::Inputs {
        job,
        slot_address: example.slot_address,
        run,
        has_room: lines.has_room,
        is_splitter_ready: splitter.is_ready,
    });
    splitter.connect(splitter::Inputs { granules: panels.granules, takes_burst: ports.takes_burst });

    let reads = m.declare("reads", BIT);
    let mut stages = Stages::new("reads", reads);
    let mask = stages.carry("mask", lines.mask);
    stages.advance_to(EARLY_SCRATCHPAD_READ);
    let halfwords = ports.line.parts(HALFWORD).into_iter().zip(stages.take(&mask).parts(BIT));
    let masked =
        stages.register("masked", join(halfwords.map(|(halfword, is_kept)| is_kept.mux(halfword, 0))));
    stages.advance();
    let stored = Fifo::place(plan, "stored", FifoShape { lag: stages.stage(), ..FifoShape::SHORT }, masked)?;
    let read = ports.read.drive(LineRead { valid: lines.valid & stored.has_room, at: lines.place });
    reads.drive(read.valid & ports.is_granted);
    lines.connect(lines::Inputs { notes: panels.notes, note: panels.note, steps: reads });
    let gearbox = Gearbox::new(stored.has_head, stored.head, plan.core.bus_bits, ports.takes_beat);
    stored.connect(stages.valid(), gearbox.takes_input);

    ports.burst.drive(splitter.burst);
    ports.has_beat.drive(gearbox.has_output);
    ports.beat.drive(gearbox.output);
    ports.report.drive(JobReport { releases: panels.ends_run, is_finished: ports.is_stored });
    ports.finish()
}

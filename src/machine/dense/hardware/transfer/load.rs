//! The load unit.

use super::{
    super::{
        Blueprint,
        bus::{Granules, READ_TAG_BITS, ReadBeat, longest_burst},
        control::{CurrentExample, JobReport, UnitJob},
        parts::counters::pulse,
        scratchpad::{LineWrite, line_type},
    },
    expander, lines, panels, row_finder, splitter,
};
use crate::{
    hdl::{BIT, Bundled, Error, ports},
    isa::dense::{DenseCore, Unit::Load},
};

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Load), prefix "job_";
    outputs report: JobReport();
    inputs example: CurrentExample();
    outputs burst: Granules(longest_burst(core), READ_TAG_BITS), prefix "burst_";
    input takes_burst: BIT;
    inputs beat: ReadBeat(core), prefix "beat_";
    output has_room: BIT;
    outputs write: LineWrite(core), prefix "write_";
    input is_granted: BIT;
}

pub fn load_unit(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "load_unit",
        "Moves matrices from memory into the scratchpad. It asks for the next instruction's bursts while the data of \
         earlier ones is still to come.\n\n\
         \x20 row_finder -> panels -> splitter -> the bus -> expander -> the scratchpad\n\
         \x20 panels -> lines -> the scratchpad",
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { job, example, beat, .. } = ports;
    let row_finder = row_finder::row_finder(plan)?.place(&m, "row_finder");
    let panels = panels::panels(plan, Load)?.place(&m, "panels");
    let splitter = splitter::splitter(plan, Load)?.place(&m, "splitter");
    let lines = lines::lines(plan)?.place(&m, "lines");
    let expander = expander::expander(plan)?.place(&m, "expander");

    let is_splitter_ready = splitter.is_ready;
    row_finder.connect(row_finder::Inputs {
        job,
        example,
        is_splitter_ready,
        beat,
        ends_run: panels.ends_run,
    });
    panels.connect(panels::Inputs {
        job,
        slot_address: example.slot_address,
        run: row_finder.run,
        has_room: lines.has_room,
        is_splitter_ready,
    });
    splitter.connect(splitter::Inputs {
        granules: row_finder.ids.chosen_when(row_finder.ids.valid, panels.granules),
        takes_burst: ports.takes_burst,
    });
    let has_write = m.wire("has_write", lines.valid & expander.has_halfwords);
    let writes = m.wire("writes", has_write & ports.is_granted);
    lines.connect(lines::Inputs { notes: panels.notes, note: panels.note, steps: writes });
    expander.connect(expander::Inputs { beat, takes_halfwords: writes });

    ports.burst.drive(splitter.burst);
    ports.has_room.drive(expander.has_room);
    ports.write.drive(LineWrite {
        valid: has_write,
        mask: lines.mask.resize(plan.core.banks() as u32),
        data: expander.halfwords.resize(line_type(plan.core).bits()),
        at: lines.place,
    });
    let is_finished = pulse("is_finished", writes & lines.ends_instruction);
    ports.report.drive(JobReport { releases: row_finder.releases, is_finished });
    ports.finish()
}

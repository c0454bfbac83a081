//! Finds the rows that a load reads. Without ids they are one run of rows. With ids, each row is a run of its own.

use super::{
    super::{
        Blueprint,
        bus::{ADDRESS, GRANULE_BITS, Granules, Payload, READ_TAG_BITS, ReadBeat, address_of, address_sum},
        control::{CurrentExample, UnitJob},
        parts::{
            bits::{divided, index_of, part_at},
            fields::{field, named},
            gearbox::gathered,
        },
        scratchpad::LinePlace,
    },
    PANEL_GRANULES, first_index,
    panels::{ROW, RowRun},
};
use crate::{
    hdl::{BIT, Bundled, Error, concat, ports},
    isa::dense::{self, DenseCore, fields::transfer},
};

const GRANULE_IDS: usize = (GRANULE_BITS / u32::BITS) as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
enum FinderState {
    Idle,
    /// These three fetch the granule that holds the next id.
    Locating,
    Asking,
    Awaiting,
    /// The next id is picked from its granule.
    Picking,
    /// A run is on offer.
    Offering,
}

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(dense::Unit::Load), prefix "job_";
    output releases: BIT;
    inputs example: CurrentExample();
    /// The read of a granule of ids. It is never valid while a run is.
    outputs ids: Granules(PANEL_GRANULES, READ_TAG_BITS), prefix "ids_";
    input is_splitter_ready: BIT;
    inputs beat: ReadBeat(core), prefix "beat_";
    outputs run: RowRun(core), prefix "run_";
    /// Every panel of the run has been asked for.
    input ends_run: BIT;
}

pub fn row_finder(plan: Blueprint) -> Result<Unit, Error> {
    use FinderState::*;
    let m = plan.module(
        "row_finder",
        format!(
            "Offers the rows of a load as one run of rows. For a load from a table it reads the ids, {GRANULE_IDS} \
             at a time, and offers a run of one row for each."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { job, beat, .. } = ports;
    [beat.first_scale, beat.is_error].into_iter().for_each(|input| m.leave_unread(input));
    let instruction = job.instruction();
    let [turns] = job.turns_of(["turns"]);
    let has_ids = named("", instruction, transfer::HAS_IDS);
    let state = m.state_machine("state", &[Idle, Locating, Asking, Awaiting, Picking, Offering]);
    let begins = m.wire("begins", state.is(Idle) & job.valid);

    let first_index = m.wire("first_index", first_index(instruction, ports.example));
    let index = m.delay_when("index", begins, first_index);
    let runs_left = m.delay_when("runs_left", begins, turns);
    let is_last = m.delay_when("is_last", begins, !has_ids);
    let window = LinePlace::of_window(plan.core, "window_", field(instruction, transfer::WINDOW), m.low());
    let place = window.registered("place", begins);
    index.set_when(ports.ends_run, index + 1);
    runs_left.set_when(ports.ends_run, runs_left - 1);
    place.line.set_when(ports.ends_run, place.line + 1);
    place.bank.set_when(ports.ends_run, place.bank + place.element_banks());
    is_last.set_when(state.is(Picking), runs_left.eq(1));

    let array = address_sum(
        "array_sum",
        ports.example.slot_address,
        address_of(named("", instruction, transfer::IDS)),
    );
    let array = m.delay_when("array", begins, array);
    let address = address_sum("ids_sum", array, divided(index, GRANULE_IDS).resize(ADDRESS.bits()));
    ports.ids.drive(Granules {
        valid: state.is(Asking),
        address: m.delay_when("ids_address", state.is(Locating), address),
        last: m.constant(index_of(PANEL_GRANULES), 0),
        tag: Payload::Ids.tag(&m),
    });
    let arrives = m.wire("arrives", beat.brings(Payload::Ids));
    let id = m.wire("id", part_at(gathered("granule", arrives, beat.data, GRANULE_BITS), u32::BITS, index));
    let row = m.delay_when("row", begins, first_index.resize(ROW.bits()));
    let low_bits = ROW.bits() - 1;
    row.set_when(
        state.is(Picking),
        concat(&[id.slice(low_bits, id.bits() - low_bits).any(), id.resize(low_bits)]),
    );

    let ends_granule = m.wire("ends_granule", index.resize(GRANULE_IDS.ilog2()).all());
    state.transitions(|from| match from {
        Idle => vec![(job.valid & has_ids, Locating), (job.valid, Offering)],
        Locating => vec![(m.high(), Asking)],
        Asking => vec![(ports.is_splitter_ready, Awaiting)],
        Awaiting => vec![(arrives & beat.is_last, Picking)],
        Picking => vec![(m.high(), Offering)],
        Offering => {
            vec![
                (ports.ends_run & is_last, Idle),
                (ports.ends_run & ends_granule, Locating),
                (ports.ends_run, Picking),
            ]
        }
    });
    ports.releases.drive(ports.ends_run & is_last);
    let rows = has_ids.mux(1, turns);
    ports.run.drive(RowRun { valid: state.is(Offering), row, rows, is_last, at: place });
    ports.finish()
}

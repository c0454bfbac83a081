//! The address generators of the memory's ports. The host borrows two of them while the chip is halted.

use super::{
    RamCore, SideAccess,
    banks::{HALF, HostAccess, LineMove, Run},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, OperandFields, index_type},
        pipeline::{data_delays, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bus, concat, snake_case, unsigned},
    isa::{AddendMode, Field, Loop, Port, WRITE_BACK_LATENCY},
};

pub fn addresses(chip: &RamCore) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_addresses", chip.name),
        "For each port of the memory, where its first element lies, and whether the others lie down the\n\
         column or across the line. a and b follow the walker; the addend and the result follow the drain.\n\
         line = operand's line + row + (column / side << pitch)",
    );
    let issued = Fields::input(&m, chip);
    let indices = Indices::inputs(&m, "", chip);
    let [slot, addend_slot, drain_slot] =
        ["slot", "next_slot", "drain_slot"].map(|name| m.input(name, unsigned(chip.slot_bits())));
    let host = HostAccess::inputs(&m, "host_", chip);

    let uses_rows = !issued.get(Field::Lanewise) & !issued.get(Field::Folded);
    let [a, b] = [(Port::A, "a"), (Port::B, "b")].map(|(port, name)| {
        let [line, column] = OperandFields::of(&issued, port).locate(chip, name, indices, slot);
        let [down, across] = [Field::RowLoop(port), Field::ColumnLoop(port)].map(|field| match port {
            Port::A if chip.rows > 1 => {
                uses_rows.mux(issued.is(field, Loop::Row), issued.is(field, Loop::Lane))
            }
            _ => issued.is(field, Loop::Lane),
        });
        let [down, across] = [("down", down), ("across", across)]
            .map(|(way, runs)| m.wire(format!("{name}_runs_{way}"), runs));
        let (enable, half) = (m.input(format!("reads_{name}"), BIT), half(&issued, port));
        let run = Run { enable, line, column, down, across, half };
        staged(chip, name, run).output(&m, &format!("read_{name}_"));
        run
    });
    if chip.crossing_rams() != 0 {
        m.output(
            "read_a_next_line",
            stage(chip, "a_next_line_1", a.enable, a.line + square_step(chip, &issued, a, Port::A)),
        );
    }
    if chip.array.folds {
        let enable = b.enable & issued.get(Field::Folded);
        m.output("read_next_b_enable", valid_delays("next_b_enable", enable, 1)[1]);
        m.comment("A folded instruction's b is so aligned that this carries nothing.");
        m.output(
            "read_next_b_line",
            stage(chip, "next_b_line_1", b.enable, b.line | square_step(chip, &issued, b, Port::B)),
        );
    }

    let next = Fields::new(chip, m.input("next_instruction", instruction_type(chip)), "next_");
    let [next_row, next_lane] = ["next_row", "next_lane"].map(|name| m.input(name, index_type(chip)));
    let next_result = Indices::of_result(next_row, next_lane);
    let [line, column] =
        OperandFields::of(&next, Port::Addend).locate(chip, "addend", next_result, addend_slot);
    let [down, across] =
        [Field::RowLoop, Field::ColumnLoop].map(|field| next.is(field(Port::Addend), Loop::Lane));
    let enable = m.input("next_valid", BIT) & !next.is(Field::AddendMode, AddendMode::None);
    let mut own = Run { enable, line, column, down, across, half: half(&next, Port::Addend) };
    if chip.side_access == SideAccess::HalfLines {
        own = lend_addend_port(chip, own);
    }
    let own = staged(chip, "addend", own);
    let addend = Run {
        enable: own.enable | host.read,
        line: own.enable.mux(own.line, host.line),
        column: own.enable.mux(own.column, host.column),
        down: own.enable & own.down,
        across: own.enable & own.across,
        half: own.enable.mux(own.half, 0),
    };
    if chip.side_access == SideAccess::HalfLines { own } else { addend }.output(&m, "read_addend_");

    let drained = Fields::new(chip, m.input("drain_instruction", instruction_type(chip)), "");
    let ResultRow { valid, mask, row, lane } = ResultRow::inputs(&m, "drain_", chip);
    let (valid, result) = (valid_delays("writing", valid, WRITE_BACK_LATENCY), Indices::of_result(row, lane));
    let [line, column] = OperandFields::of(&drained, Port::Out).locate(chip, "out", result, drain_slot);
    let late = |name: &str, signal| {
        data_delays(chip, name, signal, &valid[..WRITE_BACK_LATENCY])[WRITE_BACK_LATENCY]
    };
    let writing = valid[WRITE_BACK_LATENCY];
    if chip.side_access != SideAccess::ElementsWhileIdle {
        let reads =
            || ["a", "b", "addend"].map(|port| m.find(&format!("{port}_enable_1")).expect("it is staged"));
        m.comment("Nothing else can write in this cycle.");
        m.output("is_occupied", if chip.single_port { writing | concat(&reads()).any() } else { writing });
    }
    let word = unsigned(chip.word_bits);
    if chip.side_access == SideAccess::HalfLines {
        let (load, results) =
            (LineMove::inputs(&m, "load_", chip), m.input("results", bus(chip.lanes, word)));
        let element = unsigned(chip.half_bits());
        let loaded = m.input("load_data", bus(chip.lanes, element));
        let loaded = m.repeat("lanes", "n", chip.lanes, |lane| {
            lane.gather("loaded", lane.part(loaded, element).resize(word.bits()))
        });
        m.output("write_mask", writing.mux(late("mask", mask), load.asks.repeat(mask.bits())));
        m.output("write_line", writing.mux(late("line", line), load.line));
        m.output("write_column", writing.mux(late("column", column), 0));
        m.output("write_down", writing & late("down", drained.is(Field::RowLoop(Port::Out), Loop::Lane)));
        m.output("write_half", writing.mux(late("half", half(&drained, Port::Out)), load.half));
        m.output("write_data", writing.mux(results, loaded));
        return m.finish_lean();
    }
    m.output("write_mask", writing.mux(late("mask", mask), host.write.resize(mask.bits())));
    m.output("write_line", writing.mux(late("line", line), host.line));
    m.output("write_column", writing.mux(late("column", column), host.column));
    m.output("write_down", writing & late("down", drained.is(Field::RowLoop(Port::Out), Loop::Lane)));
    if chip.packs {
        m.output("write_half", writing.mux(late("half", half(&drained, Port::Out)), 0));
    }
    let results = m.input("results", bus(chip.lanes, word));
    m.output(
        "write_data",
        results.with_first(writing.mux(results.resize(word.bits()), host.word.resize(word.bits()))),
    );
    m.finish_lean()
}

/// A store reads a line through the addend's port in any cycle that leaves it free.
fn lend_addend_port<'m>(chip: &RamCore, addend: Run<'m>) -> Run<'m> {
    let m = addend.enable.module();
    let (store, is_own) = (LineMove::inputs(m, "store_", chip), m.wire("reads_addend", addend.enable));
    m.output("store_granted", store.asks & !is_own);
    Run {
        enable: m.wire("uses_addend_port", is_own | store.asks),
        line: is_own.mux(addend.line, store.line),
        column: is_own.mux(addend.column, 0),
        down: is_own & addend.down,
        across: !is_own | addend.across,
        half: is_own.mux(addend.half, store.half),
    }
}

/// The lines from a run's square to the next one in its direction.
fn square_step<'m>(chip: &RamCore, fields: &Fields<'m>, run: Run<'m>, port: Port) -> Signal<'m> {
    let m = run.line.module();
    let next_panel = m.constant(run.line.ty(), 1) << fields.get(Field::Pitch(port));
    m.wire(
        format!("{}_square_step", snake_case(&port)),
        run.down.mux(chip.side, run.across.mux(next_panel, 0)),
    )
}

fn half<'m>(fields: &Fields<'m>, port: Port) -> Signal<'m> {
    fields.get(Field::Half(port)).resize(HALF.bits())
}

/// An address passes a register on its way to the RAMs.
fn stage<'m>(chip: &RamCore, name: &str, enable: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    let m = signal.module();
    if chip.macro_process.is_none() {
        return m.delay_when(name, enable, signal);
    }
    // Synthesis mixes the ports' addresses, so in a netlist the X of an idle port would spread to the one that reads.
    let register = m.register_reset(name, signal.ty(), 0);
    register.set_when(enable, signal);
    register
}

fn staged<'m>(chip: &RamCore, name: &str, run: Run<'m>) -> Run<'m> {
    let part = |part: &str, signal| stage(chip, &format!("{name}_{part}_1"), run.enable, signal);
    Run {
        enable: valid_delays(&format!("{name}_enable"), run.enable, 1)[1],
        line: part("first_line", run.line),
        column: part("first_column", run.column),
        down: part("down", run.down),
        across: part("across", run.across),
        half: if chip.packs { part("half", run.half) } else { run.half },
    }
}

//! The address generators of the data memory's ports.
//!
//! The host shares the addend's read port and the write port with the core.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. Each of
//! these has a read port. A *line* is the `side` elements that memory gives in one access, and a *square* is
//! `side` consecutive lines. The *walker* runs an instruction's row, lane and depth loops. The *drain* takes
//! finished sums from the array of multipliers to *write-back*, which rounds them. A *lane* is a column of
//! that array. A *folded* instruction uses the array's first two rows as one row of twice the lanes.

use super::RamCore;
use super::banks::{HALF, HostAccess, ReadRequest, line_type};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{ElementAddress, Indices, OperandFields, index_type},
        pipeline::{delayed, enables, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Error, Module, OutputPort, Signal, bus, concat, ports, snake_case, unsigned},
    isa::{AddendMode, Field, Loop, Port, WRITE_BACK_LATENCY},
};

ports! {
    parameters(chip: &RamCore);
    /// The walker's instruction and indices, which address a and b.
    input instruction: instruction_type(chip);
    inputs indices: Indices(chip);
    /// The example's slot in the queue of examples: for a and b, for the addend, and for the result.
    input slot: unsigned(chip.slot_bits());
    input next_slot: unsigned(chip.slot_bits());
    input drain_slot: unsigned(chip.slot_bits());
    /// The host reads through the addend's port, and writes while no result does.
    inputs host: HostAccess(chip), prefix "host_";
    input reads_a: BIT;
    outputs read_a: ReadRequest(chip), prefix "read_a_";
    input reads_b: BIT;
    outputs read_b: ReadRequest(chip), prefix "read_b_";
    /// Where a's elements go on if they pass the edge of their square of lines and columns.
    output read_a_next_line: line_type(chip), if chip.crossing_rams() != 0;
    /// The second row's b, for a folded instruction.
    output read_next_b_enable: BIT, if chip.array.folds;
    output read_next_b_line: line_type(chip), if chip.array.folds;
    /// The drain's next row of results, which addresses the addend.
    input next_instruction: instruction_type(chip);
    input next_row: index_type(chip);
    input next_lane: index_type(chip);
    input next_valid: BIT;
    outputs read_addend: ReadRequest(chip), prefix "read_addend_";
    /// The row that enters write-back, which addresses the results.
    input drain_instruction: instruction_type(chip);
    inputs drain: ResultRow(chip), prefix "drain_";
    /// The core needs the write port in this cycle, so nothing else can write.
    output is_occupied: BIT, if chip.takes_refills;
    output write_mask: unsigned(chip.lanes as u32);
    output write_line: line_type(chip);
    output write_column: unsigned(chip.side_bits());
    output write_down: BIT;
    output write_half: HALF, if chip.packs;
    input results: bus(chip.lanes, unsigned(chip.word_bits));
    output write_data: bus(chip.lanes, unsigned(chip.word_bits));
}

pub fn addresses(chip: &RamCore) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_addresses", chip.name),
        "The address generators. For each port of the memory they give the line and the column of the first \
         element, and whether the other elements follow down that column or across that line.\n\
         A matrix is stored in panels of `side` columns, which lie 2^pitch lines apart. So its element \
         (row, column) is in the line: the operand's line + row + (column / side << pitch).",
    );
    let ports = Ports::declare(&m, chip);
    let [reads_a, reads_b] = read_factors(chip, ports);
    let reads_addend = read_addend(chip, ports);
    write(chip, ports, [reads_a, reads_b, reads_addend]);
    ports.finish()
}

/// Drives the requests for `a` and `b`. Returns whether each of the two reaches the RAMs in this cycle.
fn read_factors<'m>(chip: &RamCore, ports: Ports<'m>) -> [Signal<'m>; 2] {
    let m = ports.slot.module();
    let fields = Fields::new(chip, ports.instruction, "");
    let uses_rows = !fields.get_or_off(Field::Lanewise) & !fields.get_or_off(Field::Folded);
    let read = |port: Port, enable, output: OutputPort<'m, ReadRequest<'m>>| {
        let name = snake_case(&port);
        let ElementAddress { line, column } =
            OperandFields::of(&fields, port).locate(chip, &name, ports.indices, ports.slot);
        // A port gives an element for each lane. In a matrix product, port `a` gives one for each row.
        let varies = |field| match port {
            Port::A if chip.rows > 1 => {
                uses_rows.mux(fields.is(field, Loop::Row), fields.is(field, Loop::Lane))
            }
            _ => fields.is(field, Loop::Lane),
        };
        let down = varies(Field::RowLoop(port));
        let across = varies(Field::ColumnLoop(port));
        let request = ReadRequest {
            enable,
            line,
            column,
            down: m.wire(format!("{name}_runs_down"), down),
            across: m.wire(format!("{name}_runs_across"), across),
            half: half(&fields, port),
        };
        let registered = registered_request(chip, &name, request);
        output.drive(registered);
        (request, registered.enable)
    };
    let (a, a_reaches_rams) = read(Port::A, ports.reads_a, ports.read_a);
    let (b, b_reaches_rams) = read(Port::B, ports.reads_b, ports.read_b);

    if let Some(port) = ports.read_a_next_line {
        port.drive(registered(
            chip,
            "a_next_line_1",
            a.enable,
            a.line + square_step(chip, &fields, a, Port::A),
        ));
    }
    if let Some((enable, line)) = ports.read_next_b_enable.zip(ports.read_next_b_line) {
        enable.drive(valid_delays("next_b_enable", b.enable & fields.get(Field::Folded), 1)[1]);
        m.comment(
            "The compiler aligns a folded instruction's b so that the step has no carry, and an OR can add \
             it.",
        );
        line.drive(registered(
            chip,
            "next_b_line_1",
            b.enable,
            b.line | square_step(chip, &fields, b, Port::B),
        ));
    }
    [a_reaches_rams, b_reaches_rams]
}

/// Drives the request of the addend's port. Returns whether the core's own request reaches the RAMs in this
/// cycle.
fn read_addend<'m>(chip: &RamCore, ports: Ports<'m>) -> Signal<'m> {
    let fields = Fields::new(chip, ports.next_instruction, "next_");
    let indices = Indices::of_result(ports.next_row, ports.next_lane);
    let ElementAddress { line, column } =
        OperandFields::of(&fields, Port::Addend).locate(chip, "addend", indices, ports.next_slot);
    let own = ReadRequest {
        line,
        column,
        down: fields.is(Field::RowLoop(Port::Addend), Loop::Lane),
        across: fields.is(Field::ColumnLoop(Port::Addend), Loop::Lane),
        enable: ports.next_valid & !fields.is(Field::AddendMode, AddendMode::None),
        half: half(&fields, Port::Addend),
    };
    let own = registered_request(chip, "addend", own);
    let host = ports.host;
    ports.read_addend.drive(ReadRequest {
        enable: own.enable | host.read,
        line: own.enable.mux(own.line, host.line),
        column: own.enable.mux(own.column, host.column),
        down: own.enable & own.down,
        across: own.enable & own.across,
        half: own.enable.mux(own.half, 0),
    });
    own.enable
}

/// Drives the write port. A row's address waits here while the row is in write-back.
///
/// `reads` says of each of the core's read ports whether its request reaches the RAMs in this cycle.
fn write<'m>(chip: &RamCore, ports: Ports<'m>, reads: [Signal<'m>; 3]) {
    let m = ports.slot.module();
    let fields = Fields::new(chip, ports.drain_instruction, "");
    let ResultRow { valid, mask, row, lane } = ports.drain;
    let valid = valid_delays("writing", valid, WRITE_BACK_LATENCY);
    let writing = valid[WRITE_BACK_LATENCY];
    let result = OperandFields::of(&fields, Port::Out).locate(
        chip,
        "out",
        Indices::of_result(row, lane),
        ports.drain_slot,
    );
    if let Some(port) = ports.is_occupied {
        port.drive(if chip.single_port { writing | concat(&reads).any() } else { writing });
    }

    // In a cycle that has no results, the host may write one element. It needs only the first lane.
    let Ports { host, results, .. } = ports;
    let host_mask = host.write.resize(mask.bits());
    let first_word = writing.mux(results.resize(chip.word_bits), host.word.resize(chip.word_bits));
    let data = results.with_low_bits(first_word);

    let enables = enables(chip, &valid[..WRITE_BACK_LATENCY]);
    let late = |name: &str, signal| delayed(name, signal, &enables);
    ports.write_mask.drive(writing.mux(late("mask", mask), host_mask));
    ports.write_line.drive(writing.mux(late("line", result.line), host.line));
    ports.write_column.drive(writing.mux(late("column", result.column), host.column));
    ports.write_down.drive(writing & late("down", fields.is(Field::RowLoop(Port::Out), Loop::Lane)));
    if let Some(port) = ports.write_half {
        port.drive(writing.mux(late("half", half(&fields, Port::Out)), m.constant(HALF, 0)));
    }
    ports.write_data.drive(data);
}

/// The distance in lines from the request's square to the next square in the direction of its elements.
fn square_step<'m>(chip: &RamCore, fields: &Fields<'m>, request: ReadRequest<'m>, port: Port) -> Signal<'m> {
    let m = request.line.module();
    let next_panel = m.constant(request.line.ty(), 1) << fields.get(Field::Pitch(port));
    let step = request.down.mux(chip.side, request.across.mux(next_panel, 0));
    m.wire(format!("{}_square_step", snake_case(&port)), step)
}

/// The part of each word that holds the operand. On a chip that does not pack, it is the whole word.
fn half<'m>(fields: &Fields<'m>, port: Port) -> Signal<'m> {
    fields.get_or_off(Field::Half(port)).resize(HALF.bits())
}

/// The register that a part of an address passes on its way to the RAMs.
fn registered<'m>(chip: &RamCore, name: &str, enable: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    let m = signal.module();
    if chip.macro_process.is_none() {
        return m.delay_when(name, enable, signal);
    }
    // Synthesis merges the logic of the ports' addresses. Without a reset, the X in the register of a port
    // that has never been used would spread to the other ports in a simulation of the netlist.
    let register = m.register_reset(name, signal.ty(), 0);
    register.set_when(enable, signal);
    register
}

/// The request, one cycle later.
fn registered_request<'m>(chip: &RamCore, name: &str, request: ReadRequest<'m>) -> ReadRequest<'m> {
    let part = |part: &str, signal| registered(chip, &format!("{name}_{part}_1"), request.enable, signal);
    ReadRequest {
        enable: valid_delays(&format!("{name}_enable"), request.enable, 1)[1],
        line: part("first_line", request.line),
        column: part("first_column", request.column),
        down: part("down", request.down),
        across: part("across", request.across),
        half: if chip.packs { part("half", request.half) } else { request.half },
    }
}

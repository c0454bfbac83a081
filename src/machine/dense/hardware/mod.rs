//! The dense core's Verilog. `docs/dense-core.md` has its diagrams, and `isa/dense/` says what it computes.
//!
//! ```text
//! top ─┬─ the Wishbone port
//!      └─ core ─┬─ control/     the sequencer, the fetcher, the dispatcher and each unit's queue
//!               ├─ bus/         the AXI master's two directions
//!               ├─ transfer/    the load unit and the store unit
//!               ├─ scratchpad/
//!               ├─ matrix/
//!               └─ vector/
//! ```
//!
//! No pipeline of arithmetic ever stalls. A unit starts a piece of work only when the piece has room at its end.

mod bus;
mod control;
mod core;
mod matrix;
mod parts;
mod scratchpad;
#[cfg(test)]
mod tests;
mod transfer;
mod vector;

use crate::{
    chip::bus_ports::{BusWidths, Ports},
    hdl::{Definition, Error, Module},
    isa::dense::DenseCore,
    machine::on_chip::wishbone::{self, Reach, wishbone},
};

/// What every module of one chip is made from.
#[derive(Clone, Copy)]
struct Blueprint<'a> {
    /// The start of each module's name.
    name: &'a str,
    id: u16,
    core: &'a DenseCore,
}

impl Blueprint<'_> {
    fn module(self, role: &str, about: impl Into<String>) -> Module {
        Module::new(format!("{}_{role}", self.name), about)
    }
}

/// The module `<name>_top`, with the ports of [`crate::chip::bus_ports`]. It runs only instructions for this `id`.
pub fn top(name: &str, id: u16, core: &DenseCore) -> Result<Definition, Error> {
    let plan = Blueprint { name, id, core };
    let m = plan.module(
        "top",
        format!(
            "A chip that trains a transformer. It has {} multiply-adds a cycle and a scratchpad of {} bytes. Its \
             program and its data are in the system's memory, which it reaches through an AXI4 master. The \
             host reaches its registers through a Wishbone B4 slave port. Its ID is {id:04x}. `reset` is \
             synchronous and active high.",
            core.multipliers(),
            core.scratchpad_bytes(),
        ),
    );
    let reach = Reach::Registers;
    let widths = BusWidths { address_bits: wishbone::address_bits(reach), master_bits: Some(core.bus_bits) };
    let ports = Ports::declare(&m, widths);
    let host = wishbone(name, id, reach)?.place(&m, "host");
    let core = core::core(plan)?.place(&m, "core");

    host.connect(wishbone::Inputs {
        request: ports.request,
        progress: core.progress,
        program_data: None,
        host_word: None,
        is_occupied: None,
        bus_error: Some(core.bus_error),
    });
    core.connect(core::Inputs {
        control: host.control,
        adds_steps: host.adds_steps,
        base: host.base.expect("the port has a master's registers"),
        limit: host.limit.expect("the port has a limit"),
        write_answer: ports.write_answer.expect("the chip has a master"),
        read_answer: ports.read_answer.expect("the chip has a master"),
    });
    ports.answer.drive(host.answer);
    ports.irq.drive(host.irq);
    ports.busy.drive(core.progress.is_busy());
    m.drive_optional(ports.write_address, Some(core.write_address));
    m.drive_optional(ports.write_data, Some(core.write_data));
    m.drive_optional(ports.read_address, Some(core.read_address));
    m.drive_optional(ports.m_axi_rready, Some(core.m_axi_rready));
    Ok(ports.finish()?.into())
}

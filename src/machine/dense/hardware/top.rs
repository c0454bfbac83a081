//! The top module: the host's register port, and behind it the cores, which the host sees as one.

use super::{
    Blueprint,
    control::coordinator::Peers,
    core,
    parts::{
        bits::{index_of, join},
        counters::{pulse, saturating_sum},
    },
};
use crate::{
    chip::{
        bus_ports::{AxiReadAnswer, AxiWriteAnswer, Ports, master_prefixes},
        ports::Progress,
    },
    hdl::{Definition, Error, Module, Signal, concat},
    isa::{
        dense::{DenseCore, Unit},
        host::status,
    },
    machine::on_chip::wishbone::{self, Reach, wishbone},
};

/// The name of each core's instance.
pub fn core_names(cores: usize) -> Vec<String> {
    if cores == 1 { vec!["core".into()] } else { (0..cores).map(|core| format!("core_{core}")).collect() }
}

/// The module `<name>_top`, with the ports of [`crate::chip::bus_ports`]. It runs only instructions for this `id`.
pub fn top(name: &str, id: u16, core: &DenseCore, cores: usize) -> Result<Definition, Error> {
    let plan = Blueprint { name, id, core, cores };
    let subject = if plan.has_peers() { format!("Each of its {cores} cores") } else { "It".into() };
    let m = plan.module(
        "top",
        format!(
            "A chip that trains a transformer. {subject} has {} multiply-adds a cycle, a scratchpad of {} bytes and \
             an AXI4 master. The program and the data are in the system's memory. The host reaches the chip's \
             registers through a Wishbone B4 slave port. Its ID is {id:04x}. `reset` is synchronous and active high.",
            core.multipliers(),
            core.scratchpad_bytes(),
        ),
    );
    let ports = Ports::declare(&m, wishbone::address_bits(Reach::Registers));
    let host = wishbone(name, id, Reach::Registers)?.place(&m, "host");
    let unit = core::core(plan)?;
    let instances = Vec::from_iter(core_names(cores).into_iter().map(|name| unit.place(&m, name)));

    let (progress, bus_error) = match instances[..] {
        [only] => (only.progress, only.bus_error),
        _ => (joint_progress(&m, &instances), first_bus_error(&m, &instances)),
    };
    let peers = plan.has_peers().then(|| peers(&m, &instances, progress));
    host.connect(wishbone::Inputs {
        request: ports.request,
        progress,
        program_data: None,
        host_word: None,
        is_occupied: None,
        bus_error: Some(bus_error),
    });
    for (number, (instance, prefix)) in instances.iter().zip(master_prefixes(cores)).enumerate() {
        instance.connect(core::Inputs {
            control: host.control,
            adds_steps: host.adds_steps,
            base: host.base.expect("the port has a master's registers"),
            limit: host.limit.expect("the port has a limit"),
            peers: peers.as_ref().map(|peers| peers[number]),
            write_answer: m.bundle_inputs(&prefix, AxiWriteAnswer::fields()),
            read_answer: m.bundle_inputs(&prefix, AxiReadAnswer::fields(core.bus_bits)),
        });
        m.bundle_outputs(&format!("{prefix}aw"), instance.write_address);
        m.bundle_outputs(&prefix, instance.write_data);
        m.bundle_outputs(&format!("{prefix}ar"), instance.read_address);
        m.output(format!("{prefix}rready"), instance.m_axi_rready);
    }
    ports.answer.drive(host.answer);
    ports.irq.drive(host.irq);
    ports.busy.drive(progress.is_busy());
    Ok(ports.finish()?.into())
}

/// What each core hears of the others.
fn peers<'m>(m: &'m Module, cores: &[core::Instance<'m>], progress: Progress<'m>) -> Vec<Peers<'m>> {
    let reports = Vec::from_iter(cores.iter().map(|core| core.to_peers.expect("the core has peers")));
    let all_at_barrier = pulse("all_at_barrier", join(reports.iter().map(|core| core.is_at_barrier)).all());
    let any_fails = pulse("any_fails", join(reports.iter().map(|core| core.fails)).any());
    let of_core = |number: usize| {
        let previous = (number + cores.len() - 1) % cores.len();
        let stores = cores[previous].finishes.bit(Unit::Store as u32);
        Peers {
            number: m.constant(index_of(cores.len()), number as i128),
            all_at_barrier,
            any_fails,
            any_busy: progress.is_busy(),
            previous_has_stored: pulse(&format!("core_{previous}_has_stored"), stores),
        }
    };
    (0..cores.len()).map(of_core).collect()
}

/// The cores count their steps down in the same cycle, so the first one's count stands for all.
fn joint_progress<'m>(m: &'m Module, cores: &[core::Instance<'m>]) -> Progress<'m> {
    let of_all = |bit: u32| join(cores.iter().map(|core| core.progress.status.bit(bit)));
    let status =
        concat(&[of_all(status::FAULT).any(), of_all(status::DONE).all(), of_all(status::BUSY).any()]);
    let mut saturations = cores[0].progress.saturations;
    for (number, core) in cores.iter().enumerate().skip(1) {
        let sum = saturating_sum(&format!("sum_up_to_core_{number}"), saturations, core.progress.saturations);
        saturations = m.delay(format!("saturations_up_to_core_{number}"), sum);
    }
    Progress { status: m.wire("status", status), steps: cores[0].progress.steps, saturations }
}

/// The error of the lowest core that has one.
fn first_bus_error<'m>(m: &'m Module, cores: &[core::Instance<'m>]) -> Signal<'m> {
    let errors = cores.iter().rev().map(|core| core.bus_error);
    m.delay("bus_error", errors.reduce(|later, own| own.bit(0).mux(own, later)).expect("a chip has a core"))
}

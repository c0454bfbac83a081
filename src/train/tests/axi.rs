//! Chips on AXI, against a simulation of the DRAM on their bus.
//!
//! The scratchpad is such a chip's own RAM, and a line is what that gives in one access. A tile is the part of a matrix
//! product that is computed at once, and a window is a part of a tensor that the scratchpad holds.

use super::lock_step::{TINY, generates, job};
use crate::{
    isa::AddressOffset,
    machine::compile,
    sim::{Dram, Options, Simulator},
    train::diff,
};

/// The chip of all these tests. Its scratchpad has only 132 lines, so that even tiny models are cut into tiles.
const SMALL: &str =
    "hardware.memory=axi hardware.multipliers=8 hardware.lanes=4 hardware.scratchpad_bytes=2112";

fn with(dram: Dram) -> Options {
    Options { dram, ..Options::default() }
}

#[test]
fn tiles_of_every_kind_are_bit_exact_whatever_the_memorys_timing() {
    let deep = "model.context=3 model.width=4 model.heads=1 model.mlp_width=150";
    let many_tokens = "model.context=5 model.width=8 model.heads=2 model.mlp_width=4 model.vocab=100";
    let long =
        "data.format=stream model.context=19 model.width=4 model.heads=2 model.mlp_width=4 train.batch=2";
    for (model, latency, stalls) in [(deep, 1, 0), (many_tokens, 100, 0), (long, 7, 50)] {
        let job = job("microgpt", &[SMALL, model]);
        let options = with(Dram { latency, stalls, error: None });
        let entries = compile(&job.config, &job.graph, None).unwrap().entries;
        let has =
            |is: fn(&crate::isa::Instruction) -> bool| entries.iter().any(|entry| is(&entry.instruction));
        assert!(
            model != deep
                || has(|instruction| instruction.compute().is_some_and(|compute| compute.tile().pauses))
        );
        assert!(
            model != many_tokens
                || has(|instruction| instruction
                    .transfer()
                    .is_some_and(|transfer| transfer.offset == AddressOffset::Token))
        );
        diff(&job, 2, options.clone(), None).unwrap().check().expect(model);
        generates(&job, &options).expect(model);
    }
}

/// The last token's row has a window to itself, which is stored to DRAM right after the load that fills it.
#[test]
fn a_store_may_wait_for_a_load_before_the_same_tile() {
    let chip = "hardware.memory=axi hardware.multipliers=16 hardware.lanes=8 hardware.scratchpad_bytes=4096";
    let model = "data.format=stream model.context=13 model.width=32 model.heads=1 model.mlp_width=32";
    let job = job("microgpt", &[chip, "hardware.bus_bits=64", model]);
    diff(&job, 1, Options::default(), None).unwrap().check().unwrap();
}

#[test]
fn no_unknown_bit_reaches_a_result() {
    let options =
        Options { simulator: Simulator::Icarus, ..with(Dram { latency: 5, stalls: 20, error: None }) };
    diff(&job("microgpt", &[SMALL, TINY]), 1, options, None).unwrap().check().unwrap();
}

#[test]
fn an_error_response_halts_the_chip_with_its_address() {
    let job = job("microgpt", &[SMALL, TINY]);
    let program = compile(&job.config, &job.graph, None).unwrap();
    let weights = program.blank_tensor_blocks(&job.graph, job.graph.persistent().next().unwrap())[0].address;
    for address in [program.addresses.program + 64, weights] {
        let options = with(Dram { error: Some(address), ..Dram::default() });
        let error = diff(&job, 1, options, None).and_then(|diff| diff.check()).unwrap_err();
        let expected = format!("its memory gave an error at {:#x}", Dram::BASE as usize + address);
        assert!(format!("{error:#}").contains(&expected), "{error:#}");
    }
}

//! Cuts neighbouring granules into bursts.

use super::{
    super::{
        Blueprint,
        bus::{ADDRESS, Granules, address_sum, longest_burst},
        parts::bits::index_of,
    },
    PANEL_GRANULES,
    panels::tag_bits,
};
use crate::{
    hdl::{BIT, Error, ports, snake_case},
    isa::dense::{self, DenseCore},
};

ports! {
    parameters(core: &DenseCore, unit: dense::Unit);
    inputs granules: Granules(PANEL_GRANULES, tag_bits(unit)), prefix "granules_";
    /// `granules` is taken in this cycle, if it is valid.
    output is_ready: BIT;
    outputs burst: Granules(longest_burst(core), tag_bits(unit)), prefix "burst_";
    input takes_burst: BIT;
}

pub fn splitter(plan: Blueprint, unit: dense::Unit) -> Result<Unit, Error> {
    let longest = longest_burst(plan.core);
    let m = plan.module(
        &format!("{}_splitter", snake_case(&unit)),
        format!(
            "Cuts neighbouring granules of 32 bytes into bursts, at each multiple of {longest} granules. So no burst \
             crosses a boundary of 4 KB."
        ),
    );
    let ports = Ports::declare(&m, plan.core, unit);
    let Ports { granules, takes_burst, .. } = ports;
    let is_busy = m.register_reset("is_busy", BIT, 0);
    let is_measured = m.register_reset("is_measured", BIT, 0);
    let begins = m.wire("begins", granules.valid & !is_busy);
    let address = m.delay_when("address", begins, granules.address);
    m.comment("The granules that follow the one at `address`, in all and before the next boundary.");
    let following = m.delay_when("following", begins, granules.last);
    let bits = index_of(longest).bits();
    let before_boundary = m.wire("before_boundary", !address.resize(bits));
    let tag = m.delay_when("tag", begins, granules.tag);

    let fits = m.wire("fits", following.le(before_boundary.resize(following.bits())));
    let is_last = m.delay_when("is_last", is_busy, fits);
    let last = m.delay_when("last", is_busy, fits.mux(following.resize(bits), before_boundary));
    is_busy.next(begins | (is_busy & !(takes_burst & is_last)));
    is_measured.next(is_busy & !takes_burst);
    let last_before = m.wire("last_before_boundary", address | (longest - 1));
    address.set_when(takes_burst, address_sum("boundary", last_before, m.constant(ADDRESS, 1)));
    following.set_when(takes_burst, following + !before_boundary.resize(following.bits()));

    ports.is_ready.drive(!is_busy);
    // A write's tag marks only the last burst of its instruction.
    let tag = if unit == dense::Unit::Store { tag & is_last } else { tag };
    ports.burst.drive(Granules { valid: is_measured, address, last, tag });
    ports.finish()
}

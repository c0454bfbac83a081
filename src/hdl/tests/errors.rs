//! The wording of every mistake.

use std::cmp::Ordering;

use crate::hdl::{BIT, Definition, Module, RamAccess, signed, unsigned};

/// The mistakes that `finish` reports after `build`, without the line numbers that they name.
fn problems(build: impl Fn(&Module)) -> Vec<String> {
    let m = Module::new("unit", "");
    build(&m);
    let message = m.finish().unwrap_err().to_string();
    let lines = message.strip_prefix("in module `unit`:\n").unwrap().lines();
    lines.map(|line| line.trim().split(&format!(" (at {}:", file!())).next().unwrap().to_owned()).collect()
}

/// A module whose output `through` is combinational, and whose output `later` comes from a register.
fn child(header: &str) -> Definition {
    let m = Module::new("child", header);
    let value = m.input("value", BIT);
    m.output("through", !value);
    m.output("later", m.delay("later", value));
    m.finish().unwrap()
}

#[test]
fn a_ram_takes_no_wider_address_and_a_machine_no_unlisted_state() {
    let found = problems(|m| {
        let address = m.input("address", unsigned(3));
        let [write, read] = [m.high(); 2];
        let write_address = address.resize(2);
        m.output(
            "word",
            m.ram(
                "words",
                4,
                RamAccess { write, write_address, write_data: address, read, read_address: address },
            ),
        );
        m.state_machine("state", &[Ordering::Less]).transitions(|_| vec![(write, Ordering::Greater)]);
    });
    assert_eq!(
        found[0],
        "`read_address` of the RAM `words` must be unsigned(2), but `address` is unsigned(3)"
    );
    assert!(found[1].starts_with("Greater is not in the list of the states of `state`"), "{found:?}");
}

#[test]
fn a_type_mismatch_names_both_signals() {
    let found = problems(|m| {
        let a = m.input("a", unsigned(8));
        let b = m.input("b", signed(8));
        let _ = (a + b, a * b, a.lt(256), b >> b, a.mux(b, 0), a.bit(0).mux(1, 0));
        m.register("r", unsigned(9)).set_when(b, a + 1);
    });
    assert_eq!(
        found,
        [
            "the other side of `a` + must be unsigned(8), but `b` is signed(8)",
            "the other side of `a` * must be unsigned(8), but `b` is signed(8)",
            "the other side of `a` < must be unsigned(8), which cannot hold 256",
            "a shift amount must be unsigned, but `b` is signed(8)",
            "the condition of a mux must be unsigned(1), but `a` is unsigned(8)",
            "a mux on an expression of `a` has two numbers and no type: use `constant`",
            "the condition of `r` must be unsigned(1), but `b` is signed(8)",
            "the next value of `r` must be unsigned(9), but an expression of `a` is unsigned(8)",
        ]
    );
}

#[test]
fn bits_and_values_out_of_range_are_refused() {
    let found = problems(|m| {
        let a = m.input("a", unsigned(2));
        let _ = (m.input("none", unsigned(0)), a.slice(1, 2), a.resize(0), a.select(&[a; 5]));
        a.lookup("rom", signed(4), &[7, 8]);
        m.register_reset("r", unsigned(2), -1).next(a);
    });
    assert_eq!(
        found,
        [
            "`none` has zero width",
            "`a` is unsigned(2), and has no bit 2",
            "a slice of `a` has zero width",
            "`a` is unsigned(2), and cannot index 5 choices",
            "the entry 8 does not fit `rom`, which is signed(4)",
            "the reset value -1 does not fit `r`, which is unsigned(2)",
        ]
    );
}

#[test]
fn undriven_signals_are_named() {
    let found = problems(|m| {
        let _ = (m.declare("open", BIT), m.register("idle", BIT), m.instance("inner", &child("")));
    });
    assert_eq!(found, ["`open` is never driven", "`idle` is never driven", "`inner.value` is never driven"]);
}

#[test]
fn signals_driven_twice_are_named() {
    let found = problems(|m| {
        let twice = m.declare("twice", BIT);
        let register = m.register("r", BIT);
        twice.drive(true);
        twice.drive(false);
        register.set_when(twice, true);
        register.next(false);
        m.instance("inner", &child("")).connect("value", true).connect("value", false);
    });
    assert_eq!(
        found,
        [
            "`twice` is driven twice",
            "`r` is driven twice: `next` overrides what came before",
            "`inner.value` is driven twice"
        ]
    );
}

#[test]
fn a_combinational_loop_is_found_through_an_instance() {
    let found = problems(|m| {
        let inner = m.instance("inner", &child(""));
        inner.connect("value", m.wire("back", !inner.output("through")));
    });
    assert_eq!(found, ["a combinational loop runs through `back`, `inner.through`"]);
}

#[test]
fn feedback_through_an_instances_register_is_no_loop() {
    let m = Module::new("unit", "");
    let inner = m.instance("inner", &child(""));
    inner.connect("value", inner.output("later"));
    assert!(m.finish().is_ok());
}

#[test]
fn bad_and_repeated_names_are_refused() {
    let found = problems(|m| {
        let a = m.input("a", BIT);
        let _ = (m.wire("logic", a), m.wire("two words", a), m.output("a", a), m.wire("clk", a));
        m.instance("first", &child("one")).connect("value", a).connect("valeu", a);
        m.instance("second", &child("another")).connect("value", a);
    });
    assert_eq!(
        found,
        [
            "`logic` is a Verilog or SystemVerilog keyword",
            "\"two words\" is not a name: use letters, digits and `_`, and no digit first",
            "the name `a` is used twice",
            "the name `clk` is used twice",
            "`first` has no input `valeu`; its inputs are: clk, value",
            "two different modules are named `child`",
        ]
    );
}

#[test]
fn a_signal_of_another_module_is_refused() {
    let other = Module::new("other", "");
    let found = problems(|m| m.register("r", BIT).next(other.input("stray", BIT)));
    assert_eq!(found, ["`stray` belongs to module `other`: pass it through a port"]);
}

//! The mistakes in typed ports that `finish` reports. The doctests of `ports!` show those that do not
//! compile.

use crate::hdl::{BIT, Definition, Error, Module, bundle, ports, unsigned};

bundle! {
    Beat(has_last: bool) {
        /// The field's comment.
        data: unsigned(4);
        last: BIT, if has_last;
    }
}

ports! {
    parameters(has_options: bool);
    /// The input's comment,
    /// on two lines.
    input enable: BIT;
    output done: BIT;
    /// The bundle's comment.
    inputs source: Beat(has_options), prefix "in_";
    outputs sink: Beat(has_options), prefix "out_";
    input clear: BIT, if has_options;
    output cleared: BIT, if has_options;
}

/// A unit whose logic is `describe`.
fn unit(has_options: bool, describe: impl for<'m> Fn(&'m Module, Ports<'m>)) -> Result<Unit, Error> {
    let m = Module::new("relay", "");
    let ports = Ports::declare(&m, has_options);
    describe(&m, ports);
    ports.finish()
}

/// Uses every port, and drives the outputs in another order than they are declared in.
fn relay<'m>(m: &'m Module, ports: Ports<'m>) {
    m.drive_optional(ports.cleared, ports.clear);
    ports.sink.drive(ports.source);
    ports.done.drive(ports.enable);
}

/// The lines of an error, without their places in the source.
fn problems<T: std::fmt::Debug>(result: Result<T, Error>) -> Vec<String> {
    let message = result.unwrap_err().to_string();
    message.lines().skip(1).map(|line| line.trim().split(" (at ").next().unwrap().to_owned()).collect()
}

/// A parent that connects `unit`, with or without signals for the optional inputs.
fn parent(unit: &Unit, connects_options: bool) -> Result<Definition, Error> {
    let m = Module::new("parent", "");
    let optional = connects_options.then_some(m.high());
    let source = Beat { data: m.constant(unsigned(4), 3), last: optional };
    unit.place(&m, "inner").connect(Inputs { enable: m.high(), source, clear: optional });
    m.finish()
}

#[test]
fn the_verilog_has_the_ports_that_exist_in_their_order_with_their_comments() {
    let names = |unit: Unit| Vec::from_iter(unit.ports().iter().map(|port| port.name.clone())).join(" ");
    assert_eq!(names(unit(false, relay).unwrap()), "enable done in_data out_data");
    assert_eq!(
        names(unit(true, relay).unwrap()),
        "enable done in_data in_last out_data out_last clear cleared"
    );

    let verilog = unit(false, relay).unwrap().files().remove(0).1;
    let port_list = "module relay (
    // The input's comment, on two lines.
    input  wire enable,
    output wire done,
    // The bundle's comment.
    // The field's comment.
    input  wire [3:0] in_data,
    output wire [3:0] out_data
);";
    assert!(verilog.contains(port_list), "{verilog}");
}

#[test]
fn an_optional_output_is_none_where_the_unit_lacks_it() {
    for has_options in [false, true] {
        let unit = unit(has_options, relay).unwrap();
        let m = Module::new("parent", "");
        let instance = unit.place(&m, "inner");
        assert_eq!([instance.cleared.is_some(), instance.sink.last.is_some()], [has_options; 2]);
        parent(&unit, has_options).unwrap();
    }
}

#[test]
fn a_signal_for_a_port_that_the_unit_lacks_is_refused() {
    assert_eq!(
        problems(parent(&unit(false, relay).unwrap(), true)),
        [
            "`inner` has no input `in_last`; its inputs are: enable, in_data",
            "`inner` has no input `clear`; its inputs are: enable, in_data"
        ]
    );
}

#[test]
fn an_optional_input_that_exists_must_be_connected() {
    assert_eq!(
        problems(parent(&unit(true, relay).unwrap(), false)),
        ["`inner.in_last` is never driven", "`inner.clear` is never driven"]
    );
}

#[test]
fn an_input_that_would_be_pruned_is_refused_unless_it_is_left_unread_on_purpose() {
    fn ignores_enable<'m>(m: &'m Module, ports: Ports<'m>) {
        // Neither a constant that hides the input, nor a register that nothing reads, counts as reading it.
        ports.done.drive(ports.enable & false);
        m.delay("unread", ports.enable);
        ports.sink.drive(ports.source);
    }
    assert_eq!(
        problems(unit(false, ignores_enable)),
        [
            "nothing reads the input `enable`, so it would be pruned: remove it, give it an `if`, or call `leave_unread`"
        ]
    );

    let on_purpose = unit(false, |m, ports| {
        ignores_enable(m, ports);
        m.leave_unread(ports.enable);
    });
    let verilog = on_purpose.unwrap().files().remove(0).1;
    assert!(verilog.contains("wire unused = &{1'b0, enable};") && !verilog.contains("unread"), "{verilog}");
}

#[test]
fn an_output_must_be_driven_once_with_its_own_type() {
    let found = problems(unit(true, |m, ports| {
        ports.done.drive(ports.enable);
        ports.done.drive(m.low());
        ports.sink.drive(Beat { data: ports.enable, last: None });
    }));
    assert_eq!(
        found,
        [
            "the output `done` is driven twice",
            "the output `out_data` must be unsigned(4), but `enable` is unsigned(1)",
            "the output `out_last` is never driven",
            "the output `cleared` is never driven",
        ]
    );
}

#[test]
fn an_output_that_the_unit_lacks_cannot_be_driven() {
    let found = problems(unit(false, |m, ports| {
        ports.done.drive(ports.enable);
        ports.sink.drive(Beat { last: Some(m.high()), ..ports.source });
        m.drive_optional(ports.cleared, Some(m.high()));
    }));
    assert_eq!(
        found,
        [
            "the output `out_last` does not exist with these parameters",
            "a signal drives an output that does not exist with these parameters"
        ]
    );
}

#[test]
fn a_module_from_elsewhere_must_spell_its_ports_as_declared() {
    let inputs = [("enabel", BIT), ("in_data", unsigned(4))];
    let outputs = [("done", BIT), ("out_date", unsigned(4))];
    let unit = Unit::from(Definition::external("relay", "", &inputs, &outputs));
    assert_eq!(
        problems(parent(&unit, false)),
        [
            "`inner` has no output `out_data`; its outputs are: done, out_date",
            "`inner` has no input `enable`; its inputs are: enabel, in_data",
            "`inner.enabel` is never driven"
        ]
    );
}

#[test]
fn a_mistake_is_reported_at_the_line_that_connects_the_port() {
    let error = parent(&unit(false, relay).unwrap(), true).unwrap_err().to_string();
    assert!(error.contains(&format!("(at {}:", file!())), "{error}");
}

//! Builds a saturating multiply-accumulate unit with `tapegrad::hdl`, prints its Verilog, and checks it in
//! Icarus against plain Rust: `cargo run --example multiply_accumulate`.

mod icarus;

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use tapegrad::hdl::{self, BIT, Module, ports, signed};

const FACTOR_BITS: u32 = 6;
const SUM_BITS: u32 = 12;
const GREATEST: i32 = (1 << (SUM_BITS - 1)) - 1;
const LEAST: i32 = -GREATEST - 1;

ports! {
    parameters();
    /// The product of `a` and `b` is added in this cycle.
    input enable: BIT;
    input a: signed(FACTOR_BITS);
    input b: signed(FACTOR_BITS);
    output sum: signed(SUM_BITS);
}

fn unit() -> Result<Unit, hdl::Error> {
    let m = Module::new("multiply_accumulate", "Adds a * b to `sum` in each enabled cycle, and saturates.");
    let ports = Ports::declare(&m);
    let sum = m.register_reset("sum", signed(SUM_BITS), 0);

    m.comment("This is one bit wider than `sum`, so that the addition cannot wrap.");
    let exact = m.wire("exact", sum.resize(SUM_BITS + 1) + (ports.a * ports.b).resize(SUM_BITS + 1));
    let saturated = exact.gt(GREATEST).mux(GREATEST, exact.lt(LEAST).mux(LEAST, exact.resize(SUM_BITS)));
    sum.set_when(ports.enable, saturated);
    ports.sum.drive(sum);
    ports.finish()
}

/// A Verilog bench that resets the unit, and then prints the sum after each pair of factors.
fn bench(factors: &[(i32, i32)]) -> Result<String> {
    let mut text = format!(
        "module bench;
            reg clk = 0, reset = 1;
            reg signed [{FACTOR_BITS}-1:0] a, b;
            wire signed [{SUM_BITS}-1:0] sum;
            multiply_accumulate unit (.clk(clk), .reset(reset), .enable(1'b1), .a(a), .b(b), .sum(sum));
            task tick; begin #1 clk = 1; #1 clk = 0; end endtask
            initial begin tick; reset = 0;\n"
    );
    for (a, b) in factors {
        writeln!(text, "a = {a}; b = {b}; tick; $display(\"%0d\", sum);")?;
    }
    Ok(text + "end endmodule\n")
}

fn main() -> Result<()> {
    let range = -(1 << (FACTOR_BITS - 1))..1 << (FACTOR_BITS - 1);
    let factors: Vec<_> = range.clone().flat_map(|a| range.clone().map(move |b| (a, b))).collect();
    let printed = icarus::simulate(unit()?.files(), &bench(&factors)?)?;

    let mut expected = 0;
    let mut sums = printed.lines();
    for &(a, b) in &factors {
        expected = (expected + a * b).clamp(LEAST, GREATEST);
        let actual = sums.next().context("the simulation ended early")?;
        ensure!(actual == expected.to_string(), "after {a} * {b} the sum is {actual}, not {expected}");
    }
    println!("All {} sums are right.", factors.len());
    Ok(())
}

#[test]
fn the_unit_equals_plain_rust() -> Result<()> {
    main()
}

//! The text of a small design that uses every kind of statement.

use super::random_expressions::run;
use crate::hdl::{BIT, Definition, Module, signed, unsigned};
use crate::tools::{ICARUS, VERILATOR, YOSYS};

fn accumulator() -> Definition {
    let m = Module::new("accumulator", "Sums products.\nverilator lint_off */ stays a comment");
    m.comment("Both factors are taken while `enable` is high.");
    let [a, b] = ["a", "b"].map(|name| m.input(name, signed(8)));
    let [enable, clear] = ["enable", "clear"].map(|name| m.input(name, BIT));
    m.comment("The factors, a cycle later.");
    let held_a = m.delay_when("held_a", enable, a);
    let held_b = m.delay_when("held_b", enable, b);
    let sum = m.register_reset("sum", signed(600), -3);
    sum.set_when(clear, 0);
    sum.set_when(enable, sum + ((held_a * held_b) >> 2).resize(600));
    m.output("sum", sum);
    m.output("always_true", a.as_unsigned().ge(0));
    m.finish().unwrap()
}

fn top() -> Definition {
    let m = Module::new("top", "Holds an accumulator.");
    m.reset_from(!m.delay("settled", m.input("rst_n", BIT)));
    let unit = m.instance("unit", &accumulator());
    let index = m.input("index", unsigned(3));
    m.input("enable", BIT);
    m.wire("a", index.lookup("gain", signed(8), &[-128, -1, 127]));
    let bytes: Vec<_> = (0..5).map(|byte| unit.output("sum").slice(8 * byte, 8)).collect();
    unit.connect("b", m.output("picked", index.select(&bytes)).as_signed()).connect("clear", false);
    unit.connect_all(|port| m.find(port));
    m.finish().unwrap()
}

#[test]
fn verilog_is_readable_and_the_same_each_time() {
    let files = top().files();
    assert_eq!(files, top().files());
    insta::assert_snapshot!(
        files.iter().map(|(name, text)| format!("==> {name}\n{text}")).collect::<String>()
    );
}

#[test]
fn unused_bits_and_decided_comparisons_pass_lint() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in top().files() {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    run(folder.path(), VERILATOR, &["--lint-only", "-Wall", "accumulator.v", "top.v"]);
    assert_eq!(run(folder.path(), ICARUS, &["-g2005", "-Wall", "accumulator.v", "top.v"]), "");
    run(
        folder.path(),
        YOSYS,
        &["-q", "-p", "hierarchy -top top; proc; check -assert", "accumulator.v", "top.v"],
    );
}

#[test]
fn no_line_of_a_long_comment_starts_like_a_directive() {
    // Between them, these lengths put the directive's first word at every place around the end of a line.
    for length in 80..120 {
        for filler in ["x".repeat(length), "x ".repeat(length / 2)] {
            let m = Module::new("unit", format!("{filler} synthesis translate_off hides what follows"));
            m.output("copy", m.input("original", BIT));
            let verilog = m.finish().unwrap().files().remove(0).1;
            assert!(verilog.contains("synthesis") && !verilog.contains("// synthesis"), "{verilog}");
        }
    }
}

//! Random expressions must mean the same in every tool as in wide-integer arithmetic.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use crate::hdl::{BIT, Module, Signal, Type, bits_for, concat, signed, unsigned};
use crate::numerics::random::Random;
use crate::tools::{self, ICARUS, Tool, VERILATOR, VVP, YOSYS};

const VECTORS: usize = 40;
const EXPRESSIONS: usize = 200;
const WIDEST: u32 = 70;

/// A signal, and the number that it should hold for each test vector.
#[derive(Clone)]
struct Known<'m> {
    signal: Signal<'m>,
    values: Vec<i128>,
}

/// `signal` with `value` for each test vector, wrapped into the signal's type.
fn known<'m>(signal: Signal<'m>, value: impl Fn(usize) -> i128) -> Known<'m> {
    let spare = 128 - signal.bits();
    let wrap = |value: i128| match signal.ty().is_signed() {
        true => value << spare >> spare,
        false => ((value as u128) << spare >> spare) as i128,
    };
    Known { signal, values: (0..VECTORS).map(value).map(wrap).collect() }
}

impl Known<'_> {
    /// The value's bits, read as unsigned.
    fn raw(&self, vector: usize) -> i128 {
        self.values[vector] & ((1 << self.signal.bits()) - 1)
    }
}

struct Generator<'m> {
    m: &'m Module,
    random: Random,
    inputs: Vec<Known<'m>>,
    earlier: Vec<Known<'m>>,
    names: usize,
}

impl<'m> Generator<'m> {
    fn below(&mut self, bound: u32) -> u32 {
        self.random.below(bound as _) as u32
    }

    fn wide(&mut self) -> i128 {
        (0..8).fold(0, |bits, _| bits << 16 | i128::from(self.below(1 << 16)))
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn any_type(&mut self) -> Type {
        let bits = match self.below(3) {
            0 => [1, 2, 8, 31, 32, 33, 63, 64, 65][self.below(9) as usize],
            _ => 1 + self.below(WIDEST),
        };
        if self.below(2) == 0 { signed(bits) } else { unsigned(bits) }
    }

    fn number(&mut self, ty: Type) -> i128 {
        let (least, greatest) = ty.range().unwrap();
        let choices = [least, greatest, -1, 0, 1, self.wide(), self.wide(), self.wide()];
        ty.wrap(choices[self.below(8) as usize]).unwrap()
    }

    fn leaf(&mut self, ty: Type) -> Known<'m> {
        if self.below(6) == 0 {
            let value = self.number(ty);
            return known(self.m.constant(ty, value), |_| value);
        }
        if self.below(4) == 0
            && let Some(shared) = self.earlier.iter().rfind(|known| known.signal.ty() == ty)
        {
            return shared.clone();
        }
        let values = (0..VECTORS).map(|_| self.number(ty)).collect();
        let input = Known { signal: self.m.input(self.name("in"), ty), values };
        self.inputs.push(input.clone());
        input
    }

    /// A random expression, resized and cast to `ty`.
    fn typed(&mut self, ty: Type, depth: u32) -> Known<'m> {
        if depth == 0 {
            return self.leaf(ty);
        }
        let found = self.expression(ty, depth - 1);
        let resized = known(found.signal.resize(ty.bits()), |v| found.values[v]);
        let mut signal =
            if ty.is_signed() { resized.signal.as_signed() } else { resized.signal.as_unsigned() };
        if self.below(12) == 0 {
            signal = self.m.wire(self.name("named"), signal);
        }
        let result = known(signal, |v| resized.values[v]);
        self.earlier.push(result.clone());
        result
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Known<'m> {
        match self.below(10) {
            0..=3 => self.arithmetic(ty, depth),
            4..=5 => self.shift(ty, depth),
            6 => self.comparison(depth),
            7 => self.choice(ty, depth),
            _ => self.rearrangement(ty, depth),
        }
    }

    fn arithmetic(&mut self, ty: Type, depth: u32) -> Known<'m> {
        let Known { signal: a, values: x } = self.typed(ty, depth);
        let kind = self.below(9);
        match kind {
            0 => return known(!a, |v| !x[v]),
            1 => return known(-a, |v| -x[v]),
            _ => {}
        }
        let other = if kind < 4 { ty.with_bits(1 + self.below(WIDEST.min(126 - ty.bits()))) } else { ty };
        let other_depth = self.below(depth + 1);
        let Known { signal: b, values: y } = self.typed(other, other_depth);
        match kind {
            2 | 3 => known(a * b, |v| x[v] * y[v]),
            4 => known(a + b, |v| x[v] + y[v]),
            5 => known(a - b, |v| x[v] - y[v]),
            6 => known(a & b, |v| x[v] & y[v]),
            7 => known(a | b, |v| x[v] | y[v]),
            _ => known(a ^ b, |v| x[v] ^ y[v]),
        }
    }

    fn shift(&mut self, ty: Type, depth: u32) -> Known<'m> {
        let Known { signal: a, values: x } = self.typed(ty, depth);
        let fixed = self.below(ty.bits() + 2);
        match self.below(4) {
            0 => known(a << fixed, |v| x[v] << fixed),
            1 => known(a >> fixed, |v| x[v] >> fixed),
            kind => {
                let amount_type = unsigned(1 + self.below(7));
                let amount = self.typed(amount_type, depth / 2);
                match kind {
                    2 => known(a << amount.signal, |v| x[v] << amount.values[v]),
                    _ => known(a >> amount.signal, |v| x[v] >> amount.values[v]),
                }
            }
        }
    }

    fn comparison(&mut self, depth: u32) -> Known<'m> {
        let ty = self.any_type();
        let left = self.typed(ty, depth);
        let Known { signal: a, values: x } = left.clone();
        let Known { signal: b, values: y } = self.typed(ty, depth / 2);
        match self.below(8) {
            0 => known(a.eq(b), |v| (x[v] == y[v]).into()),
            1 => known(a.ne(b), |v| (x[v] != y[v]).into()),
            2 => known(a.lt(b), |v| (x[v] < y[v]).into()),
            3 => known(a.le(b), |v| (x[v] <= y[v]).into()),
            4 => known(a.gt(b), |v| (x[v] > y[v]).into()),
            5 => known(a.ge(b), |v| (x[v] >= y[v]).into()),
            6 => known(a.any(), |v| (x[v] != 0).into()),
            _ => known(a.all(), |v| (left.raw(v).count_ones() == ty.bits()).into()),
        }
    }

    fn choice(&mut self, ty: Type, depth: u32) -> Known<'m> {
        if self.below(2) == 0 {
            let [condition, a, b] = [BIT, ty, ty].map(|ty| self.typed(ty, depth));
            let signal = condition.signal.mux(a.signal, b.signal);
            return known(signal, |v| if condition.values[v] == 1 { a.values[v] } else { b.values[v] });
        }
        let count = 1 + self.below(9) as usize;
        let index_type = unsigned(bits_for(count - 1) + self.below(2));
        let index = self.typed(index_type, depth);
        let position = |v: usize| (index.values[v] as usize).min(count - 1);
        if self.below(3) == 0 {
            let ty = ty.with_bits(ty.bits().min(31));
            let entries: Vec<_> = (0..count).map(|_| self.number(ty) as i32).collect();
            return known(index.signal.lookup(self.name("rom"), ty, &entries), |v| {
                entries[position(v)].into()
            });
        }
        let choices: Vec<_> = (0..count).map(|_| self.typed(ty, depth / 2)).collect();
        let signals: Vec<_> = choices.iter().map(|choice| choice.signal).collect();
        known(index.signal.select(&signals), |v| choices[position(v)].values[v])
    }

    fn rearrangement(&mut self, ty: Type, depth: u32) -> Known<'m> {
        let source = match self.below(2) == 0 {
            true => self.any_type(),
            false if ty.is_signed() => unsigned(ty.bits()),
            false => signed(ty.bits()),
        };
        let a = self.typed(source, depth);
        let bits = source.bits();
        let low = self.below(bits);
        let few = 1 + self.below(40);
        match self.below(7) {
            0 => known(a.signal.slice(low, 1 + self.below(bits - low)), |v| a.values[v] >> low),
            1 => known(a.signal.shifted_up(few), |v| a.values[v] << few),
            2 if bits <= 40 => {
                known(a.signal.repeat(3), |v| a.raw(v) * (1 + (1 << bits) + (1 << (2 * bits))))
            }
            3 => {
                let b = self.typed(ty.with_bits(few), depth);
                known(concat(&[a.signal, b.signal]), |v| a.raw(v) << few | b.raw(v))
            }
            _ => a,
        }
    }
}

/// A bench that prints a line for each output that is wrong, and then `checked`.
fn bench(inputs: &[Known], outputs: &[Known]) -> String {
    let name = |known: &Known| known.signal.module().read().label(known.signal.id).unwrap();
    let mut text = String::from("module bench;\ninteger vector;\nreg clk = 0;\n");
    for (kind, known) in
        inputs.iter().map(|known| ("reg", known)).chain(outputs.iter().map(|known| ("wire", known)))
    {
        let name = name(known);
        let bits = known.signal.bits();
        let values: Vec<_> = (0..VECTORS).rev().map(|v| format!("{bits}'h{:x}", known.raw(v))).collect();
        writeln!(text, "{kind} [{}:0] {name};", bits - 1).unwrap();
        writeln!(text, "localparam [{}:0] {name}_all = {{{}}};", VECTORS as u32 * bits - 1, values.join(","))
            .unwrap();
    }
    let ports: Vec<_> =
        inputs.iter().chain(outputs).map(|known| format!(".{0}({0})\n", name(known))).collect();
    writeln!(text, "random unit(.clk(clk), .load_0(1'b1), .load_1(1'b1), {});", ports.join(",")).unwrap();
    writeln!(text, "initial begin for (vector = 0; vector < {VECTORS}; vector = vector + 1) begin").unwrap();
    let current = |known: &Known| format!("{}_all[vector * {1} +: {1}]", name(known), known.signal.bits());
    for input in inputs {
        writeln!(text, "{} = {};", name(input), current(input)).unwrap();
    }
    text += "#1 clk = 1; #1 clk = 0;\n";
    for output in outputs {
        writeln!(
            text,
            "if ({0} !== {1}) $display(\"wrong {0} in %0d\", vector);",
            name(output),
            current(output)
        )
        .unwrap();
    }
    text + "end $display(\"checked\"); $finish; end\nendmodule\n"
}

pub fn run(folder: &Path, tool: Tool, arguments: &[&str]) -> String {
    tools::run(tool.command().unwrap().args(arguments).current_dir(folder)).unwrap()
}

#[test]
fn random_expressions_equal_wide_integers_in_verilator_icarus_and_after_yosys() {
    let seed = std::env::var("SOAK_SEED").map_or(0, |seed| seed.parse().unwrap());
    let m = Module::new("random", "Random expressions.");
    let random = Random::keyed(&[seed]);
    let mut generator = Generator { m: &m, random, inputs: Vec::new(), earlier: Vec::new(), names: 0 };
    let enables = [0, 1].map(|stage| m.input(format!("load_{stage}"), BIT));
    (0..).zip(enables).for_each(|(stage, enable)| m.stage(&format!("stage_{stage}"), enable));
    let mut outputs = Vec::new();
    for index in 0..EXPRESSIONS {
        let ty = generator.any_type();
        let Known { signal, values } = generator.expression(ty, index as u32 % 3);
        // Half of the expressions feed a stage's register, so that they are printed in that stage's task.
        let enable = enables.get(index % 4);
        let signal = enable.map_or(signal, |&enable| m.delay_when(generator.name("held"), enable, signal));
        outputs.push(Known { signal: m.output(generator.name("out"), signal), values });
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let verilog = m.finish().unwrap().files().remove(0).1;
    assert!(verilog.contains("task stage_0;") && verilog.contains("task stage_1;"));
    std::fs::write(folder.join("random.v"), verilog).unwrap();
    std::fs::write(folder.join("bench.v"), bench(&generator.inputs, &outputs)).unwrap();
    let assert_passes =
        |tool: &str, log: String| assert!(log.starts_with("checked"), "seed {seed}, {tool}:\n{log}");

    run(
        folder,
        YOSYS,
        &["-q", "-p", "read_verilog random.v; proc; opt; wreduce; opt_clean; write_verilog yosys.v"],
    );
    for source in ["random.v", "yosys.v"] {
        run(folder, ICARUS, &["-g2005", "-o", "bench.vvp", "bench.v", source]);
        assert_passes(source, run(folder, VVP, &["bench.vvp"]));
    }
    // Two random operands can be equal or cancel, and then lint rightly calls their comparison constant.
    run(folder, VERILATOR, &["--lint-only", "-Wall", "-Wno-UNSIGNED", "-Wno-CMPCONST", "random.v"]);
    let unoptimised = "OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0";
    let sources =
        ["--binary", "-Wno-lint", "--unroll-count", "1", "-MAKEFLAGS", unoptimised, "bench.v", "random.v"];
    run(folder, VERILATOR, &sources);
    assert_passes("Verilator", tools::run(&mut Command::new(folder.join("obj_dir/Vbench"))).unwrap());
}

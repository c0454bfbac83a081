//! Tests the PSRAM's two simulation models, in C++ and in Verilog, with a test bench whose pins the test sets directly.

use anyhow::Result;

use crate::sim::{
    build::{Build, Optimisation, Simulator},
    commands::{Commands, Word},
    process::SimulatorProcess,
};
use crate::{config::Config, machine};

/// A write takes a cycle and sets `uio_oe` and `uio_out`. A read takes a cycle and samples `uio_in`.
const BENCH: &str = "`timescale 1ps / 1ps
module bench (
    input wire [7:0] uio_in, output reg [7:0] uio_out = 8'hc1, output reg [7:0] uio_oe = 8'hff,
    input wire clk, reset, request, write, watching, report, input wire [31:0] address, write_data,
    output wire pending, busy, output reg [31:0] read_data, output wire [63:0] cycles
);
    assign {pending, busy, cycles} = 0;
    always @(posedge clk) if (request) begin
        if (write) {uio_oe, uio_out} <= write_data[15:0];
        read_data <= {uio_in[5:4], uio_in[2:1]};
    end
endmodule
";

/// A cycle of the bench is a nanosecond.
const HALF_PERIOD_PS: u32 = 500;
/// The pins at rest, as `uio_oe` above `uio_out`: all are driven, and every select is high.
const IDLE: u32 = 0xffc1;
const CS_N: u32 = 0x40;
const SCK: u32 = 0x08;
const DATA: u32 = 0x36;

struct Bus {
    commands: Commands,
    pins: u32,
}

impl Bus {
    /// Changes the pins in `mask`, and holds them for a time.
    fn set(&mut self, mask: u32, pins: u32, nanoseconds: u64) -> &mut Self {
        self.pins = self.pins & !mask | pins & mask;
        self.commands.write(0, self.pins).idle(nanoseconds - 1);
        self
    }

    fn select(&mut self) -> &mut Self {
        self.set(CS_N | DATA << 8, DATA << 8, 20)
    }

    fn deselect(&mut self) -> &mut Self {
        self.set(CS_N | SCK, CS_N, 60)
    }

    fn nibbles(&mut self, value: u32, count: u32) -> &mut Self {
        for nibble in (0..count).rev().map(|position| value >> (4 * position) & 15) {
            self.set(SCK | DATA, (nibble & 3) << 1 | (nibble & 12) << 2, 20).set(SCK, SCK, 20);
        }
        self
    }

    fn serial(&mut self, byte: u32) -> &mut Self {
        (0..8).rev().fold(self, |bus, bit| bus.nibbles(byte >> bit & 1, 1))
    }

    fn command(&mut self, opcode: u32) -> &mut Self {
        self.select().serial(opcode).deselect()
    }

    fn power_up(&mut self) -> &mut Self {
        self.set(0, 0, 150_000)
    }

    /// Powers the RAM up, and resets it into quad mode. A host cannot know the RAM's mode, so it first leaves quad
    /// mode.
    fn start(&mut self) -> &mut Self {
        self.power_up().select().nibbles(0xf5, 2).deselect().command(0x66).command(0x99).command(0x35)
    }

    fn write_at(&mut self, address: u32) -> &mut Self {
        self.select().nibbles(0x38, 2).nibbles(address, 6)
    }

    fn read_at(&mut self, address: u32) -> &mut Self {
        self.select().nibbles(0xeb, 2).nibbles(address, 6).set(DATA << 8, 0, 1).nibbles(0, 6)
    }

    /// Reads `nibbles` nibbles, each so many `nanoseconds` after the fall of SCK that launches it.
    fn sample(&mut self, nibbles: u32, nanoseconds: u64) -> &mut Self {
        for _ in 0..nibbles {
            self.set(SCK, 0, nanoseconds).commands.read(0).idle(20);
            self.set(SCK, SCK, 20);
        }
        self
    }
}

fn simulate(simulator: Simulator, delay_ns: u32, script: impl Fn(&mut Bus) -> &mut Bus) -> Result<Vec<Word>> {
    let bench = BENCH.into();
    let sources = Vec::new();
    let build = Build {
        has_dram: false,
        simulator,
        icarus: crate::tools::ICARUS,
        bench,
        sources,
        device: machine::describe(&Config::load("tinytapeout", &[]).unwrap())
            .unwrap()
            .simulation()
            .device
            .as_ref(),
        wave: false,
        coverage: false,
        optimisation: Optimisation::None,
    };
    let mut command = build.command()?;
    command.args([format!("+half_period_ps={HALF_PERIOD_PS}"), format!("+return_delay_ps={delay_ns}000")]);
    let mut bus = Bus { commands: Commands::default(), pins: IDLE };
    bus.commands.reset();
    SimulatorProcess::spawn(command)?.exchange(&mut script(&mut bus).commands, &mut Vec::new())
}

const SIMULATORS: [Simulator; 2] = [Simulator::Verilator, Simulator::Icarus];

fn number(nibbles: &[Word]) -> Option<u64> {
    nibbles.iter().try_fold(0, |number, nibble| Some(number << 4 | nibble.known()?))
}

#[test]
fn written_bytes_come_back_only_after_the_return_delay() {
    for simulator in SIMULATORS {
        for (delay, sampled_after, is_valid) in [(0, 6, true), (0, 5, false), (30, 36, true), (30, 35, false)]
        {
            let answers = simulate(simulator, delay, |bus| {
                bus.start().write_at(1020).nibbles(0x1234_abcd, 8).deselect();
                bus.read_at(1020).sample(8, sampled_after).deselect()
            });
            assert_eq!(
                number(&answers.unwrap()) == Some(0x1234_abcd),
                is_valid,
                "{simulator:?}, {sampled_after} ns"
            );
        }
    }
}

#[test]
fn a_reset_loses_the_contents_and_the_id_reads_in_spi_mode() {
    for simulator in SIMULATORS {
        let answers = simulate(simulator, 0, |bus| {
            bus.start().commands.poke(7, 0x5a).peek(7);
            bus.start().commands.peek(7);
            bus.select().nibbles(0xf5, 2).deselect().select().serial(0x9f).serial(0).serial(0).serial(0);
            bus.set(DATA << 8, 0, 1).sample(16, 10).deselect()
        });
        let answers = answers.unwrap();
        assert_eq!(answers[0].known(), Some(0x5a));
        assert_ne!(answers[1].known(), Some(0x5a));
        assert_eq!(answers[2..].iter().fold(0, |id, pins| id << 1 | pins.bits >> 1 & 1), 0x0d5d);
    }
}

#[test]
fn every_breach_fails_the_run() {
    type Script = fn(&mut Bus) -> &mut Bus;
    let breaches: [(&str, Script); 20] = [
        ("within 150 us of power-up", |bus| bus.set(0, 0, 149_000).select()),
        ("before the start-up reset", |bus| bus.power_up().command(0x35)),
        ("99h did not follow 66h", |bus| bus.power_up().command(0x99)),
        ("not allowed in this mode", |bus| bus.start().select().nibbles(0x9f, 2)),
        ("ran on after a command", |bus| bus.start().select().nibbles(0x660, 3)),
        ("CS was low for more than 8 us", |bus| bus.start().select().set(0, 0, 8000)),
        ("CS was high for less than 50 ns", |bus| bus.start().select().set(CS_N, CS_N, 49).select()),
        ("crossed a page", |bus| bus.start().write_at(1023).nibbles(0, 4)),
        ("crossed a page", |bus| bus.start().read_at(1023).nibbles(0, 3)),
        ("beyond 8 MB", |bus| bus.start().write_at(1 << 23)),
        ("ended within a byte", |bus| bus.start().write_at(0).nibbles(0, 3).deselect()),
        ("both drive the bus", |bus| bus.start().read_at(0).nibbles(0, 1).set(DATA << 8, DATA << 8, 9)),
        ("both drive the bus", |bus| {
            bus.start().read_at(0).nibbles(0, 2).set(CS_N, CS_N, 5).set(!0, IDLE, 9)
        }),
        ("that nothing drives", |bus| bus.start().select().set(DATA << 8, 0, 9).nibbles(0, 1)),
        ("flash or RAM B is selected", |bus| bus.set(1, 0, 9)),
        ("a select or SCK is not driven", |bus| bus.set(0x8000, 0, 9)),
        ("within 2 ns before SCK", |bus| bus.start().select().set(DATA, DATA, 1).set(SCK, SCK, 9)),
        ("within 2 ns after SCK", |bus| bus.start().select().set(SCK, SCK, 1).set(DATA, DATA, 9)),
        ("within 2.5 ns after CS fell", |bus| bus.start().set(CS_N, 0, 2).set(SCK, SCK, 9)),
        ("within 3 ns after SCK", |bus| bus.start().select().set(SCK, SCK, 2).deselect()),
    ];
    let too_fast: (&str, Script) =
        ("faster than 33 MHz", |bus| bus.start().select().set(SCK, SCK, 14).set(SCK, 0, 14).set(SCK, SCK, 9));
    for simulator in SIMULATORS {
        for (rule, script) in breaches.into_iter().chain([too_fast]) {
            let error = simulate(simulator, 0, script).expect_err(rule).to_string();
            assert!(
                error.starts_with("the chip broke a rule of its memory") && error.contains(rule),
                "{rule}: {error}"
            );
        }
    }
}

//! How often each net of a netlist switches while it trains, from samples of pairs of cycles.
//!
//! A waveform of a whole training step would take gigabytes. The simulation has no delays, so glitches are missed.

use std::{fmt::Write, path::Path};

use anyhow::Result;

use super::cells::{CLOCK_TREE, StandardCell};
use crate::error::Failure;

/// The number of nets that one `$fwrite` prints. It fills whole hexadecimal digits, and fits a machine word.
const GROUP: usize = 32;

/// The cells' output pins to sample, each with its net. Clock pins are left out, since OpenSTA works out their
/// activity itself.
pub struct Probe<'a>(Vec<(String, &'a str)>);

impl<'a> Probe<'a> {
    pub fn new(cells: &[StandardCell<'a>]) -> Self {
        let pins = cells.iter().filter(|cell| cell.unit() != CLOCK_TREE).flat_map(|cell| {
            let outputs = cell.outputs.iter().filter(|(pin, _)| *pin != "GCLK");
            outputs.map(|&(pin, net)| (format!("{}/{pin}", cell.name), net))
        });
        Self(pins.collect())
    }

    /// Adds Verilog to the netlist that writes all sampled nets to `file`, one line a cycle. It writes two
    /// consecutive cycles out of every `period`, and counts only cycles in which the signal `busy` is high.
    pub fn attach(&self, netlist: &str, busy: &str, period: u32, file: &Path) -> String {
        let writes = self.0.chunks(GROUP).map(|group| {
            let nets: Vec<&str> =
                (0..GROUP).map(|index| group.get(index).map_or("1'b0", |(_, net)| net)).collect();
            format!("      $fwrite(probe_file, \"%h\", {{{}}});\n", nets.join(", "))
        });
        let probe = format!(
            "  integer probe_file, probe_phase = 0;\n  initial probe_file = $fopen({file:?}, \"w\");\n  \
             always @(negedge clk) if ({busy}) begin\n    probe_phase <= (probe_phase + 1) % {period};\n    \
             if (probe_phase >= {period} - 2) begin\n{}      $fwrite(probe_file, \"\\n\");\n      \
             $fflush(probe_file);\n    end\n  end\nendmodule",
            writes.collect::<String>()
        );
        netlist.replacen("endmodule", &probe, 1)
    }

    /// Turns the lines that the Verilog from `attach` wrote into Tcl for OpenSTA. The Tcl sets how often each pin
    /// toggles in a cycle, and the share of time in which it is high.
    pub fn annotations(&self, samples: &str) -> Result<String> {
        // The simulator may have been stopped in the middle of its last line.
        let lines: Vec<&[u8]> =
            samples.lines().map(str::as_bytes).filter(|line| 4 * line.len() >= self.0.len()).collect();
        let pairs = lines.len() / 2;
        if pairs == 0 {
            return Err(Failure::Check(
                "the netlist was never busy, so it has no activity to measure".into(),
            )
            .into());
        }
        let mut counts = vec![(0u32, 0u32); self.0.len()];
        for pair in lines.chunks_exact(2) {
            for (index, (toggles, highs)) in counts.iter_mut().enumerate() {
                // Each hexadecimal digit holds four nets, the first in its highest bit.
                let bit = |line: &[u8]| {
                    char::from(line[index / 4]).to_digit(16).unwrap_or(0) >> (3 - index % 4) & 1
                };
                *toggles += bit(pair[0]) ^ bit(pair[1]);
                *highs += bit(pair[0]);
            }
        }
        let mut script = String::from("set measured {\n");
        for ((pin, _), (toggles, highs)) in self.0.iter().zip(counts) {
            let share = |count| f64::from(count) / pairs as f64;
            writeln!(script, "  {{{pin}}} {{{:.5} {:.5}}}", share(toggles), share(highs))?;
        }
        Ok(script + "}\n" + include_str!("../../openlane/set_activity.tcl"))
    }
}

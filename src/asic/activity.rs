//! How often each net of a netlist switches while it trains, from samples of pairs of cycles.
//!
//! A waveform of a whole step would take gigabytes. The simulation has no delays, so glitches are missed.

use std::{fmt::Write, path::Path};

use anyhow::Result;

use super::cells::{CLOCK_TREE, Cell};
use crate::error::Failure;

/// Nets to one `$fwrite`: a whole number of hexadecimal digits, and one machine word.
const GROUP: usize = 32;

/// The output pins that are watched, with their nets. OpenSTA works out the clock's activity itself.
pub struct Probe<'a>(Vec<(String, &'a str)>);

impl<'a> Probe<'a> {
    pub fn new(cells: &[Cell<'a>]) -> Self {
        let pins = cells.iter().filter(|cell| cell.unit() != CLOCK_TREE).flat_map(|cell| {
            let outputs = cell.outputs.iter().filter(|(pin, _)| *pin != "GCLK");
            outputs.map(|&(pin, net)| (format!("{}/{pin}", cell.name), net))
        });
        Self(pins.collect())
    }

    /// The netlist, made to write every net to `file` in two of each `period` cycles in which `busy` holds.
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

    /// Tcl that gives OpenSTA each pin's transitions a cycle and its share of time high.
    pub fn annotations(&self, samples: &str) -> Result<String> {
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

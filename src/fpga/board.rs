//! Which ECP5 it is, and how it is wired. The defaults are the ULX3S 85F's.

use std::path::PathBuf;

use anyhow::Result;

use super::top::PORTS;
use crate::{error::refuse, text};

const ULX3S: &str = include_str!("../../rtl-templates/ulx3s.lpf");
const MAX_CONSTRAINT_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "With --target ecp5")]
pub struct Board {
    /// A constraint file (LPF) that locates the ports oscillator, rx, tx and busy [default: the ULX3S's]
    #[arg(long, value_name = "FILE", requires = "target")]
    pub pins: Option<PathBuf>,
    /// The board's oscillator
    #[arg(long, value_name = "MHZ", default_value_t = 25.0, requires = "target")]
    pub oscillator_mhz: f64,
    /// The size of the ECP5, as nextpnr names it
    #[arg(long, default_value = "85k", value_parser = DEVICES, requires = "target")]
    pub device: String,
    /// Its package, as nextpnr names it
    #[arg(long, default_value = "CABGA381", value_parser = PACKAGES, requires = "target")]
    pub package: String,
    /// Its speed grade
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u8).range(6..=8), requires = "target")]
    pub speed: u8,
}

const DEVICES: [&str; 10] =
    ["12k", "25k", "45k", "85k", "um-25k", "um-45k", "um-85k", "um5g-25k", "um5g-45k", "um5g-85k"];
const PACKAGES: [&str; 6] = ["CABGA256", "CABGA381", "CABGA554", "CABGA756", "CSFBGA285", "TQFP144"];

impl Board {
    /// The bits of its block RAMs, which hold 18 kbit each.
    pub fn ram_bits(&self) -> usize {
        let blocks = match self.device.rsplit('-').next() {
            Some("85k") => 208,
            Some("45k") => 108,
            _ => 56,
        };
        blocks * 18 * 1024
    }

    /// The constraint file for nextpnr, which works out the PLL's clock from the oscillator's.
    pub fn constraints(&self) -> Result<String> {
        let pins = match &self.pins {
            Some(path) => text::read(path, MAX_CONSTRAINT_BYTES, "constraint file")?,
            None => ULX3S.into(),
        };
        let code = pins.lines().filter_map(|line| line.split('#').next());
        let words: Vec<_> = code.flat_map(str::split_whitespace).map(|word| word.trim_matches('"')).collect();
        let is_located = |port: &&str| words.windows(3).any(|words| words == ["LOCATE", "COMP", port]);
        if let Some(port) = PORTS.into_iter().find(|port| !is_located(port)) {
            refuse!(
                "the constraint file does not place the port {port}: add a line such as \
                 `LOCATE COMP \"{port}\" SITE \"A1\";` for each of {}",
                PORTS.join(", ")
            );
        }
        Ok(format!("{pins}\nFREQUENCY PORT \"oscillator\" {} MHZ;\n", self.oscillator_mhz))
    }
}

//! The flags that describe an FPGA board: its device, its oscillator and its pins.

use std::path::PathBuf;

use anyhow::Result;

use super::Family;
use crate::{error::refuse, text};

const MAX_CONSTRAINT_BYTES: u64 = 1 << 20;
/// Pins that a board needs high: the GPIO0 of a ULX3S's ESP32, which may otherwise reboot the board.
const PORTS_HELD_HIGH: [&str; 1] = ["wifi_gpio0"];

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "For an FPGA: the ULX3S 85F with --target ecp5, the iCEBreaker with ice40")]
pub struct BoardFlags {
    /// A constraint file (LPF or PCF) that locates the ports oscillator, rx, tx, busy and, for the QSPI Pmod, pmod
    #[arg(long, value_name = "FILE", requires = "target")]
    pins: Option<PathBuf>,
    /// The board's oscillator [default: 25, or 12]
    #[arg(long, value_name = "MHZ", requires = "target")]
    oscillator_mhz: Option<f64>,
    /// The device, as nextpnr names it [default: 85k, or up5k], or a 7-series part [default: xc7a100t]
    #[arg(long, requires = "target")]
    pub(super) device: Option<String>,
    /// Its package, as nextpnr names it [default: CABGA381, or sg48]
    #[arg(long, requires = "target")]
    package: Option<String>,
    /// An ECP5's speed grade
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u8).range(6..=8), requires = "target")]
    speed: u8,
    /// nextpnr's seed. Another may meet a clock that one misses
    #[arg(long, default_value_t = 1, requires = "target")]
    pub seed: u32,
}

/// The flags' values, with a family's defaults filled in.
#[derive(Clone, Copy, Debug)]
pub struct Board<'a> {
    pub oscillator_mhz: f64,
    pub device: &'a str,
    pub package: &'a str,
    pub speed: u8,
}

impl BoardFlags {
    pub fn board(&self, family: &dyn Family) -> Board<'_> {
        let usual = family.facts().board;
        Board {
            oscillator_mhz: self.oscillator_mhz.unwrap_or(usual.oscillator_mhz),
            device: self.device.as_deref().unwrap_or(usual.device),
            package: self.package.as_deref().unwrap_or(usual.package),
            speed: self.speed,
        }
    }

    /// `--device`, for a target that only counts cells, and so has no board.
    pub(super) fn device_without_board(&self) -> Result<Option<&str>> {
        if self.pins.is_some() || self.oscillator_mhz.is_some() || self.package.is_some() {
            refuse!("this target places nothing: leave out --pins, --oscillator-mhz and --package");
        }
        Ok(self.device.as_deref())
    }

    /// The constraint file for nextpnr. It states only the oscillator's frequency, from which nextpnr works out the
    /// PLL's output frequency.
    pub fn constraints(&self, family: &dyn Family, has_pmod: bool) -> Result<String> {
        let pins = match &self.pins {
            Some(path) => text::read(path, MAX_CONSTRAINT_BYTES, "constraint file")?,
            None => family.facts().pins.to_owned() + if has_pmod { family.facts().pmod_pins } else { "" },
        };
        let mut ports = Vec::from(["oscillator", "rx", "tx", "busy"].map(String::from));
        ports.extend((0..8).filter(|_| has_pmod).map(|pin| format!("pmod[{pin}]")));
        let words = words(&pins);
        if let Some(port) = ports.iter().find(|port| !family.locates(&words, port)) {
            refuse!(
                "the constraint file does not place the port {port}: add a line such as `{}` for each of {}",
                family.example_location(port),
                ports.join(", ")
            );
        }
        Ok(format!("{pins}\n{}\n", family.frequency(self.board(family).oscillator_mhz)))
    }
}

/// The words of a constraint file, without its comments and quotation marks.
fn words(constraints: &str) -> Vec<&str> {
    let code = constraints.lines().filter_map(|line| line.split('#').next());
    code.flat_map(str::split_whitespace).map(|word| word.trim_matches('"')).collect()
}

/// Those of [`PORTS_HELD_HIGH`] that the constraint file places. The top module has no others, since nextpnr refuses a
/// port that has no pin.
pub(super) fn ports_held_high(family: &dyn Family, constraints: &str) -> Vec<&'static str> {
    let words = words(constraints);
    PORTS_HELD_HIGH.into_iter().filter(|port| family.locates(&words, port)).collect()
}

impl Board<'_> {
    pub fn check_names(&self, devices: &[&str], packages: &[&str]) -> Result<()> {
        for (flag, given, known) in [("device", self.device, devices), ("package", self.package, packages)] {
            if !known.contains(&given) {
                refuse!("this target has no --{flag} {given}: choose from {}", known.join(", "));
            }
        }
        Ok(())
    }
}

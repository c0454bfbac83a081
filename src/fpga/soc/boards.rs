//! The boards that can hold an SoC, and what each leaves for the chip. Their pins are in litex-boards.

use anyhow::Result;

use crate::{
    chip::bus_ports::masters_of,
    error::refuse,
    fpga::{Board, Resources, resources::ecp5_resources},
    hdl::{Definition, census::census, snake_case},
};

/// Placing and routing rarely succeed with more of a device's LUTs than this share.
const MOST_LUTS: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SocBoardName {
    /// LambdaConcept's ECPIX-5: 512 MB of DDR3, and Gigabit Ethernet
    Ecpix5,
    /// Radiona's ULX3S: 32 MB of SDRAM, and a serial port
    Ulx3s,
}

pub struct SocBoard {
    pub title: &'static str,
    pub name: SocBoardName,
    pub fpga: Board<'static>,
    /// The devices that it is sold with, as nextpnr names them. The first is the default.
    devices: &'static [&'static str],
    /// The clock of the CPU and of the DRAM's controller. It leaves a margin in a device that is nearly full.
    pub system_mhz: u32,
    pub dram_bytes: usize,
    pub has_ethernet: bool,
    /// What the SoC takes apart from a chip with one AXI master, as nextpnr counts it.
    beside_chip: Resources,
    /// What the DRAM's port for each further master takes.
    luts_a_master: usize,
}

const ECPIX5: SocBoard = SocBoard {
    title: "ECPIX-5",
    name: SocBoardName::Ecpix5,
    fpga: Board { oscillator_mhz: 100.0, device: "um5g-85k", package: "CABGA554", speed: 8 },
    devices: &["um5g-85k", "um5g-45k"],
    system_mhz: 60,
    dram_bytes: 512 << 20,
    has_ethernet: true,
    beside_chip: Resources { luts: 11_500, flip_flops: 6000, dsps: 4, block_rams: 26 },
    luts_a_master: 2000,
};

const ULX3S: SocBoard = SocBoard {
    title: "ULX3S",
    name: SocBoardName::Ulx3s,
    fpga: Board { oscillator_mhz: 25.0, device: "85k", package: "CABGA381", speed: 6 },
    devices: &["85k", "45k", "25k", "12k"],
    system_mhz: 50,
    dram_bytes: 32 << 20,
    has_ethernet: false,
    beside_chip: Resources { luts: 7500, flip_flops: 4000, dsps: 4, block_rams: 21 },
    luts_a_master: 1000,
};

impl SocBoardName {
    /// What the command line and `board_parts.py` call it.
    pub fn key(self) -> String {
        snake_case(&self)
    }

    /// `device` may leave out the family, as in `45k`.
    pub(super) fn board(self, device: Option<&str>) -> Result<SocBoard> {
        let mut board = match self {
            Self::Ecpix5 => ECPIX5,
            Self::Ulx3s => ULX3S,
        };
        if let Some(wanted) = device {
            let Some(known) =
                board.devices.iter().find(|&&known| known == wanted || size_of_device(known) == wanted)
            else {
                refuse!(
                    "the {} has no --device {wanted}: choose from {}",
                    board.title,
                    board.devices.join(", ")
                );
            };
            board.fpga.device = known;
        }
        Ok(board)
    }
}

fn size_of_device(device: &str) -> &str {
    device.rsplit('-').next().unwrap_or(device)
}

impl SocBoard {
    /// The device's size as Lattice writes it, such as `85F`.
    pub fn device_size(&self) -> String {
        size_of_device(self.fpga.device).replace('k', "F")
    }

    /// Refuses a chip whose estimate does not fit beside the rest of the SoC.
    pub fn require_fit(&self, chip: &Definition) -> Result<()> {
        let needed = Resources::estimate(chip, &census(chip));
        let device = ecp5_resources(self.fpga.device);
        let further_masters = masters_of(chip).len() - 1;
        let other_luts = self.beside_chip.luts + further_masters * self.luts_a_master;
        let usable_luts = (MOST_LUTS * device.luts as f64) as usize;
        let kinds = [
            ("DSPs", needed.dsps, device.dsps, self.beside_chip.dsps, "multipliers"),
            (
                "block RAMs",
                needed.block_rams,
                device.block_rams,
                self.beside_chip.block_rams,
                "scratchpad_bytes",
            ),
            ("LUTs", needed.luts, usable_luts, other_luts, "multipliers"),
        ];
        for (kind, needed, available, taken, key) in kinds {
            let left = available.saturating_sub(taken);
            if needed > left {
                refuse!(
                    "the chip needs about {needed} {kind}, and the {} {} has {left} beside the rest of the SoC: lower \
                     hardware.{key}{}",
                    self.title,
                    self.device_size(),
                    if further_masters > 0 { " or hardware.cores" } else { "" }
                );
            }
        }
        Ok(())
    }
}

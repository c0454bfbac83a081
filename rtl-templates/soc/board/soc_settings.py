"""What tapegrad tells the SoC's scripts, in settings.json."""

from dataclasses import dataclass


@dataclass
class Settings:
    board: str
    # The ECP5's size, such as "85F".
    device: str
    # The clock of the CPU and of the DRAM controller. The core has its own.
    system_hz: int
    baud: int
    is_simulated: bool
    # The names of three Verilog modules: the SoC's, the core's, and that of the core's PLL.
    top: str
    core: str
    core_pll: str
    # What the ports of each of the core's AXI masters start with, such as "m_axi_".
    masters: list[str]
    bus_bits: int

//! What a kind of memory asks of the core, the compiler and the host. They see these, and never the kind.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub link: Link,
    pub pipeline: super::Pipeline,
    /// An instruction starts before the last has ended. So it says what it must wait for, and each stage of
    /// the pipeline has its own copy of the fields that it reads.
    pub overlaps_instructions: bool,
    /// An instruction may start while the one before still writes what it will read, and an example while the
    /// one before is in write-back.
    pub chains_instructions: bool,
    /// A one-hot term can go straight to its token's row.
    pub looks_up: bool,
    /// A forward pass can compute the last position alone, from the keys and values that earlier passes left.
    pub keeps_keys: bool,
    /// The Wishbone port has [`super::host::mode`]s, and the host can add steps to a run.
    pub refills: bool,
    /// On-chip RAM is a scratchpad, which transfers fill from the system's memory. An instruction is then a tile of
    /// a node, whose loops may start after the example's end.
    pub transfers: bool,
    /// The program takes the first lines of the on-chip RAM that holds the data.
    pub has_program_in_data: bool,
    /// On-chip RAM is made of the process's macros, of which the first RAM has the largest.
    pub has_macros: bool,
    /// Registers and tables rest while they are idle, which costs area and saves power.
    pub gates_idle_logic: bool,
    /// A register follows the logarithm's table.
    pub pipelines_logarithm: bool,
    /// A dot product is summed in blocks, each resuming from what the last one left outside the array.
    pub resumes_sums: bool,
    /// Sums leave the array one row a cycle.
    pub drains_rows: bool,
    /// The loops skip all that the causal mask hides from every lane.
    pub skips_masked: bool,
    /// Each byte of an element lies in a plane of its own, and memory is written in whole lines.
    pub has_planes: bool,
    /// The byte protocol has [`super::host::ByteRegister::Aids`].
    pub has_aids: bool,
    /// The width of the count of saturations.
    pub saturation_bits: u32,
}

/// How the host reaches the chip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// A bus port with [`super::host::WordRegister`]s, for an SoC or an FPGA.
    #[default]
    Wishbone,
    /// Tiny Tapeout's pins, with [`super::host::ByteRegister`]s.
    Spi,
}

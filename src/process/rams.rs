//! A process's RAM macros, and the ones that make a RAM of a given size.

/// A process's RAM macros. Each has one port, with a write mask for every bit.
#[derive(Debug)]
pub struct Rams {
    pub macros: &'static [RamMacro],
    /// A Verilog model of the macros, with the placeholders `__NAME__`, `__ADDRESS_BITS__`, `__BITS__` and
    /// `__CELL_MACRO__`.
    pub model: &'static str,
    /// The paths of the foundry's own models within the PDK's folder, with the placeholders `__PREFIX__` and `__NAME__`.
    pub foundry_models: &'static [&'static str],
    /// The names of the ports that the Verilog model uses: clock, enable, write, read, address, data in, mask and data
    /// out.
    pub ports: [&'static str; 8],
    /// The ports that are tied to a constant. Each has its name, its level and its width.
    pub tied: &'static [(&'static str, bool, Width)],
    /// LibreLane's extra settings for a design with macros, as JSON objects.
    pub settings: &'static [&'static str],
    /// A macro's entry in LibreLane's `MACROS` setting, as JSON with the placeholder `__NAME__`.
    pub views: &'static str,
    /// The name and the text of each file that those settings refer to.
    pub files: &'static [(&'static str, &'static str)],
}

/// The width of a macro's port: one bit, or as wide as the macro's address or data.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    Bit,
    Address,
    Data,
}

#[derive(Debug, PartialEq)]
pub struct RamMacro {
    pub name: &'static str,
    pub words: usize,
    pub bits: u32,
    /// The length of the lower edge, which has the macro's pins.
    pub width_um: f64,
    pub height_um: f64,
}

/// A RAM made of macros of one kind. `wide` macros side by side make a word, and `deep` such rows hold all the
/// words.
#[derive(Clone, Copy, Debug)]
pub struct MacroTiling {
    pub kind: &'static RamMacro,
    pub deep: usize,
    pub wide: usize,
}

impl RamMacro {
    pub fn total_um2(macros: &[&Self]) -> f64 {
        macros.iter().fold(0.0, |sum, kind| sum + kind.area_um2()).round()
    }

    pub fn area_um2(&self) -> f64 {
        self.width_um * self.height_um
    }
}

impl Rams {
    /// The arrangement of macros that holds `words` words of `bits` bits in the least area.
    pub fn tiling(&self, words: usize, bits: u32) -> MacroTiling {
        let tilings = self.macros.iter().map(|kind| MacroTiling {
            kind,
            deep: words.div_ceil(kind.words),
            wide: bits.div_ceil(kind.bits) as usize,
        });
        let area = |tiling: &MacroTiling| (tiling.count() as f64 * tiling.kind.area_um2()) as u64;
        tilings.min_by_key(area).expect("a process with RAMs has some")
    }
}

impl MacroTiling {
    pub fn count(self) -> usize {
        self.deep * self.wide
    }
}

//! A process's RAM macros, and the ones that make a RAM of a given size.

/// Each has one port, and a write mask for every bit.
#[derive(Debug)]
pub struct Rams {
    pub macros: &'static [RamMacro],
    /// Their ports and their behaviour, for `__NAME__`, `__ADDRESS_BITS__`, `__BITS__` and `__CELL_MACRO__`.
    pub model: &'static str,
    /// The ports that the model uses: clock, enable, write, read, address, data in, mask and data out.
    pub ports: [&'static str; 8],
    /// The others, with the level of each and what gives its width.
    pub tied: &'static [(&'static str, bool, Width)],
    /// LibreLane's settings for a design with macros, and its entry for the one called `__NAME__`, as JSON.
    pub settings: &'static [&'static str],
    pub views: &'static str,
    pub files: &'static [(&'static str, &'static str)],
}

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
    /// Its pins are on the lower edge.
    pub width_um: f64,
    pub height_um: f64,
}

/// Macros of one kind, so many deep and so many side by side.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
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
    /// The least area that holds so many words.
    pub fn tiling(&self, words: usize, bits: u32) -> Tiling {
        let tilings = self.macros.iter().map(|kind| Tiling {
            kind,
            deep: words.div_ceil(kind.words),
            wide: bits.div_ceil(kind.bits) as usize,
        });
        let area = |tiling: &Tiling| (tiling.count() as f64 * tiling.kind.area_um2()) as u64;
        tilings.min_by_key(area).expect("a process with RAMs has some")
    }
}

impl Tiling {
    pub fn count(self) -> usize {
        self.deep * self.wide
    }
}

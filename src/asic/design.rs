//! A config's Verilog, with the settings that LibreLane builds it by.

use anyhow::Result;
use serde_json::json;

use super::{flow::Settings, tiles::Tiles};
use crate::{compiler::compile, config::Memory, error::refuse, files::sha256, isa::Chip, run::Job};

const OUR_SETTINGS: &str = include_str!("../../openlane/config.json");
/// What Tiny Tapeout asks every project to leave as it is.
const SHUTTLE_SETTINGS: &str = include_str!("../../openlane/tiny_tapeout.json");
const FILES_OF_SETTINGS: [(&str, &str); 2] = [
    ("constraints.sdc", include_str!("../../openlane/constraints.sdc")),
    ("excluded_cells.txt", include_str!("../../openlane/excluded_cells.txt")),
];
const TILE_TEMPLATE: &str = "tile.def";

pub struct Design {
    pub chip: Chip,
    pub top: String,
    /// The name and the text of each file, the top last.
    pub sources: Vec<(String, String)>,
    tiles: Option<Tiles>,
}

impl Design {
    pub fn new(job: &Job) -> Result<Self> {
        let chip = compile(&job.config, &job.graph, None)?.chip;
        let top = chip.top_name();
        let sources = crate::chip::build(&chip)?.files();
        Ok(Self { chip, top, sources, tiles: Tiles::named(&job.config.tapeout.tiles) })
    }

    /// The hash of the Verilog files, joined in the order of `files.f`.
    pub fn verilog_sha256(&self) -> String {
        sha256(self.sources.iter().map(|(_, text)| text.as_str()).collect::<String>())
    }

    /// The config's tiles, unless the chip is not one for Tiny Tapeout.
    pub fn tiles(&self) -> Option<Tiles> {
        self.tiles.filter(|_| self.chip.memory == Memory::Psram)
    }

    pub fn require_tiles(&self) -> Result<Tiles> {
        let Some(tiles) = self.tiles() else {
            refuse!(
                "this chip has {} bits of on-chip RAM, and Tiny Tapeout has no RAM macro for Sky130. Set \
                 hardware.memory = \"psram\" and hardware.multipliers = 4, or start from the preset tinytapeout",
                self.chip.ram_bits()
            );
        };
        Ok(tiles)
    }

    /// The module that stands for RAM macros, which synthesis leaves as a black box.
    pub fn ram_module(&self) -> String {
        format!("{}_ram", self.chip.name)
    }

    pub fn ram_source(&self) -> Option<&(String, String)> {
        self.sources.iter().find(|(name, _)| *name == self.ram_module() + ".v")
    }

    /// The files that the settings refer to, by their names in the folder of `config.json`.
    pub fn flow_files(&self) -> Vec<(String, String)> {
        let others = FILES_OF_SETTINGS.map(|(name, text)| (name.into(), text.into()));
        self.sources.iter().cloned().chain(others).collect()
    }

    /// A submission's `src/config.json`.
    pub fn project_settings(&self) -> Result<Settings> {
        let mut settings: Settings = serde_json::from_str(OUR_SETTINGS)?;
        settings.insert("CLOCK_PERIOD".into(), (1000.0 / self.chip.clock_mhz).into());
        settings.extend(serde_json::from_str::<Settings>(SHUTTLE_SETTINGS)?);
        Ok(settings)
    }

    pub fn synthesis_settings(&self) -> Result<Settings> {
        let in_folder = |(name, _): &(String, String)| format!("dir::{name}");
        let logic = self.sources.iter().filter(|source| Some(*source) != self.ram_source());
        let mut settings = self.project_settings()?;
        settings.insert("DESIGN_NAME".into(), self.top.as_str().into());
        settings.insert("VERILOG_FILES".into(), logic.rev().map(in_folder).collect());
        if let Some(ram) = self.ram_source() {
            settings.insert("EXTRA_VERILOG_MODELS".into(), json!([in_folder(ram)]));
            // The linter's copy of a black box has no parameters, and every instance of the RAM sets some.
            settings.insert("RUN_LINTER".into(), 0.into());
        }
        Ok(settings)
    }

    /// The settings and files with which Tiny Tapeout's own tools harden the submission.
    pub fn layout_inputs(&self, tile_template: String) -> Result<(Settings, Vec<(String, String)>)> {
        let (width, height) = self.require_tiles()?.die_um();
        let added = [
            ("DIE_AREA", format!("0 0 {width:.2} {height:.2}")),
            ("FP_DEF_TEMPLATE", format!("dir::{TILE_TEMPLATE}")),
            ("VDD_PIN", "VPWR".into()),
            ("GND_PIN", "VGND".into()),
            ("RT_MAX_LAYER", "met4".into()),
        ];
        let (mut settings, mut files) = (self.synthesis_settings()?, self.flow_files());
        settings.extend(added.map(|(key, value)| (key.into(), value.into())));
        files.push((TILE_TEMPLATE.into(), tile_template));
        Ok((settings, files))
    }
}

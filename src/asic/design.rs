//! A config's Verilog, with the settings that LibreLane builds it by.

use anyhow::Result;

use super::flow::Settings;
use crate::{
    config::Config,
    error::refuse,
    files::sha256,
    graph::Graph,
    isa::{Chip, Link},
    memory::{self, compile},
    process::{self, Process, Tiles},
};

const TILE_TEMPLATE: &str = "tile.def";

pub struct Design {
    pub chip: Chip,
    pub process: &'static Process,
    pub top: String,
    /// The name and the text of each file, the top last.
    pub sources: Vec<(String, String)>,
    tiles: Option<Tiles>,
}

impl Design {
    /// `model.vocab` is filled in.
    pub fn new(config: &Config) -> Result<Self> {
        let (chip, process) = (compile(config, &Graph::new(config)?, None)?.chip, process::of(config));
        let (top, sources) = (chip.top_name(), memory::verilog(&chip)?);
        Ok(Self { chip, process, top, sources, tiles: Tiles::named(process, &config.tapeout.tiles) })
    }

    pub fn ram_bits(&self) -> usize {
        memory::of(&self.chip).ram_bits(&self.chip)
    }

    /// The hash of the Verilog files, joined in the order of `files.f`.
    pub fn verilog_sha256(&self) -> String {
        sha256(self.sources.iter().map(|(_, text)| text.as_str()).collect::<String>())
    }

    /// The config's tiles, unless the chip is not one for Tiny Tapeout.
    pub fn tiles(&self) -> Option<Tiles> {
        self.tiles.filter(|_| self.chip.options.link == Link::Spi)
    }

    pub fn require_tiles(&self) -> Result<Tiles> {
        let Some(tiles) = self.tiles() else {
            refuse!(
                "this chip has {} bits of on-chip RAM, and Tiny Tapeout has no RAM macro for {}. Set \
                 hardware.memory = \"{}\" and hardware.multipliers = 4, or start from the preset tinytapeout",
                self.ram_bits(),
                self.process.name,
                memory::with_link(Link::Spi)
            );
        };
        Ok(tiles)
    }

    /// The files that stand for RAM macros, which synthesis leaves as black boxes.
    pub fn ram_sources(&self) -> impl Iterator<Item = &(String, String)> {
        self.sources.iter().filter(|source| self.is_ram(source))
    }

    fn is_ram(&self, (name, _): &(String, String)) -> bool {
        self.ram_bits() > 0 && name.ends_with("_ram.v")
    }

    /// The files that the settings refer to, by their names in the folder of `config.json`.
    pub fn flow_files(&self) -> Vec<(String, String)> {
        let others = self.process.flow.files.iter().map(|&(name, text)| (name.into(), text.into()));
        self.sources.iter().cloned().chain(others).collect()
    }

    /// A submission's `src/config.json`.
    pub fn project_settings(&self) -> Result<Settings> {
        let mut settings: Settings = serde_json::from_str(self.process.flow.settings)?;
        settings.insert("CLOCK_PERIOD".into(), (1000.0 / self.chip.clock_mhz).into());
        settings.extend(serde_json::from_str::<Settings>(self.process.flow.shuttle_settings)?);
        Ok(settings)
    }

    pub fn synthesis_settings(&self) -> Result<Settings> {
        let in_folder = |(name, _): &(String, String)| format!("dir::{name}");
        let logic = self.sources.iter().filter(|source| !self.is_ram(source));
        let mut settings = self.project_settings()?;
        settings.insert("DESIGN_NAME".into(), self.top.as_str().into());
        settings.insert("VERILOG_FILES".into(), logic.rev().map(in_folder).collect());
        if self.ram_bits() > 0 {
            settings.insert("EXTRA_VERILOG_MODELS".into(), self.ram_sources().map(in_folder).collect());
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
        ];
        let (mut settings, mut files) = (self.synthesis_settings()?, self.flow_files());
        settings.extend(added.map(|(key, value)| (key.into(), value.into())));
        settings
            .extend(self.process.flow.layout_settings.iter().map(|&(key, value)| (key.into(), value.into())));
        files.push((TILE_TEMPLATE.into(), tile_template));
        Ok((settings, files))
    }
}

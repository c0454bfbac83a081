//! A config's Verilog, with the settings that LibreLane builds it by.
//!
//! A shuttle is one manufacturing run of Tiny Tapeout, which sells its area in tiles. A submission is the project that
//! a user sends to a shuttle.

use anyhow::Result;
use serde_json::{Value, json};

use super::{fit::misfit, flow::FlowSettings};
use crate::{
    config::{Config, ProcessName},
    error::{Failure, refuse},
    files::sha256,
    graph::Graph,
    isa::Link,
    machine::{self, Chip, compile},
    process::{self, Floorplan, MacroSite, Process, RamMacro, ShuttleTiles, TileContents},
};

const TILE_TEMPLATE: &str = "tile.def";
/// The LibreLane settings that Tiny Tapeout asks every project to leave unchanged.
const SHUTTLE_SETTINGS: &str = include_str!("../../openlane/tiny_tapeout.json");

pub struct Design {
    pub chip: Chip,
    pub process: &'static Process,
    pub top: String,
    /// The name and the text of each Verilog file. The top module's comes last.
    pub sources: Vec<(String, String)>,
    /// The kind of each RAM macro.
    pub macros: Vec<&'static RamMacro>,
    tiles: Option<ShuttleTiles>,
}

impl Design {
    /// `config` must have `model.vocab` filled in.
    pub fn new(config: &Config) -> Result<Self> {
        let chip = compile(config, &Graph::new(config)?, None)?.chip();
        let process = process::of(config.tapeout.process);
        let top = chip.top_name();
        let sources = chip.verilog()?;
        let macros = chip.macro_kinds();
        let tiles = ShuttleTiles::named(process, &config.tapeout.tiles);
        Ok(Self { chip, process, top, sources, macros, tiles })
    }

    pub fn ram_bits(&self) -> usize {
        self.chip.ram_bits()
    }

    /// The Verilog of each kind of macro, which a netlist needs to be simulated.
    pub fn macro_models(&self) -> impl Iterator<Item = &(String, String)> {
        let files = Vec::from_iter(self.macros.iter().map(|kind| format!("{}.v", kind.name)));
        self.sources.iter().filter(move |(name, _)| files.contains(name))
    }

    pub fn needs_pmod(&self) -> bool {
        self.chip.simulation().has_device()
    }

    /// The tag of the shuttle to submit to. If the config has the default tag, which is Sky130's and which `init`
    /// writes out, the newest shuttle of the config's process is used.
    pub fn shuttle<'a>(&self, config: &'a Config) -> Result<&'a str> {
        let tag = &config.tapeout.shuttle;
        let own = &self.process.shuttles;
        if *tag == Config::default().tapeout.shuttle {
            return Ok(own.newest);
        }
        let is_of = |name| tag.starts_with(process::of(name).shuttles.prefix);
        if !tag.starts_with(own.prefix) && ProcessName::ALL.into_iter().any(is_of) {
            refuse!(
                "the shuttle {tag} is not one for {}: change tapeout.process, or set tapeout.shuttle to a tag such as {}",
                self.process.name,
                own.newest
            );
        }
        Ok(tag)
    }

    /// The hash of the Verilog files, joined in the order of `files.f`.
    pub fn verilog_sha256(&self) -> String {
        sha256(self.sources.iter().map(|(_, text)| text.as_str()).collect::<String>())
    }

    /// The size that `tapeout.tiles` names. `None` if the chip is not one for Tiny Tapeout.
    pub fn tiles(&self) -> Option<ShuttleTiles> {
        self.tiles.filter(|_| self.chip.link() == Link::Spi)
    }

    pub fn require_tiles(&self) -> Result<ShuttleTiles> {
        let Some(tiles) = self.tiles() else {
            refuse!(
                "this chip has {} bits of on-chip RAM behind a bus port, which Tiny Tapeout cannot take. Start \
                 from the preset tinytapeout or tinytapeout-ihp, or set hardware.memory = \"{}\" and \
                 hardware.multipliers = 4",
                self.ram_bits(),
                machine::memory_for_tiny_tapeout(self.chip.process())
            );
        };
        Ok(tiles)
    }

    /// The placeholder modules that a user replaces with a RAM of their own. Synthesis treats them as black boxes.
    pub fn ram_sources(&self) -> impl Iterator<Item = &(String, String)> {
        self.sources.iter().filter(|source| self.is_ram(source))
    }

    /// Whether the chip has on-chip RAM that is not made of the process's macros.
    fn has_placeholder_ram(&self) -> bool {
        self.ram_bits() > 0 && self.macros.is_empty()
    }

    fn is_ram(&self, (name, _): &(String, String)) -> bool {
        self.has_placeholder_ram() && name.ends_with("_ram.v")
    }

    /// The files that the settings refer to, by their names in the folder of `config.json`.
    pub fn flow_files(&self) -> Vec<(String, String)> {
        let for_macros = self.rams().into_iter().flat_map(|rams| rams.files);
        let others = self.process.flow.files.iter().chain(for_macros);
        self.sources.iter().cloned().chain(others.map(|&(name, text)| (name.into(), text.into()))).collect()
    }

    fn rams(&self) -> Option<&'static process::Rams> {
        self.process.rams.as_ref().filter(|_| !self.macros.is_empty())
    }

    /// A submission's `src/config.json`.
    pub fn project_settings(&self) -> Result<FlowSettings> {
        let tiles = self.require_tiles()?;
        let macros = &self.macros;
        let plan = Floorplan::new(tiles, macros).ok_or_else(|| {
            Failure::Check(misfit(TileContents { logic_um2: 0.0, macros }, tiles).unwrap_or_default())
        })?;
        let mut settings = self.settings(&plan.sites)?;
        if !plan.channels.is_empty() {
            settings.insert("PL_SOFT_OBSTRUCTIONS".into(), json!(plan.channels));
        }
        Ok(settings)
    }

    /// The settings that synthesis and layout share. `sites` places the RAM macros, and may be empty for synthesis.
    fn settings(&self, sites: &[MacroSite]) -> Result<FlowSettings> {
        let for_macros = self.rams().into_iter().flat_map(|rams| rams.settings);
        let mut settings = FlowSettings::new();
        for text in self.process.flow.settings.iter().chain([&SHUTTLE_SETTINGS]).chain(for_macros) {
            settings.extend(serde_json::from_str::<FlowSettings>(text)?);
        }
        settings.insert("CLOCK_PERIOD".into(), (1000.0 / self.chip.clock_mhz()).into());
        let Some(rams) = self.rams() else { return Ok(settings) };
        let mut kinds = json!({});
        for (number, (path, kind)) in self.chip.macros().into_iter().enumerate() {
            if kinds[kind.name].is_null() {
                let views = rams.views.replace("__PREFIX__", self.process.cells.prefix);
                kinds[kind.name] = serde_json::from_str::<Value>(&views.replace("__NAME__", kind.name))?;
            }
            if let Some(MacroSite { place_um, is_flipped }) = sites.get(number) {
                kinds[kind.name]["instances"][path] =
                    json!({ "location": place_um, "orientation": if *is_flipped { "FS" } else { "N" } });
            }
        }
        settings.insert("MACROS".into(), kinds);
        Ok(settings)
    }

    pub fn synthesis_settings(&self) -> Result<FlowSettings> {
        Ok(self.with_sources(self.settings(&[])?))
    }

    fn with_sources(&self, mut settings: FlowSettings) -> FlowSettings {
        let in_folder = |(name, _): &(String, String)| format!("dir::{name}");
        let logic = self.sources.iter().filter(|source| !self.is_ram(source));
        settings.insert("DESIGN_NAME".into(), self.top.as_str().into());
        settings.insert("VERILOG_FILES".into(), logic.rev().map(in_folder).collect());
        if self.has_placeholder_ram() {
            settings.insert("EXTRA_VERILOG_MODELS".into(), self.ram_sources().map(in_folder).collect());
            // LibreLane's linter reads a black box without its parameters, and would reject each instance of the
            // RAM for setting them.
            settings.insert("RUN_LINTER".into(), 0.into());
        }
        settings
    }

    /// The settings and files with which Tiny Tapeout's own tools harden the submission.
    pub fn layout_inputs(&self, tile_template: String) -> Result<(FlowSettings, Vec<(String, String)>)> {
        let (width, height) = self.require_tiles()?.die_um();
        let added = [
            ("DIE_AREA", format!("0 0 {width:.2} {height:.2}")),
            ("FP_DEF_TEMPLATE", format!("dir::{TILE_TEMPLATE}")),
        ];
        let mut settings = self.with_sources(self.project_settings()?);
        let mut files = self.flow_files();
        settings.extend(added.map(|(key, value)| (key.into(), value.into())));
        settings
            .extend(self.process.flow.layout_settings.iter().map(|&(key, value)| (key.into(), value.into())));
        files.push((TILE_TEMPLATE.into(), tile_template));
        Ok((settings, files))
    }
}

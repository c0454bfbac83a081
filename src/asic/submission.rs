//! The files of a Tiny Tapeout project, ready to push.

use anyhow::Result;

use super::{design::Design, vectors::cocotb_vectors};
use crate::{
    chip::tiny_tapeout::{INPUT_PINS, OUTPUT_PINS, PMOD_PINS},
    config::Config,
    isa::host::PROTOCOL,
    memory,
};

macro_rules! templates {
    ($($name:literal <= $path:literal,)+) => { [$(($name, include_str!(concat!("../../", $path)))),+] };
}

const TEMPLATES: [(&str, &str); 13] = templates! {
    "info.yaml" <= "openlane/submission/info.yaml",
    "README.md" <= "openlane/submission/README.md",
    "LICENSE" <= "LICENSE",
    ".gitignore" <= "openlane/submission/gitignore",
    "docs/info.md" <= "openlane/submission/info.md",
    ".github/workflows/docs.yaml" <= "openlane/submission/docs.yaml",
    ".github/workflows/gds.yaml" <= "openlane/submission/gds.yaml",
    ".github/workflows/test.yaml" <= "openlane/submission/test.yaml",
    "signoff/signoff.py" <= "openlane/submission/signoff.py",
    "test/Makefile" <= "tb/cocotb/Makefile",
    "test/requirements.txt" <= "tb/cocotb/requirements.txt",
    "test/tb.v" <= "tb/cocotb/tb.v",
    "test/test.py" <= "tb/cocotb/test.py",
};

/// The path and the text of each file.
pub fn submission(config: &Config, design: &Design) -> Result<Vec<(String, String)>> {
    let (tiles, chip) = (design.require_tiles()?, &design.chip);
    // The top comes first, where Tiny Tapeout's tools look for it.
    let names: Vec<&str> = design.sources.iter().rev().map(|(name, _)| name.as_str()).collect();
    let pins =
        [("ui", INPUT_PINS), ("uo", OUTPUT_PINS), ("uio", PMOD_PINS)].into_iter().flat_map(|(bus, uses)| {
            uses.into_iter().enumerate().map(move |(index, usage)| format!("  {bus}[{index}]: \"{usage}\""))
        });
    let half_period_ps = chip.half_period_ps();
    let multipliers = chip.multipliers();
    let values = [
        ("TITLE", yaml_string(&config.tapeout.title)),
        ("AUTHOR", yaml_string(&config.tapeout.author)),
        ("SHUTTLE", config.tapeout.shuttle.clone()),
        ("TILES", tiles.to_string()),
        ("TOP", design.top.clone()),
        ("SOURCE_NAMES", names.join(" ")),
        ("SOURCE_LIST", names.iter().map(|name| format!("    - \"{name}\"")).collect::<Vec<_>>().join("\n")),
        ("PINOUT", pins.collect::<Vec<_>>().join("\n")),
        ("CLOCK_HZ", format!("{:.0}", chip.clock_mhz * 1e6)),
        ("CLOCK_MHZ", chip.clock_mhz.to_string()),
        ("WHOLE_BURSTS_MHZ", memory::of(chip).whole_bursts_mhz(chip).to_string()),
        ("LOWEST_CLOCK_MHZ", memory::of(chip).lowest_clock_mhz(chip).to_string()),
        ("HALF_PERIOD_NS", format!("{:.3}", half_period_ps as f64 / 1000.0)),
        ("MULTIPLIERS", format!("{multipliers} multiplier{}", if multipliers == 1 { "" } else { "s" })),
        ("OPERAND_BITS", chip.operand_bits.to_string()),
        ("WORD_BITS", chip.word_bits.to_string()),
        ("CHIP_ID", format!("{:04X}h", chip.id())),
        ("PROTOCOL", format!("{PROTOCOL:02X}h")),
    ];

    let mut files: Vec<_> =
        TEMPLATES.iter().map(|&(name, text)| (name.into(), fill(text, &values))).collect();
    let model = memory::of(chip).simulation().device.as_ref().map(|device| device.verilog_model);
    files.extend(model.map(|(name, text)| (format!("test/{name}"), text.into())));
    let vectors = cocotb_vectors(config, chip, 2 * half_period_ps)?;
    files.push(("test/vectors.json".into(), serde_json::to_string_pretty(&vectors)? + "\n"));
    files.push(("signoff/signoff.json".into(), design.process.flow.signoff.into()));
    files.push(("chip.toml".into(), memory::to_toml(chip)?));
    files.push(("src/config.json".into(), serde_json::to_string_pretty(&design.project_settings()?)? + "\n"));
    files.extend(design.flow_files().into_iter().map(|(name, text)| (format!("src/{name}"), text)));
    Ok(files)
}

/// Replaces each `__KEY__` in one pass, so that a value is never searched for keys.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("__") {
        let found = values
            .iter()
            .find_map(|(key, value)| Some((value, after.strip_prefix(key)?.strip_prefix("__")?)));
        let (value, after) = found.map_or(("__", after), |(value, after)| (value.as_str(), after));
        text.extend([before, value]);
        rest = after;
    }
    text + rest
}

/// A double-quoted scalar on one line, in ASCII, whatever the text holds.
fn yaml_string(text: &str) -> String {
    let escape = |symbol: char| match symbol {
        '"' | '\\' => format!("\\{symbol}"),
        ' '..='~' => symbol.into(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(symbol)),
        _ => format!("\\U{:08x}", u32::from(symbol)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

//! The files of a Tiny Tapeout project, ready to push.

use std::collections::BTreeSet;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, context, syntax::SyntaxConfig};

use super::{design::Design, vectors::cocotb_vectors};
use crate::{
    chip::tiny_tapeout::{INPUT_PINS, OUTPUT_PINS, PMOD_PINS},
    config::Config,
    error::refuse,
    isa::host::PROTOCOL,
    machine,
    process::{Process, RamMacro},
};

macro_rules! templates {
    ($($name:literal <= $path:literal,)+) => { [$(($name, include_str!(concat!("../../", $path)))),+] };
}

/// Files that go into the project as they are.
const COPIES: [(&str, &str); 6] = templates! {
    "LICENSE" <= "LICENSE",
    ".gitignore" <= "openlane/submission/gitignore",
    ".github/workflows/test.yaml" <= "openlane/submission/test.yaml",
    "signoff/signoff.py" <= "openlane/submission/signoff.py",
    "test/requirements.txt" <= "tb/cocotb/requirements.txt",
    "test/test.py" <= "tb/cocotb/test.py",
};

/// Files with Jinja placeholders.
const TEMPLATES: [(&str, &str); 7] = templates! {
    "info.yaml" <= "openlane/submission/info.yaml",
    "README.md" <= "openlane/submission/README.md",
    "docs/info.md" <= "openlane/submission/info.md",
    ".github/workflows/docs.yaml" <= "openlane/submission/docs.yaml",
    ".github/workflows/gds.yaml" <= "openlane/submission/gds.yaml",
    "test/Makefile" <= "tb/cocotb/Makefile",
    "test/tb.v" <= "tb/cocotb/tb.v",
};

/// The demo board's firmware runs its microcontroller at up to 133 MHz, and refuses a project clock above half that.
const DEMO_BOARD_MAX_MHZ: f64 = 66.5;

/// The path and the text of each of the project's files. `config` has `model.vocab` filled in from the data, and
/// `stated` is the same config as the user gave it.
pub fn submission(config: &Config, stated: &Config, design: &Design) -> Result<Vec<(String, String)>> {
    let tiles = design.require_tiles()?;
    let chip = design.chip.fixed().expect("only a fixed-point chip has Tiny Tapeout's pins");
    if chip.clock_mhz > DEMO_BOARD_MAX_MHZ {
        refuse!(
            "Tiny Tapeout's demo board cannot drive a clock of {} MHz: set hardware.clock_mhz to \
             {DEMO_BOARD_MAX_MHZ} or less",
            chip.clock_mhz
        );
    }
    // The top module comes first, where Tiny Tapeout's tools look for it.
    let names = Vec::from_iter(design.sources.iter().rev().map(|(name, _)| name.clone()));
    let needs_pmod = design.needs_pmod();
    let process = design.process;
    let pins =
        [("ui", INPUT_PINS), ("uo", OUTPUT_PINS), ("uio", if needs_pmod { PMOD_PINS } else { [""; 8] })]
            .into_iter()
            .flat_map(|(bus, uses)| {
                uses.into_iter()
                    .enumerate()
                    .map(move |(index, usage)| format!("  {bus}[{index}]: \"{usage}\""))
            });
    let half_period_ps = design.chip.half_period_ps();
    let multipliers = chip.multipliers();
    let pdk = process.pdk;
    let values = context! {
        title => yaml_string(&config.tapeout.title),
        author => yaml_string(&config.tapeout.author),
        shuttle => design.shuttle(config)?.to_owned(),
        pdk,
        tiles => tiles.to_string(),
        top => design.top.clone(),
        sources => names,
        pinout => Vec::from_iter(pins),
        needs_pmod,
        models => foundry_models(design),
        undelayed_primitives => process.cells.undelayed_primitives.join("|"),
        has_supplies => process.cells.models_have_supplies,
        clock_hz => format!("{:.0}", chip.clock_mhz * 1e6),
        clock_mhz => chip.clock_mhz.to_string(),
        whole_bursts_mhz => machine::of(chip).whole_bursts_mhz(chip).to_string(),
        lowest_clock_mhz => machine::of(chip).lowest_clock_mhz(chip).to_string(),
        half_period_ns => format!("{:.3}", half_period_ps as f64 / 1000.0),
        multipliers,
        memory_bytes => chip.memory_bytes(),
        operand_bits => chip.operand_bits,
        word_bits => chip.word_bits,
        chip_id => format!("{:04X}h", chip.id()),
        protocol => format!("{PROTOCOL:02X}h"),
    };

    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    let fill = |&(name, text): &(&str, &str)| Ok((name.into(), environment.render_str(text, &values)?));
    let mut files: Vec<_> = TEMPLATES.iter().map(fill).collect::<Result<_>>()?;
    files.extend(COPIES.map(|(name, text)| (name.into(), text.into())));
    let model = machine::of(chip).simulation().device.as_ref().map(|device| device.verilog_model);
    files.extend(model.map(|(name, text)| (format!("test/{name}"), text.into())));
    let vectors = cocotb_vectors(config, &design.chip, 2 * half_period_ps)?;
    files.push(("test/vectors.json".into(), serde_json::to_string_pretty(&vectors)? + "\n"));
    files.push(("signoff/signoff.json".into(), design.process.flow.signoff.into()));
    files.push(("chip.toml".into(), machine::to_toml(&design.chip)?));
    files.push(("config.toml".into(), published_config(stated)));
    files.push(("src/config.json".into(), serde_json::to_string_pretty(&design.project_settings()?)? + "\n"));
    files.extend(design.flow_files().into_iter().map(|(name, text)| (format!("src/{name}"), text)));
    Ok(files)
}

/// The foundry's models of the design's cells and macros, as a Makefile names them.
fn foundry_models(design: &Design) -> Vec<String> {
    let Process { pdk, cells, rams, .. } = design.process;
    let in_pdk = |file: &str| format!("$(PDK_ROOT)/{pdk}/{file}");
    let mut models = Vec::from_iter(cells.primitives.map(|file| format!("$(wildcard {})", in_pdk(file))));
    models.extend(cells.models.iter().copied().map(in_pdk));
    for file in rams.iter().flat_map(|rams| rams.foundry_models) {
        let of_kind = |kind: &&RamMacro| {
            in_pdk(file).replace("__PREFIX__", cells.prefix).replace("__NAME__", kind.name)
        };
        models.extend(BTreeSet::from_iter(design.macros.iter().map(of_kind)));
    }
    models
}

/// The config that `image` needs to train the user's model on the chip. The project becomes a public repository,
/// so data files appear by their names alone, without the user's folders.
fn published_config(stated: &Config) -> String {
    let mut config = stated.clone();
    for (_, path) in config.data.files() {
        *path = path.file_name().unwrap_or_default().into();
    }
    format!(
        "# The model and the training that this chip was made for. The files under [data] are not part of the\n\
         # project: copy them beside this file, or give the text with --data.\n\n{}",
        config.to_toml()
    )
}

/// Quotes any text as a YAML string, on one line and in ASCII.
fn yaml_string(text: &str) -> String {
    let escape = |symbol: char| match symbol {
        '"' | '\\' => format!("\\{symbol}"),
        ' '..='~' => symbol.into(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(symbol)),
        _ => format!("\\U{:08x}", u32::from(symbol)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

//! Reads a config from a file, a preset and `--set`, remembering where each key was given.

use std::path::Path;

use anyhow::Result;
use toml::{
    Value,
    de::{DeTable, DeValue},
};

use super::{
    Config, DataFormat, Numerics, Task, check,
    data::check_data,
    preset_text,
    retired::RetiredKey,
    suggest::unknown_key,
    value::{ConfigTable, Setting},
};
use crate::{
    error::{Failure, refuse},
    text::{self, excerpt},
};

pub(super) const FORMAT_VERSION: u64 = 1;
const MAX_CONFIG_BYTES: u64 = 1 << 20;
const FORMAT_KEY: &str = "numerics.format";
const BITS_KEY: &str = "numerics.bits";

/// Symbols that get pasted from a word processor, a web page or a Windows path, each with its advice. The TOML
/// parser's own message would not name them.
const PASTED_SYMBOLS: [(&[char], &str); 4] = [
    (&['“', '”', '‘', '’'], "use straight quotes, not curly ones"),
    (
        &['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}'],
        "the line has a no-break or invisible space; type it again",
    ),
    (&['−', '–'], "use a hyphen as the minus sign"),
    (&['\\'], "in double quotes, a backslash starts an escape; put a path in single quotes"),
];

/// The key of a `--set` or a `--vary`.
pub fn key_of(setting: &str) -> String {
    setting.split('=').next().unwrap_or_default().trim().replace('"', "")
}

/// Whether a `--set` or a `--vary` of this key replaces the config's whole `[numerics]` table.
pub fn replaces_numerics(key: &str) -> bool {
    [FORMAT_KEY, BITS_KEY].contains(&key)
}

impl Config {
    /// Reads and checks a TOML file, or the preset of that name. Each of `overrides` is `table.key=value`.
    pub fn load(file_or_preset: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        let path = file_or_preset.as_ref();
        let name = path.to_string_lossy();
        // A folder may share a preset's name, as `--out microgpt` makes one.
        let is_file = path.exists() && !path.is_dir();
        if !is_file && !name.contains(['/', '\\', '.']) {
            let preset = preset_text(&name);
            if preset.is_err() && path.with_extension("toml").is_file() {
                refuse!("there is no preset called {name:?}. Did you mean the file {name}.toml?");
            }
            return Self::parse(preset?, &format!("preset {name}"), overrides);
        }
        let mut reader = Reader::default();
        reader.read_document(&text::read(path, MAX_CONFIG_BYTES, "config")?, &name)?;
        if let Some(folder) = path.parent() {
            reader.config.data.files().for_each(|(_, file)| *file = folder.join(&file));
        }
        reader.finish(overrides)
    }

    /// Reads and checks TOML text, which errors call `name`.
    pub fn parse(text: &str, name: &str, overrides: &[&str]) -> Result<Self> {
        let mut reader = Reader::default();
        reader.read_document(text, name)?;
        reader.finish(overrides)
    }

    /// A checked copy with `overrides` applied, each `table.key=value`.
    pub fn with(&self, overrides: &[&str]) -> Result<Self> {
        Reader { config: self.clone(), origins: Vec::new() }.finish(overrides)
    }

    /// Each table with its name.
    pub(super) fn tables(&mut self) -> [(&'static str, &mut dyn ConfigTable); 6] {
        [
            ("model", &mut self.model),
            ("data", &mut self.data),
            ("train", &mut self.train),
            ("numerics", &mut self.numerics),
            ("hardware", &mut self.hardware),
            ("tapeout", &mut self.tapeout),
        ]
    }
}

/// Where a key got its value.
struct Origin {
    key: String,
    /// How an error quotes the source: a file's name, line number and line, or the text of an override.
    place: String,
}

/// One `table.key=value`, as `--set` gives it.
struct Override {
    key: String,
    value: Value,
    /// How an error quotes it.
    place: String,
}

impl Override {
    fn parse(text: &str) -> Result<Self> {
        let place = format!("`{}`", excerpt(text));
        let Some((_, value)) = text.split_once('=') else {
            refuse!("{place}: write a setting as table.key=value, such as train.steps=2000");
        };
        // Every type of key can be read from a string, so a value is parsed as TOML only if it is in quotes, or
        // is a list of such values.
        let is_quoted =
            |value: &Value| value.as_array().map_or(value.is_str(), |items| items.iter().all(Value::is_str));
        let quoted = value.trim().parse::<Value>().ok().filter(is_quoted);
        let value = quoted.unwrap_or_else(|| value.trim().into());
        let key = key_of(text);
        if let Some(retired) = RetiredKey::named(&key) {
            retired.check_override(&value).map_err(|cause| Failure::Input(format!("{place}: {cause}")))?;
        }
        Ok(Self { key, value, place })
    }

    fn replaces_numerics(&self) -> bool {
        replaces_numerics(&self.key) && !is_auto(&self.value)
    }
}

fn is_auto(value: &Value) -> bool {
    value.as_str() == Some("auto")
}

/// Whether this value of `key` states something that only fixed point has, such as a width or a rounding.
fn describes_fixed_point(key: &str, value: &Value) -> bool {
    // `flatten` leaves only an empty table as a value.
    let is_stated = !is_auto(value) && !value.is_table();
    is_stated && key.starts_with("numerics.") && key != FORMAT_KEY && RetiredKey::named(key).is_none()
}

/// Builds a config by setting one key at a time.
#[derive(Default)]
struct Reader {
    config: Config,
    /// The origin of each key that was set, in the order of reading.
    origins: Vec<Origin>,
}

impl Reader {
    fn read_document(&mut self, text: &str, name: &str) -> Result<()> {
        let line_starts: Vec<usize> =
            [0].into_iter().chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        let place = |offset: usize| {
            let line = line_starts.partition_point(|start| *start <= offset);
            let source = text[line_starts[line - 1]..].lines().next().unwrap_or_default();
            format!("{name}:{line}: `{}`", excerpt(source.split(" #").next().unwrap_or_default().trim()))
        };
        let document = DeTable::parse(text).map_err(|error| {
            let place = error.span().map_or(name.into(), |span| place(span.start));
            let pasted = PASTED_SYMBOLS.iter().find(|(symbols, _)| place.contains(*symbols));
            let cause = pasted.map_or(error.message(), |(_, cause)| cause);
            Failure::Input(format!("{place}: this is not valid TOML: {cause}"))
        })?;
        let mut entries = Vec::new();
        flatten(document.get_ref(), "", &mut entries);
        // A later format may have keys that this release lacks, so its version is read first.
        entries.sort_by_key(|(key, offset, _)| (key != "format_version", *offset));
        let stated = |wanted: &str| entries.iter().find(|(key, _, value)| key == wanted && !is_auto(value));
        if let (Some(_), Some((_, offset, _))) = (stated("train.steps"), stated("train.epochs")) {
            refuse!("{}: train.epochs stands in place of train.steps: delete one of them", place(*offset));
        }
        let fixed_point = entries.iter().find(|(key, _, value)| describes_fixed_point(key, value));
        let fixed_point = fixed_point.map(|(key, offset, _)| (key.clone(), place(*offset)));
        entries.into_iter().try_for_each(|(key, offset, value)| self.set(&key, value, place(offset)))?;
        fixed_point.map_or(Ok(()), |(key, place)| self.require_fixed_point(&key, &place))
    }

    /// Refuses `key`, which only fixed point has, if the format is block-scaled.
    fn require_fixed_point(&self, key: &str, place: &str) -> Result<()> {
        if !self.config.numerics.is_fixed() {
            refuse!(
                "{place}: {} is for fixed point, and numerics.format is \"{}\", which needs no other key. Leave it \
                 out, or set numerics.format = \"fixed\"",
                excerpt(key),
                self.config.numerics.format
            );
        }
        Ok(())
    }

    /// Reads the overrides in order. With one of `numerics.format` or `numerics.bits` among them, they start from an
    /// empty `[numerics]` table and not from the file's. `numerics.bits` and a block-scaled format also replace the
    /// formats of earlier overrides.
    fn read_overrides(&mut self, texts: &[&str]) -> Result<()> {
        let overrides = texts.iter().map(|text| Override::parse(text)).collect::<Result<Vec<_>>>()?;
        if overrides.iter().any(Override::replaces_numerics) {
            self.config.numerics = Numerics::default();
        } else if overrides.iter().all(|each| each.key != BITS_KEY) {
            self.config.numerics.apply_bits();
        }
        for each in overrides {
            self.set(&each.key, each.value.clone(), each.place.clone())?;
            let numerics = &mut self.config.numerics;
            if each.key == FORMAT_KEY && !numerics.is_fixed() {
                *numerics = Numerics::of(numerics.format);
            } else if each.key == BITS_KEY && numerics.bits.is_some() {
                numerics.tensors.clear();
                numerics.apply_bits();
            } else if describes_fixed_point(&each.key, &each.value) {
                self.require_fixed_point(&each.key, &each.place)?;
            }
        }

        // Once a class differs from what `bits` gives, `bits` must go, or reading the config again would undo the
        // difference.
        let mut from_bits = self.config.numerics.clone();
        from_bits.apply_bits();
        if from_bits != self.config.numerics {
            self.config.numerics.bits = None;
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: Value, place: String) -> Result<()> {
        self.assign(key, value).map_err(|cause| Failure::Input(format!("{place}: {cause}")))?;
        if key == "train.steps" {
            // Steps that are given later replace the epochs of a file, as later epochs replace its steps.
            self.config.train.epochs = None;
        }
        self.origins.push(Origin { key: key.into(), place });
        Ok(())
    }

    fn assign(&mut self, key: &str, value: Value) -> Result<(), String> {
        if key == "format_version" {
            return match u64::read(&value)? {
                FORMAT_VERSION => Ok(()),
                _ => Err(format!(
                    "this release reads format {FORMAT_VERSION}; a later format needs a later tapegrad"
                )),
            };
        }
        if RetiredKey::named(key).is_some() {
            return Ok(());
        }
        if key == "model.context" {
            self.config.has_automatic_context = value.as_str() == Some("auto");
            if self.config.has_automatic_context {
                return Ok(());
            }
        }
        let mut parts = key.splitn(3, '.');
        let table_name = parts.next();
        let field = parts.next();
        // A field that is itself a table, as `numerics.tensors` is, has entries whose names may have dots.
        let entry = parts.next();
        let table = self.config.tables().into_iter().find(|(name, _)| Some(*name) == table_name);
        match (table, field) {
            (Some(_), None) if value.is_table() => Ok(()),
            (Some((name, table)), Some(field)) if table.keys().contains(&field) => {
                let value = match entry {
                    Some(entry) => Value::Table([(entry.to_string(), value)].into_iter().collect()),
                    None => value,
                };
                table.set(field, &value).map_err(|cause| format!("bad {name}.{field}: {cause}"))
            }
            _ => Err(unknown_key(key)),
        }
    }

    fn finish(mut self, overrides: &[&str]) -> Result<Config> {
        self.read_overrides(overrides)?;
        self.config.tapeout.tiles =
            self.config.tapeout.tiles.to_lowercase().replace('×', "x").replace(' ', "");
        if self.config.data.has_prompts() {
            self.config.data.format = DataFormat::Lines;
        }
        if self.config.data.label_column.is_some() {
            self.config.model.task.get_or_insert(Task::Classify);
        }
        let checked = check::check(&self.config).and_then(|()| check_data(&self.config));
        let Err(fault) = checked else { return Ok(self.config) };
        // Of the keys that disagree, the one given last is the likeliest mistake.
        match self.origins.iter().rev().find(|origin| fault.keys.contains(&origin.key)) {
            Some(origin) => refuse!("{}: {}", origin.place, fault.message),
            None => refuse!("{}", fault.message),
        }
    }
}

/// Lists each value with its dotted key and its offset in the text. An empty table counts as a value.
fn flatten(table: &DeTable<'_>, prefix: &str, entries: &mut Vec<(String, usize, Value)>) {
    for (name, value) in table {
        let key = format!("{prefix}{}", name.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => flatten(inner, &format!("{key}."), entries),
            value => entries.push((key, name.span().start, plain(value))),
        }
    }
}

/// A parsed value without its place in the text.
fn plain(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::String(text) => Value::from(text.as_ref()),
        DeValue::Boolean(flag) => Value::from(*flag),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or(f64::NAN.into(), Value::from)
        }
        DeValue::Float(number) => number.as_str().parse().unwrap_or(f64::NAN).into(),
        DeValue::Array(items) => Value::Array(items.iter().map(|item| plain(item.get_ref())).collect()),
        DeValue::Table(_) => Value::Table(toml::Table::new()),
        // No key takes a date. It becomes NaN, which every key refuses.
        DeValue::Datetime(_) => f64::NAN.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::{Norm, NumberFormat, PRESETS, edited_preset},
        numerics::Format,
    };

    #[test]
    fn every_preset_reads_back_from_its_resolved_toml() {
        for (name, _) in PRESETS {
            let config =
                Config::load(name, &["tapeout.title=\"a \\\"b\\\"\\n*/\"", "model.vocab=30"]).unwrap();
            assert_eq!(config.tapeout.title, "a \"b\"\n*/");
            assert_eq!(Config::parse(&config.to_toml(), name, &[]).unwrap(), config);
            assert_eq!(Config::parse(&config.to_full_toml(), name, &[]).unwrap(), config);
            assert!(config.to_full_toml().contains("top = \"auto\""));
        }
    }

    #[test]
    fn the_manual_gives_every_key_with_its_default() {
        let manual = concat!(include_str!("../../docs/config.md"), include_str!("../../docs/data.md"));
        let defaults = toml::Table::try_from(Config::default()).unwrap();
        for (name, table) in Config::default().tables() {
            let section =
                manual.split("\n## ").find(|section| section.starts_with(&format!("`[{name}]`"))).unwrap();
            for key in table.keys() {
                let default = match defaults[name].get(key) {
                    None => "auto".into(),
                    Some(Value::Table(_)) => "none".into(),
                    Some(value) => format!("`{value}`"),
                };
                let row = format!("| `{key}` | {default} |");
                assert!(section.contains(&row), "[{name}] in the manual lacks the row {row}");
            }
        }
    }

    #[test]
    fn the_defaults_are_microgpt() {
        assert_eq!(Config::load("microgpt", &[]).unwrap(), Config::default());
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let text = "[train]\nlearning_rate = 1\nsteps = 1e4\nseed = 0x1_0\n\
                    [model]\nnorm = \"LayerNorm\"\n[tapeout]\ntiles = \"4X2\"";
        let config = Config::parse(text, "loose.toml", &["model.bias=True", "tapeout.author=1984"]).unwrap();
        assert_eq!((config.train.peak_rate(), config.train.steps, config.train.seed), (1.0, 10_000, 16));
        assert_eq!((config.model.norm, config.model.bias), (Norm::LayerNorm, true));
        assert_eq!((&*config.tapeout.tiles, &*config.tapeout.author), ("4x2", "1984"));
    }

    #[test]
    fn a_tensor_name_keeps_its_dots_however_it_is_quoted() {
        let text = "[numerics.tensors]\n\"a.b\" = \"Q4.4\"\nc.d = \"Q3.5\"";
        let config = Config::parse(text, "dots.toml", &["numerics.tensors.e.f=Q2.6"]).unwrap();
        let expected = [("a.b", Format::q(4, 4)), ("c.d", Format::q(3, 5)), ("e.f", Format::q(2, 6))];
        assert_eq!(config.numerics.tensors, expected.map(|(name, format)| (name.to_string(), format)).into());
    }

    #[test]
    fn a_key_of_fixed_point_beside_a_block_scaled_format_is_refused() {
        for line in
            ["bits = 8", "weights = 16", "gradients = \"Q4.4\"", "tensors.logits = \"Q8.8\"", "headroom = 1"]
        {
            for text in [format!("{line}\nformat = \"mxfp8\""), format!("format = \"mxfp8\"\n{line}")] {
                let error =
                    Config::parse(&format!("[numerics]\n{text}"), "both.toml", &[]).unwrap_err().to_string();
                assert!(error.contains(line) && error.contains("is for fixed point"), "{error}");
            }
        }
        assert!(Config::load("int8", &["numerics.format=mxint8", "numerics.weights=8"]).is_err());
        let unstated = "[numerics]\nformat = \"mxfp8\"\nbits = \"auto\"\n[numerics.tensors]";
        assert_eq!(
            Config::parse(unstated, "mx.toml", &[]).unwrap().numerics,
            Numerics::of(NumberFormat::MxFp8)
        );
    }

    #[test]
    fn a_format_or_a_width_on_the_command_line_replaces_the_files_whole_table() {
        let numerics = |text: &str, overrides: &[&str]| {
            Config::parse(&format!("[numerics]\n{text}"), "file.toml", overrides).unwrap().numerics
        };
        for file in ["bits = 6\nheadroom = 1\ntensors.logits = \"Q3.3\"", "format = \"mxfp4\""] {
            assert_eq!(numerics(file, &["numerics.format=mxint8"]), Numerics::of(NumberFormat::MxInt8));
            assert_eq!(numerics(file, &["numerics.format=fixed"]), Numerics::default());
            assert_eq!(numerics(file, &["numerics.bits=8"]), numerics("bits = 8", &[]));
            let narrow = numerics(file, &["numerics.weights=8", "numerics.format=fixed"]);
            assert_eq!(narrow, numerics("weights = 8", &[]));
        }
    }

    #[test]
    fn a_block_scaled_config_is_written_with_its_format_alone() {
        let overrides = ["numerics.format=mxfp4"];
        for (name, _) in PRESETS {
            let config = Config::load(name, &overrides).unwrap();
            for text in [config.to_toml(), config.to_full_toml(), edited_preset(name, &overrides).unwrap()] {
                assert_eq!(
                    text.parse::<toml::Table>().unwrap()["numerics"].as_table().unwrap().len(),
                    1,
                    "{text}"
                );
                assert_eq!(Config::parse(&text, name, &[]).unwrap(), config);
            }
        }
    }

    #[test]
    fn block_scaled_formats_take_larger_models_up_to_limits_of_their_own() {
        let refusal = |settings: &str| {
            let config = Config::default().with(&Vec::from_iter(settings.split_whitespace()));
            config.err().map(|error| error.to_string()).unwrap_or_default()
        };
        let large = "model.vocab=262144 model.width=1800";
        assert!(refusal(large).contains("\"mxint8\" takes this model"));
        assert_eq!(refusal(&format!("{large} numerics.format=mxint8")), "");
        assert!(refusal("numerics.format=mxint8 model.vocab=262145").ends_with("from 2 to 262144"));
        let too_wide = refusal(&format!("{large} numerics.format=mxint8 model.width=1900"));
        assert!(too_wide.ends_with("the limit is 1000000000: shrink it"), "{too_wide}");
    }

    #[test]
    fn auto_takes_back_a_value() {
        assert_eq!(Config::load("wide", &["hardware.lanes=auto"]).unwrap().hardware.lanes, None);
    }
}

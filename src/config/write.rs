//! Writes a config as TOML.

use std::path::PathBuf;

use super::{Config, read::FORMAT_VERSION};

impl Config {
    /// Every key that has a value, as TOML that reads back as this config.
    pub fn to_toml(&self) -> String {
        let mut config = self.clone();
        // TOML cannot hold a path that is not UTF-8.
        config.data.files().for_each(|(_, file)| *file = PathBuf::from(&*file.to_string_lossy()));
        let tables = toml::to_string(&config).expect("every value of a config has a form in TOML");
        let mut tables: toml_edit::DocumentMut = tables.parse().expect("the `toml` crate writes TOML");
        if self.train.epochs.is_some() {
            // A file may not state both `steps` and `epochs`.
            tables["train"]["steps"] = toml_edit::Item::None;
        }
        if let Some(numerics) = tables["numerics"].as_table_mut().filter(|_| !self.numerics.is_fixed()) {
            // The other keys describe fixed point, and are refused beside a block-scaled format.
            numerics.retain(|key, _| key == "format");
        }
        if self.has_automatic_context {
            tables["model"]["context"] = toml_edit::value("auto");
        }
        format!("format_version = {FORMAT_VERSION}\n\n{tables}")
    }

    /// A copy that names each data file without its folder, for a file that people may publish.
    pub(crate) fn without_folders(&self) -> Self {
        let mut config = self.clone();
        config.data.files().for_each(|(_, file)| *file = file.file_name().unwrap_or_default().into());
        config
    }

    /// [`Self::to_toml`] with every key that applies, `"auto"` where it has no value.
    pub(crate) fn to_full_toml(&self) -> String {
        let mut document: toml_edit::DocumentMut = self.to_toml().parse().expect("`to_toml` writes TOML");
        for (name, table) in self.clone().tables() {
            if name == "numerics" && !self.numerics.is_fixed() {
                continue;
            }
            // `train.steps` is missing only beside `train.epochs`, and has no "auto".
            let is_missing = |key: &&&str| **key != "steps" && document[name].get(key).is_none();
            let missing: Vec<_> = table.keys().iter().filter(is_missing).collect();
            missing.into_iter().for_each(|key| document[name][key] = toml_edit::value("auto"));
        }
        document.to_string()
    }
}

//! Reads one value as people write it: `1` for `1.0`, `1e4` for `10000`, `"RMSNorm"` for `"rmsnorm"`.

use std::{collections::BTreeMap, path::PathBuf};

use toml::Value;

use crate::numerics::{Format, Rounding};

/// A table of the config, whose keys can be set by name.
pub(super) trait ConfigTable {
    fn keys(&self) -> &'static [&'static str];
    fn set(&mut self, key: &str, value: &Value) -> Result<(), String>;
}

/// A type that a key can have. An error says what was expected, and the caller adds where the value was given.
pub(super) trait Setting: Sized {
    fn read(value: &Value) -> Result<Self, String>;

    /// Applies a later value of the key. It replaces the earlier value, except that a map keeps its other entries.
    fn update(&mut self, value: &Value) -> Result<(), String> {
        *self = Self::read(value)?;
        Ok(())
    }
}

/// The choice that is spelt most like `word`, if any is close.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const CLOSE: f64 = 0.75;
    let word: String = word.to_lowercase().chars().take(64).collect();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, choice), choice));
    scored.filter(|(score, _)| *score >= CLOSE).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// The choice that `value` names, ignoring case, spaces, hyphens and underscores.
pub(super) fn choose<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let word = plain(value.as_str().unwrap_or_default());
    let names: Vec<String> = choices.iter().map(|(name, _)| name.to_lowercase()).collect();
    if let Some(index) = names.iter().position(|name| plain(name) == word) {
        return Ok(choices[index].1);
    }
    let hint = nearest(&word, names.iter().map(String::as_str));
    let hint = hint.map(|name| format!(". Did you mean \"{name}\"?")).unwrap_or_default();
    Err(format!("the choices are \"{}\"{hint}", names.join("\", \"")))
}

impl Setting for f64 {
    fn read(value: &Value) -> Result<Self, String> {
        let number = match value {
            Value::Integer(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::String(text) => text.trim().replace('_', "").parse().ok(),
            _ => None,
        };
        number
            .filter(|number: &f64| number.is_finite())
            .ok_or("it must be a finite number, such as 0.5".into())
    }
}

impl Setting for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        const LARGEST_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let integer = value.as_integer().or_else(|| value.as_str()?.trim().parse().ok());
        let whole = |number: &f64| number.fract() == 0.0 && number.abs() <= LARGEST_EXACT_FLOAT;
        match integer.or_else(|| f64::read(value).ok().filter(whole).map(|number| number as i64)) {
            Some(number) => number.try_into().map_err(|_| "it cannot be negative".into()),
            None => Err("it must be a whole number, below 2^63".into()),
        }
    }
}

impl Setting for usize {
    fn read(value: &Value) -> Result<Self, String> {
        u64::read(value)?.try_into().map_err(|_| "it is too large".into())
    }
}

impl Setting for u32 {
    fn read(value: &Value) -> Result<Self, String> {
        u64::read(value)?.try_into().map_err(|_| "it is too large".into())
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, String> {
        let spelt = || value.as_str()?.trim().to_lowercase().parse().ok();
        value.as_bool().or_else(spelt).ok_or("it must be true or false".into())
    }
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, String> {
        value.as_str().map(Self::from).ok_or("it must be text in quotes".into())
    }
}

impl Setting for PathBuf {
    fn read(value: &Value) -> Result<Self, String> {
        String::read(value).map(Self::from)
    }
}

impl Setting for Format {
    fn read(value: &Value) -> Result<Self, String> {
        value.as_str().ok_or("write a format as Qm.n in quotes, such as \"Q4.12\"")?.parse()
    }
}

impl Setting for Rounding {
    fn read(value: &Value) -> Result<Self, String> {
        choose(value, &[("nearest", Self::Nearest), ("stochastic", Self::Stochastic)])
    }
}

impl Setting for Vec<String> {
    /// A shell takes the quotes out of `--set key=["a","b"]`, so a string with commas is also read as a list.
    fn read(value: &Value) -> Result<Self, String> {
        const EXPECTED: &str = "it must be a list of names in quotes, such as [\"a\", \"b\"]";
        if let Some(text) = value.as_str() {
            let words = text.split(',').map(|word| word.trim_matches(['[', ']', '"', '\'', ' ']));
            return Ok(words.filter(|word| !word.is_empty()).map(String::from).collect());
        }
        let items = value.as_array().ok_or(EXPECTED)?;
        // A class may be a whole number.
        let name = |item: &Value| {
            item.as_str().map(String::from).or(item.as_integer().map(|number| number.to_string()))
        };
        items.iter().map(|item| name(item).ok_or(EXPECTED.into())).collect()
    }
}

impl Setting for Vec<u32> {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Array(numbers) => numbers.iter().map(u32::read).collect(),
            Value::String(_) => {
                Vec::<String>::read(value)?.into_iter().map(|word| u32::read(&word.into())).collect()
            }
            _ => Err("it must be a list of whole numbers, such as [1, 2]".into()),
        }
    }
}

impl<T: Setting> Setting for Option<T> {
    /// `"auto"` clears the key, even if a file or a preset gave it a value.
    fn read(value: &Value) -> Result<Self, String> {
        if value.as_str() == Some("auto") { Ok(None) } else { T::read(value).map(Some) }
    }
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    fn read(value: &Value) -> Result<Self, String> {
        let table = value.as_table().ok_or("it must be a table of names and values")?;
        table.iter().map(|(name, value)| Ok((name.clone(), T::read(value)?))).collect()
    }

    fn update(&mut self, value: &Value) -> Result<(), String> {
        self.append(&mut Self::read(value)?);
        Ok(())
    }
}

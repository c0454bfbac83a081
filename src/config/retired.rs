//! Keys that an earlier release had. A checkpoint stores every key of its config, so they must still be read.

use toml::Value;

/// A key that no longer has any effect.
pub struct RetiredKey {
    key: &'static str,
    /// The value that describes what tapegrad now always does.
    fixed_value: &'static str,
    /// What tapegrad does in place of reading the key.
    reason: &'static str,
}

const RETIRED_KEYS: [RetiredKey; 1] = [RetiredKey {
    key: "numerics.guards",
    fixed_value: "true",
    reason: "every model has the nodes that keep a softmax sound",
}];

impl RetiredKey {
    pub fn named(key: &str) -> Option<&'static Self> {
        RETIRED_KEYS.iter().find(|retired| retired.key == key)
    }

    /// Refuses a `--set` or a `--vary` that asks for another behaviour, since the run would not have it.
    /// A file is not checked like this: what a release stored must open, whatever its value.
    pub fn check_override(&self, value: &Value) -> Result<(), String> {
        match value.as_str() {
            Some(text) if text.eq_ignore_ascii_case(self.fixed_value) => Ok(()),
            _ => Err(format!("{} is no longer a setting, since {}: leave it out", self.key, self.reason)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_retired_key_in_a_file_changes_nothing_and_is_not_written_again() {
        for RetiredKey { key, fixed_value, .. } in RETIRED_KEYS {
            for value in [fixed_value, "false"] {
                let config = Config::parse(&format!("{key} = {value}"), "stored.toml", &[]).unwrap();
                assert_eq!(config, Config::default());
            }
            let (table, field) = key.split_once('.').unwrap();
            let written: toml::Table = Config::default().to_full_toml().parse().unwrap();
            assert!(written[table].get(field).is_none(), "{key} is still a key");
        }
    }

    #[test]
    fn an_override_may_only_ask_for_what_tapegrad_always_does() {
        assert_eq!(Config::default().with(&["numerics.guards=true"]).unwrap(), Config::default());
        let error = Config::default().with(&["numerics.guards=false"]).unwrap_err().to_string();
        assert!(error.contains("numerics.guards is no longer a setting"), "{error}");
    }
}

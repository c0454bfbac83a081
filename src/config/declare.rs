//! The macros that declare a config's tables and choices.

/// Declares enums that are read from their names in any case.
macro_rules! choices {
    ($($name:ident { $($choice:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($choice),+ }

        impl $crate::config::value::Setting for $name {
            fn read(value: &toml::Value) -> Result<Self, String> {
                $crate::config::value::choose(value, &[$((stringify!($choice), Self::$choice)),+])
            }
        }
    )+};
}

/// Declares a table of the config, with each key's default beside its type.
macro_rules! table {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr,)+ }) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$doc])* pub $key: $type,)+ }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }

        impl $crate::config::value::ConfigTable for $name {
            fn keys(&self) -> &'static [&'static str] {
                &[$(stringify!($key)),+]
            }

            fn set(&mut self, key: &str, value: &toml::Value) -> Result<(), String> {
                match key {
                    $(stringify!($key) => $crate::config::value::Setting::update(&mut self.$key, value),)+
                    _ => Err("there is no such key".into()),
                }
            }
        }
    };
}

pub(super) use choices;
pub(super) use table;

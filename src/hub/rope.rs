//! Converts between the keys of a `config.json` that describe rotary positions and those of `[model]`.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::config_json::ConfigJson;
use crate::{config::Model, text::excerpt};

/// Keys that change the rotation, each with the one value that is implemented.
const ONLY_VALUES: [(&str, &str); 2] = [("rope_interleaved", "false"), ("partial_rotary_factor", "1")];

pub fn read(settings: ConfigJson, model: &mut Model) -> Result<()> {
    read_base(settings, model)?;
    // Version 4 of `transformers` has the first of these objects, and version 5 the second.
    for key in ["rope_scaling", "rope_parameters"] {
        let rope = ConfigJson(&settings.0[key]);
        read_base(rope, model)?;
        let kind: Option<String> = rope.get("rope_type")?.or(rope.get("type")?);
        match kind.as_deref() {
            None | Some("default") => {}
            Some("llama3") => {
                read_scaling(rope, model).with_context(|| format!("its {key} asks for llama3 scaling"))?
            }
            Some(other) => {
                bail!(
                    "its {key} asks for {} scaling, and the only scaled RoPE that is implemented is llama3",
                    excerpt(other)
                )
            }
        }
    }
    Ok(())
}

/// Reads the keys that may stand at the top of the file, or in either object.
fn read_base(settings: ConfigJson, model: &mut Model) -> Result<()> {
    model.rope_theta = settings.get("rope_theta")?.unwrap_or(model.rope_theta);
    ONLY_VALUES.into_iter().try_for_each(|(key, only)| settings.require_only(key, only))
}

fn read_scaling(rope: ConfigJson, model: &mut Model) -> Result<()> {
    model.rope_factor = rope.require("factor")?;
    model.rope_low_frequency_factor = rope.require("low_freq_factor")?;
    model.rope_high_frequency_factor = rope.require("high_freq_factor")?;
    model.rope_original_context = rope.get("original_max_position_embeddings")?.unwrap_or(model.context);
    Ok(())
}

/// Writes the keys as version 4 of `transformers` does, which version 5 reads too.
pub fn write(model: &Model, settings: &mut Value) {
    settings["rope_theta"] = model.rope_theta.into();
    if let Some(scaling) = model.rotary_frequencies().scaling {
        settings["rope_scaling"] = json!({
            "rope_type": "llama3",
            "factor": scaling.factor,
            "low_freq_factor": scaling.few_turns,
            "high_freq_factor": scaling.many_turns,
            "original_max_position_embeddings": scaling.original_context,
        });
    }
}

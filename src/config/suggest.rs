//! The message for a key that does not exist, with the key that was probably meant.

use super::Config;
use crate::text::excerpt;

/// Other frameworks' names for keys, each with the name here. They are spelt too differently to be found as typos.
const OTHER_NAMES: [(&str, &str); 16] = [
    ("lr", "learning_rate"),
    ("n_embd", "width"),
    ("d_model", "width"),
    ("hidden_size", "width"),
    ("n_head", "heads"),
    ("n_layer", "layers"),
    ("block_size", "context"),
    ("d_ff", "mlp_width"),
    ("num_train_epochs", "epochs"),
    ("max_steps", "steps"),
    ("max_iters", "steps"),
    ("batch_size", "batch"),
    ("vocab_size", "vocab"),
    ("num_heads", "heads"),
    ("num_layers", "layers"),
    ("context_length", "context"),
];

/// The key that `word` is a misspelling or the start of. A tie goes to the first of `keys`.
fn near_key<'a>(word: &str, keys: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    /// One typo is allowed for every so many letters of a key. The start of a key must be this long too.
    const LETTERS_FOR_A_TYPO: usize = 4;
    let word: String = word.to_lowercase().chars().take(64).collect();
    let is_near = |&(typos, key): &(usize, &str)| {
        typos <= key.len() / LETTERS_FOR_A_TYPO
            || (word.len() >= LETTERS_FOR_A_TYPO && key.starts_with(&word))
    };
    let scored = keys.map(|key| (strsim::osa_distance(&word, key), key));
    scored.filter(is_near).min_by_key(|(typos, _)| *typos).map(|(_, key)| key)
}

/// Says that `key` does not exist. It suggests a near key, preferring one in the same table, or else lists the choices.
pub(super) fn unknown_key(key: &str) -> String {
    let tables = Config::default().tables().map(|(name, table)| (name, table.keys()));
    let (table_name, field) = key.split_once('.').unwrap_or((key, key));
    let field = OTHER_NAMES.iter().find(|(other, _)| *other == field).map_or(field, |(_, ours)| ours);
    let own_table = tables.iter().find(|(name, _)| *name == table_name);
    let full_name = |field: &str| {
        let (name, _) = own_table.into_iter().chain(&tables).find(|(_, keys)| keys.contains(&field))?;
        Some(format!("{name}.{field}"))
    };
    let problem = format!("there is no key {}", excerpt(key));
    let keys = own_table.into_iter().chain(&tables).flat_map(|(_, keys)| keys.iter().copied());
    let guess = near_key(field, keys).and_then(full_name);
    match (guess, own_table) {
        (Some(guess), _) if key != table_name || own_table.is_none() => {
            format!("{problem}. Did you mean {guess}?")
        }
        (_, Some((name, keys))) => format!("{problem}. The keys of [{name}] are {}", keys.join(", ")),
        _ => format!("{problem}. The tables are {}", tables.map(|(name, _)| name).join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_suggested_only_if_it_is_near() {
        for (typed, meant) in [
            ("train.setps", "train.steps"),
            ("train.learningrate", "train.learning_rate"),
            ("train.warmup", "train.warmup_steps"),
            ("train.batch_size", "train.batch"),
            ("data.colum", "data.column"),
            ("data.headers", "data.header"),
            ("model.Layer", "model.layers"),
            ("train.multipliers", "hardware.multipliers"),
        ] {
            assert!(
                unknown_key(typed).ends_with(&format!("Did you mean {meant}?")),
                "{}",
                unknown_key(typed)
            );
        }
        for typed in ["train.dropout", "model.dropout", "train.patience", "data.augment", "hardware.voltage"]
        {
            let table = typed.split('.').next().unwrap();
            assert!(
                unknown_key(typed).contains(&format!("The keys of [{table}] are")),
                "{}",
                unknown_key(typed)
            );
        }
    }
}

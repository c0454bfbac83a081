//! Chooses the vocabulary in which a text is learnt.
//!
//! A symbol is a character that has a token of its own.

use anyhow::Result;

use super::{Subwords, Vocabulary, selection::Selection, survey::Survey};
use crate::{config::Config, error::refuse, text::excerpt};

/// The vocabulary of the `trained` model, or else that of `data.tokenizer`. Without either, the data gives one.
pub(super) fn given_vocabulary(config: &Config, trained: Option<&Vocabulary>) -> Result<Option<Vocabulary>> {
    Ok(match (trained, &config.data.tokenizer) {
        (Some(trained), _) => Some(trained.clone()),
        (None, Some(path)) => Some(Subwords::read(path)?.for_new_model(&config.data).into()),
        (None, None) => None,
    })
}

/// The vocabulary for `selection` and its `validation` file, and notices for the user. It fills in `model.vocab`.
///
/// `given` is a tokenizer's or a trained model's vocabulary. One of characters gains the data's new symbols, if the run
/// trains the embedding and the head, in which they need rows.
pub(super) fn choose_vocabulary(
    selection: &Selection,
    validation: Option<&Selection>,
    config: &mut Config,
    given: Option<Vocabulary>,
) -> Result<(Vocabulary, Vec<String>)> {
    if let Some(vocabulary) = given.clone().filter(|given| given.subwords().is_some()) {
        let needed = vocabulary.size();
        let allowed = *config.model.vocab.get_or_insert(needed);
        if needed > allowed {
            refuse!(
                "the tokenizer has {needed} tokens, and model.vocab is {allowed}: set that to {needed}, or leave it out"
            );
        }
        return Ok((vocabulary, Vec::new()));
    }
    let survey = Survey::new(selection);
    let validation = validation.map(Survey::new);
    let surveys = || [&survey].into_iter().chain(&validation);
    let mut notices = Vec::from_iter(survey.odd_symbols_notice());
    let vocabulary = match given {
        None => survey.vocabulary(validation.as_ref(), config)?,
        Some(old) if trains_token_rows(config) => {
            let symbols = surveys().flat_map(Survey::symbols).chain(old.symbols().iter().copied());
            let grown = Vocabulary::new(symbols, old.mask().is_some());
            let new =
                String::from_iter(grown.symbols().iter().filter(|&&symbol| old.token(symbol).is_none()));
            if !new.is_empty() {
                notices.push(format!("the model gets a row for each new symbol: {:?}", excerpt(&new)));
            }
            grown
        }
        Some(old) => {
            surveys().try_for_each(|survey| survey.require_known(&old))?;
            old
        }
    };
    config.model.vocab = config.model.vocab.max(Some(vocabulary.size()));
    Ok((vocabulary, notices))
}

/// Whether the run trains the embedding and the head, which each have a row for every token.
fn trains_token_rows(config: &Config) -> bool {
    let frozen = config.frozen_names();
    !frozen.contains("token_embedding.weight") && !frozen.contains("head.weight")
}

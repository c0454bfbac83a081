//! Which vocabulary a text is learnt in.

use anyhow::Result;

use super::{Vocabulary, selection::Selection, survey::Survey};
use crate::{config::Config, error::refuse, text::excerpt};

/// The vocabulary for `selection` and its `validation` file, with notices. It fills in `model.vocab`.
///
/// A `given` vocabulary of characters grows by the new symbols, and `model.vocab` with it, if they can be learnt.
pub(super) fn choose(
    selection: &Selection,
    validation: Option<&Selection>,
    config: &mut Config,
    given: Option<Vocabulary>,
) -> Result<(Vocabulary, Vec<String>)> {
    if let Some(vocabulary) = given.clone().filter(|given| given.subwords().is_some()) {
        let (needed, allowed) = (vocabulary.size(), *config.model.vocab.get_or_insert(vocabulary.size()));
        if needed > allowed {
            refuse!(
                "the tokenizer has {needed} tokens, and model.vocab is {allowed}: set that to {needed}, or leave it out"
            );
        }
        return Ok((vocabulary, Vec::new()));
    }
    let (survey, validation) = (Survey::new(selection), validation.map(Survey::new));
    let surveys = || [&survey].into_iter().chain(&validation);
    let mut notices = Vec::from_iter(survey.odd_symbols_notice());
    let vocabulary = match given {
        None => survey.vocabulary(validation.as_ref(), config)?,
        Some(old) if learns_rows(config) => {
            let symbols = surveys().flat_map(Survey::symbols).chain(old.symbols().iter().copied());
            let grown = Vocabulary::new(symbols, old.mask().is_some());
            let new =
                String::from_iter(grown.symbols().iter().filter(|&&symbol| old.token(symbol).is_none()));
            if !new.is_empty() {
                notices.push(format!("the model gets a row for each new symbol: {:?}", excerpt(&new)));
            }
            grown
        }
        Some(old) => surveys().try_for_each(|survey| survey.require_known(&old)).map(|()| old)?,
    };
    config.model.vocab = config.model.vocab.max(Some(vocabulary.size()));
    Ok((vocabulary, notices))
}

fn learns_rows(config: &Config) -> bool {
    let frozen = config.frozen_names();
    !frozen.contains("token_embedding.weight") && !frozen.contains("head.weight")
}

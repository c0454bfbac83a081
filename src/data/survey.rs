//! What a pass over a corpus finds: its symbols, those that a model lacks, and lines that are too long.

use anyhow::Result;

use super::{Corpus, Vocabulary, pieces::lines};
use crate::{
    config::{Config, DataFormat, MAX_DIMENSION, ModelKind},
    error::refuse,
};

/// The text that becomes tokens, by line number.
fn numbered_lines(corpus: &Corpus, format: DataFormat) -> impl Iterator<Item = (usize, &str)> {
    let lines = corpus.text.split_inclusive('\n');
    let lines = lines.map(move |line| if format == DataFormat::Lines { line.trim() } else { line });
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

pub(super) fn vocabulary_of(corpus: &Corpus, config: &Config) -> Result<Vocabulary> {
    let mut counts = vec![0u32; if corpus.text.is_ascii() { 128 } else { char::MAX as usize + 1 }];
    for (_, text) in numbered_lines(corpus, config.data.format) {
        text.chars().for_each(|symbol| counts[symbol as usize] += 1);
    }
    let seen =
        (0..).zip(&counts).filter(|(_, count)| **count > 0).filter_map(|(code, _)| char::from_u32(code));
    let vocabulary = Vocabulary::new(seen, config.model.kind == ModelKind::Encoder);
    let (needed, allowed) = (vocabulary.size(), config.model.vocab.unwrap_or(MAX_DIMENSION));
    if needed <= allowed {
        return Ok(vocabulary);
    }
    let mut rarest = vocabulary.symbols().to_vec();
    rarest.sort_by_key(|&symbol| counts[symbol as usize]);
    let shown = rarest.iter().take((needed - allowed).min(10));
    let shown: Vec<String> =
        shown.map(|&symbol| format!("{symbol:?} ({})", counts[symbol as usize])).collect();
    let fix = if needed > MAX_DIMENSION {
        "That is its limit, so".into()
    } else {
        format!("Set model.vocab = {needed}, leave it out, or")
    };
    refuse!(
        "{} has {} different symbols and needs {needed} tokens, but model.vocab allows {allowed}. \
         {fix} remove the rarest symbols: {}",
        corpus.name,
        rarest.len(),
        shown.join(", ")
    )
}

pub(super) fn check_symbols(corpus: &Corpus, format: DataFormat, vocabulary: &Vocabulary) -> Result<()> {
    let ascii: [bool; 128] = std::array::from_fn(|code| vocabulary.token(char::from(code as u8)).is_some());
    let is_known = |symbol: char| {
        ascii.get(symbol as usize).copied().unwrap_or_else(|| vocabulary.token(symbol).is_some())
    };
    for (line, text) in numbered_lines(corpus, format) {
        if let Some(symbol) = text.chars().find(|&symbol| !is_known(symbol)) {
            refuse!(
                "{}:{line}: {symbol:?} is not in the model's vocabulary, which is {:?}. \
                 Remove it from the data, or train a new model on data that has it",
                corpus.name,
                crate::text::excerpt(&String::from_iter(vocabulary.symbols()))
            );
        }
    }
    Ok(())
}

pub(super) fn cut_notice(corpus: &Corpus, context: usize) -> Option<String> {
    let (mut count, mut cut, mut longest) = (0, 0, 0);
    for line in lines(&corpus.text) {
        // The boundary before it takes a place too.
        let length = line.chars().count() + 1;
        (count, cut, longest) = (count + 1, cut + usize::from(length > context), longest.max(length));
    }
    (cut > 0).then(|| {
        format!(
            "{cut} of the {count} lines in {} are longer than model.context = {context} allows, and are cut. \
             A context of {longest} holds them all; for running text, set data.format = \"stream\"",
            corpus.name
        )
    })
}

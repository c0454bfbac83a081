//! What to tell a user whose examples are longer than the context.

use super::{
    pieces::Pieces,
    selection::{PROMPT_END, Selection},
};
use crate::config::{Config, DataFormat, Optimizer, Reduction};

pub(super) fn cut_notice(selection: &Selection, pieces: &Pieces, config: &Config) -> Option<String> {
    if selection.format == DataFormat::Stream {
        return None;
    }
    let (context, has_prompts) = (config.model.context, config.data.prompt_column.is_some());
    let (mut count, mut cut, mut longest, mut targets, mut kept_targets) = (0, 0, 0, 0, 0);
    let mut add = |length: usize, unscored: usize| {
        (count, cut, longest) = (count + 1, cut + usize::from(length > context), longest.max(length));
        targets += length - unscored;
        kept_targets += length.min(context).saturating_sub(unscored);
    };
    for (line, &unscored) in pieces.encoded.iter().flat_map(|encoded| encoded.lines().zip(&encoded.unscored))
    {
        add(line.len() - 1, unscored);
    }
    for (_, line) in selection.numbered_lines().take_while(|_| pieces.encoded.is_none()) {
        // The boundary before it takes a place too.
        let length = line.chars().count() + 1;
        let prompt_end = has_prompts.then(|| line.chars().position(|symbol| symbol == PROMPT_END)).flatten();
        add(length, prompt_end.map_or(0, |end| end + 1));
    }
    (cut > 0).then(|| {
        let stream = if has_prompts { "" } else { "For running text, set data.format = \"stream\". " };
        format!(
            "{cut} of the {count} lines in {} are longer than model.context = {context} allows, and are cut. \
             {stream}{}",
            selection.name,
            context_advice(config, longest, kept_targets as f64 / targets as f64)
        )
    })
}

/// The flags that give a model this `context`. A step now has `kept_share` of the targets that it will then.
pub(super) fn context_advice(config: &Config, context: usize, kept_share: f64) -> String {
    /// The rate is left alone unless steps grow by more than about a tenth.
    const NEARLY_ALL: f64 = 0.9;
    let setting = format!("model.context={context}");
    if config.with(&[&setting]).is_err() {
        return format!("The longest needs a context of {context}, which is past this model's limits");
    }
    let mut advice = format!("To hold them all, train a model with --set {setting}");
    if step_grows_with_targets(config) && kept_share < NEARLY_ALL {
        let rate = config.train.learning_rate * kept_share;
        let rounded: f64 = format!("{rate:.1e}").parse().unwrap_or(rate);
        advice += &format!(" --set train.learning_rate={rounded}");
    }
    advice
}

/// A summed loss does. Adam divides that size out again.
fn step_grows_with_targets(config: &Config) -> bool {
    config.train.reduction == Reduction::Sum && config.train.optimizer != Optimizer::Adam
}

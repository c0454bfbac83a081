//! Conversations as a tokenizer's tokens, through the model's chat template.

use anyhow::Result;
use minijinja::{Environment, Error, ErrorKind, Value, syntax::SyntaxConfig};

use super::{Speaker, Subwords, Turn, framing::Sequence};
use crate::{config::DataFormat, error::refuse, text::excerpt};

/// The template for a model that has none. It uses no special token but the end token, since a model that was not
/// trained for chats knows no other. Checkpoints were trained through this text, so it must not change.
const PLAIN_TEMPLATE: &str = "{% for message in messages %}{{ message.role + ':\\n' + message.content }}\
    {{ eos_token if message.role == 'assistant' and loop.last else '\\n\\n' }}{% endfor %}\
    {% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}";

pub(super) struct ChatTemplate<'a> {
    subwords: &'a Subwords,
    environment: Environment<'static>,
}

impl Subwords {
    /// The Jinja text of the model's own chat template, or else of a plain one.
    pub fn chat_template(&self) -> String {
        if let Some(own) = self.own_chat_template() {
            return own.into();
        }
        // `apply_chat_template` adds no special token itself, so the template must write those that start a text.
        let first = self.first_tokens(DataFormat::Lines).iter().filter_map(|&token| self.name_of(token));
        match String::from_iter(first) {
            first if first.is_empty() => PLAIN_TEMPLATE.into(),
            first => format!("{{{{ {} }}}}{PLAIN_TEMPLATE}", serde_json::Value::from(first)),
        }
    }

    /// The model's only template, or among several the one called `default`.
    pub fn own_chat_template(&self) -> Option<&str> {
        let stated = &self.settings.chat_template;
        let default_of_list = || stated.as_array()?.iter().find(|entry| entry["name"] == "default");
        stated.as_str().or_else(|| default_of_list()?["template"].as_str())
    }

    /// The tokens that ask the assistant to answer `turns`.
    pub fn chat_prompt_tokens(&self, turns: &[Turn]) -> Result<Vec<u32>> {
        self.tokens(&ChatTemplate::new(self)?.render(turns, true)?)
    }
}

impl<'a> ChatTemplate<'a> {
    const NAME: &'static str = "chat_template";

    /// Compiles the template with the options, functions and variables that `transformers` gives it.
    pub fn new(subwords: &'a Subwords) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<Value, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        // Templates quote a tool's result with this. The filter in `transformers` escapes no HTML, unlike Jinja's own.
        environment.add_filter("tojson", |text: &str| serde_json::Value::from(text).to_string());
        for (key, token) in &subwords.settings.named {
            if let Some(token) = token.as_str() {
                environment.add_global(key.clone(), token);
            }
        }
        for unused in ["tools", "documents"] {
            environment.add_global(unused, ());
        }
        let source = without_generation_tags(&subwords.chat_template());
        if let Err(error) = environment.add_template_owned(Self::NAME, source) {
            refuse!(
                "the model's chat template cannot be read: {error}. Put another in a chat_template.jinja beside \
                 its tokenizer.json"
            );
        }
        Ok(Self { subwords, environment })
    }

    /// The tokens of a conversation. The targets are what the assistant would have to generate: each of its turns,
    /// from the end of the generation prompt to the stop token.
    pub fn sequence(&self, turns: &[Turn]) -> Result<Sequence> {
        let is_answer = |index: &usize| turns[*index].role == Speaker::Assistant;
        // An assistant's turn that opens the conversation answers nothing, and a template needs a turn to render.
        let answers = Vec::from_iter((1..turns.len()).filter(is_answer));
        let Some(&last_answer) = answers.last() else {
            refuse!("the conversation has no turn of the assistant that answers another turn");
        };
        let whole = self.render(&turns[..=last_answer], false)?;

        let mut sequence = Sequence::default();
        // The bytes of `whole` that `sequence` holds so far.
        let mut done = 0;
        for index in answers {
            // Some templates write the last turn in a way of its own, so only the common start can be relied on.
            let start = common_length(&self.render(&turns[..index], true)?, &whole).max(done);
            let end = common_length(&self.render(&turns[..=index], false)?, &whole).max(start);
            sequence.append(&self.subwords.tokens_after(&whole[..done], &whole[done..start])?, false);

            let answer = self.subwords.tokens_after(&whole[..start], &whole[start..end])?;
            let stop = answer.iter().rposition(|&token| self.subwords.is_stop(token));
            let (generated, after_stop) = answer.split_at(stop.map_or(answer.len(), |stop| stop + 1));
            sequence.append(generated, true);
            if index < last_answer {
                sequence.append(after_stop, false);
            } else if stop.is_none() {
                // Without a stop token here, the model would never learn to end an answer.
                self.subwords.close(&mut sequence)?;
            }
            done = end;
        }
        if !sequence.is_target.contains(&true) {
            refuse!("the model's chat template writes nothing for the assistant's turns");
        }
        Ok(sequence)
    }

    fn render(&self, turns: &[Turn], add_generation_prompt: bool) -> Result<String> {
        let message =
            |turn: &Turn| Value::from_pairs([("role", turn.role.name()), ("content", turn.content.as_str())]);
        let variables = Value::from_pairs([
            ("messages", Value::from_iter(turns.iter().map(message))),
            ("add_generation_prompt", add_generation_prompt.into()),
        ]);
        match self.environment.get_template(Self::NAME)?.render(variables) {
            Ok(text) => Ok(text),
            Err(error) => refuse!(
                "the model's chat template refuses the conversation that starts with {:?}: {error}",
                excerpt(turns.first().map_or("", |turn| &turn.content))
            ),
        }
    }
}

/// `transformers` adds a tag to Jinja, `{% generation %}`, which marks the assistant's text and changes nothing
/// in it. This turns each such block into an `if` that always holds, which treats the whitespace around it alike.
fn without_generation_tags(template: &str) -> String {
    let replace = |after_opening: &str| {
        let tag = after_opening.split("%}").next().unwrap_or_default();
        match tag.trim_matches(|symbol: char| symbol.is_whitespace() || "-+".contains(symbol)) {
            "generation" => after_opening.replacen("generation", "if true", 1),
            "endgeneration" => after_opening.replacen("endgeneration", "endif", 1),
            _ => after_opening.into(),
        }
    };
    Vec::from_iter(template.split("{%").map(replace)).join("{%")
}

/// The bytes of the longest start that two texts share.
fn common_length(one: &str, other: &str) -> usize {
    let shared = one.chars().zip(other.chars()).take_while(|(one, other)| one == other);
    shared.map(|(symbol, _)| symbol.len_utf8()).sum()
}

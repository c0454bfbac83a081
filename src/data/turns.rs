//! A conversation as a list of turns, and how a model with no chat template reads one.

/// Who speaks in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    System,
    User,
    /// The model. Only its turns are scored.
    Assistant,
    /// The result of a tool that the assistant called.
    Tool,
}

impl Speaker {
    /// The name that chat templates expect.
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub role: Speaker,
    pub content: String,
}

/// A conversation as prompts and completions that alternate, starting with a prompt.
///
/// Each of the assistant's turns is a completion. Its prompt is the turns since the last completion, joined by
/// line breaks.
pub(super) fn prompts_and_completions(turns: &[Turn]) -> Vec<String> {
    let mut texts = Vec::new();
    let mut prompt: Vec<&str> = Vec::new();
    for turn in turns {
        if turn.role == Speaker::Assistant {
            texts.push(prompt.join("\n"));
            texts.push(turn.content.clone());
            prompt.clear();
        } else if !turn.content.is_empty() {
            prompt.push(&turn.content);
        }
    }
    texts
}

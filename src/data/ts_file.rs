//! Reads a `.ts` file of series, as the UEA archive and sktime write them.
//!
//! Its header is lines that start with `@`. Each line after `@data` is an example: its channels and then its label,
//! with colons between them. A channel is its readings with commas between them, or with time stamps `(time,reading)`s.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    Corpus, Label, Observation,
    classes::class_named,
    observation::{LabelledFile, LabelledRecord, ReadingPlan, interleaved, without_padding},
    records::{DecimalMark, parse_reading},
};
use crate::{
    config::{Data, Task},
    error::refuse,
    text::excerpt,
};

/// TypeScript has the same extension, so the header decides.
pub(super) fn is_ts_file(corpus: &Corpus, data: &Data) -> bool {
    data.records.is_none() && corpus.extension == "ts" && corpus.text.lines().any(starts_data)
}

fn starts_data(line: &str) -> bool {
    line.trim().eq_ignore_ascii_case("@data")
}

pub(super) fn read(corpus: &Corpus, plan: &ReadingPlan<'_>) -> Result<LabelledFile> {
    let name = &corpus.name;
    let mut lines = (1..)
        .zip(corpus.text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '%']));
    let header = lines.by_ref().map(|(_, line)| line).take_while(|line| !starts_data(line));
    let tags: HashMap<String, Vec<&str>> = header
        .map(|line| {
            let mut words = line.split_whitespace();
            (words.next().unwrap_or_default().to_lowercase(), words.collect())
        })
        .collect();
    let value = |tag: &str| tags.get(tag).and_then(|words| words.first().copied());
    let is_set = |tag: &str| value(tag).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_set("@targetlabel") && plan.task == Task::Classify {
        refuse!(
            "the header of {name} says that its labels are numbers to predict: set model.task = \"regress\""
        );
    }

    let mut file = LabelledFile { name: name.clone(), ..LabelledFile::default() };
    if is_set("@classlabel") {
        file.declared_classes = tags["@classlabel"][1..].iter().copied().map(class_named).collect();
    }
    let has_times = is_set("@timestamps");
    if has_times {
        file.notices
            .push(format!("the time stamps of {name} are not read: its readings are taken in their order"));
    }
    let task = (is_set("@classlabel") || is_set("@targetlabel")).then_some(plan.task);
    let mut channels = value("@dimensions").and_then(|count| count.parse().ok());
    for (line, text) in lines {
        match example(text, task, has_times, &mut channels) {
            Ok((observation, label)) => file.records.push(LabelledRecord { line, observation, label }),
            Err(problem) => refuse!("{name}:{line}: {problem}"),
        }
    }
    let Some(channels) = channels.filter(|_| !file.records.is_empty()) else {
        refuse!("{name} has no series after @data")
    };
    Ok(LabelledFile { channels, ..file })
}

/// One line of data, which has a label if there is a `task`. The first line sets `channels`, unless the header has.
fn example(
    text: &str,
    task: Option<Task>,
    has_times: bool,
    channels: &mut Option<usize>,
) -> Result<(Observation, Option<Label>), String> {
    let number = |text: &str| {
        parse_reading(text, Some(DecimalMark::Point))
            .map_err(|problem| format!("{:?} {problem}", excerpt(text)))
    };
    let (series, label) = match (task, text.rsplit_once(':')) {
        (None, _) => (text, None),
        (Some(_), None) => return Err("the series has no colon before its label".into()),
        (Some(Task::Classify), Some((series, class))) => (series, Some(Label::Class(class_named(class)))),
        (Some(Task::Regress), Some((series, target))) => (series, number(target)?.map(Label::Number)),
    };
    // A time stamp may have colons of its own.
    let values: Vec<Vec<_>> = if has_times {
        let stamped = |pair: &str| number(pair.rsplit(',').next().unwrap_or_default().trim_end_matches(')'));
        series
            .split("):")
            .map(|channel| channel.split("),").map(stamped).collect())
            .collect::<Result<_, _>>()?
    } else {
        series.split(':').map(|channel| channel.split(',').map(number).collect()).collect::<Result<_, _>>()?
    };
    let expected = *channels.get_or_insert(values.len());
    if values.len() != expected {
        return Err(format!("the series has {} channels, where {expected} are expected", values.len()));
    }
    let readings = without_padding(interleaved(&values), expected).map_err(|index| {
        format!(
            "channel {} lacks its reading at position {}. Fill it in, or remove the line",
            index % expected + 1,
            index / expected + 1
        )
    })?;
    Ok((Observation::Readings(readings), label))
}

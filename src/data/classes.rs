//! A classifier's classes: their names and their order.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Label, observation::LabelledFile};
use crate::{config::Data, error::refuse, text::excerpt};

/// The class that a label names. pandas and spreadsheets may write the class 3 as `3.0` or `3,00`.
pub(super) fn class_named(label: &str) -> String {
    let label = label.trim();
    let whole = label
        .split_once(['.', ','])
        .filter(|(whole, zeros)| whole.parse::<i64>().is_ok() && zeros.bytes().all(|digit| digit == b'0'));
    whole.map_or(label, |(whole, _)| whole).into()
}

/// The classes of a model that has the `trained` ones so far, and is to learn `file`.
///
/// They are sorted by value if all are numbers, and else as text. Without new classes, the trained order stays.
pub(super) fn choose_classes(file: &LabelledFile, data: &Data, trained: &[String]) -> Result<Vec<String>> {
    let mut classes = match &data.classes {
        Some(stated) => stated.iter().map(|class| class_named(class)).collect(),
        None if !file.declared_classes.is_empty() => file.declared_classes.iter().cloned().collect(),
        None => classes_in(file)?,
    };
    classes.extend(trained.iter().cloned());
    if classes.len() < 2 && file.is_in_memory {
        refuse!(
            "a classifier needs two classes or more, but the labels have one class, {:?}. List all the classes that \
             are to come, or give examples of them",
            excerpt(&String::from_iter(classes))
        );
    }
    if classes.len() < 2 {
        refuse!(
            "a classifier needs two classes or more, but has only {:?}. List those to come in data.classes, or give \
             the column of {}'s labels in data.label_column",
            excerpt(&String::from_iter(classes)),
            file.name
        );
    }
    if classes.len() == trained.len() {
        return Ok(trained.into());
    }
    let mut classes = Vec::from_iter(classes);
    if classes.iter().all(|class| value_of(class).is_some()) {
        classes.sort_by(|one, other| {
            value_of(one).partial_cmp(&value_of(other)).expect("each class is a finite number")
        });
    }
    Ok(classes)
}

/// A notice if two of the classes differ only in case, which is likelier a slip than a distinction.
pub(super) fn twin_notice(classes: &[String]) -> Option<String> {
    let mut seen = BTreeSet::new();
    let twin = classes.iter().find(|class| !seen.insert(class.to_lowercase()))?;
    Some(format!(
        "the class {:?} differs from another only in case, and is learnt as a class of its own",
        excerpt(twin)
    ))
}

/// The labels of `file`. A column that holds measurements or names of rows is refused.
fn classes_in(file: &LabelledFile) -> Result<BTreeSet<String>> {
    /// With more classes than this, a class that has fewer than two examples on average is no class.
    const FEW_CLASSES: usize = 20;
    let class = |label: &Option<Label>| {
        if let Some(Label::Class(class)) = label { Some(class.clone()) } else { None }
    };
    let classes = BTreeSet::from_iter(file.records.iter().filter_map(|record| class(&record.label)));
    let are_fractions = classes.iter().all(|class| value_of(class).is_some())
        && classes.iter().any(|class| class.contains(['.', ',']));
    if classes.len() > FEW_CLASSES && (are_fractions || 2 * classes.len() > file.records.len()) {
        refuse!(
            "{} has {} different labels in {} examples{}. If they are numbers to predict, set model.task = \
             \"regress\"; if the labels are in another column, name it in data.label_column; if they are classes, list \
             them in data.classes",
            file.name,
            classes.len(),
            file.records.len(),
            file.label_column
                .as_ref()
                .map_or(String::new(), |name| format!(", in its column {:?}", excerpt(name)))
        );
    }
    Ok(classes)
}

fn value_of(class: &str) -> Option<f64> {
    class.replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite())
}

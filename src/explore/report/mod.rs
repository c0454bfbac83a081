//! `report`: one self-contained page for a training run, a sweep over configs or a chip's layout.

mod axis;
mod confusion;
mod layout;
mod losses;
mod page;
mod plot;
mod profile;
mod ranges;
mod run;
mod sweep;
mod trade_offs;

use std::path::PathBuf;

use anyhow::Result;

pub use self::{page::REPORT_NAME, sweep::sweep_table};
use super::Sweep;
use crate::{asic::Hardened, error::refuse, train::Record};

/// Builds the report for all results in one folder, or for the runs in several. Returns the name and the text of
/// each file, the page first and then its plots.
pub fn report(folders: &[PathBuf]) -> Result<Vec<(String, String)>> {
    if let Some(folder) = folders.iter().find(|folder| !folder.is_dir()) {
        refuse!("{} is no folder: give the one that `train`, `sweep` or `harden` wrote", folder.display());
    }
    let mut page = page::Page::default();
    let [folder] = folders else {
        losses::compare(&mut page, folders)?;
        return page.files();
    };
    let names = [Record::FILE_NAME, Sweep::FILE_NAME, Hardened::FILE_NAME];
    for (name, describe) in names.into_iter().zip([run::describe, sweep::describe, layout::describe]) {
        if folder.join(name).exists() {
            describe(&mut page, folder)?;
        }
    }
    let files = page.files()?;
    if files.is_empty() {
        refuse!(
            "{} has none of {}. Give the folder of a `train`, `sweep` or `harden` that ran to its end",
            folder.display(),
            names.join(", ")
        );
    }
    Ok(files)
}

/// Replaces the numbers of the layer and the head in a tensor's or an op's name by `*`. Names that then agree form
/// a *family*, which plots show as one row.
fn family(name: &str) -> String {
    let parts = name.split('.').zip([""].into_iter().chain(name.split('.')));
    let parts = parts.map(|(part, before)| if ["layers", "heads"].contains(&before) { "*" } else { part });
    Vec::from_iter(parts).join(".")
}

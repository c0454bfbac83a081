//! Notices, which are messages for the user that stop nothing, that several of the library's calls give. They go to the
//! `log` crate, at its level `Warn`.

use crate::{
    config::{Config, Optimizer, key_of},
    data::Dataset,
    explore::REPORT_NAME,
    files::OutputDir,
    text::{excerpt, shell_word},
};

/// The log target of a warning that a run is going wrong, which is graver than a notice.
pub const WARNING_TARGET: &str = "tapegrad::warning";

pub fn note_data(dataset: &Dataset) {
    dataset.notices.iter().for_each(|notice| log::warn!("{notice}"));
}

/// Gives a notice for each of `settings` that the config's optimizer does not read.
pub fn note_unused_rates(config: &Config, settings: &[String]) {
    for setting in settings {
        let (reader, name) = match key_of(setting).as_str() {
            "train.momentum" => (Optimizer::Momentum, "momentum"),
            "train.beta1" | "train.beta2" => (Optimizer::Adam, "adam"),
            _ => continue,
        };
        if config.train.optimizer != reader {
            log::warn!("`{}` has no effect without train.optimizer={name}", excerpt(setting));
        }
    }
}

/// Gives a notice if `out` has a page from `tapegrad report`, since the results that were just written there make the
/// report stale.
pub fn note_if_stale(out: &OutputDir) {
    if out.path().join(REPORT_NAME).exists() {
        let folder = shell_word(&out.path().to_string_lossy());
        log::warn!("{REPORT_NAME} is from before this run. To renew it: tapegrad report {folder}");
    }
}

//! Formats numbers for tables and messages.

use indicatif::HumanCount;

/// Three significant digits, or a whole number with its thousands marked.
pub fn rounded(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        99.95.. => HumanCount(value.round() as u64).to_string(),
        _ => format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as usize),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_keep_three_digits() {
        let figures = [0.0, 0.012345, -1.5, 99.97, 44_612.3].map(super::rounded);
        assert_eq!(figures, ["0", "0.0123", "-1.50", "100", "44,612"]);
    }
}

//! Verilog's spelling of types, numbers and comments, and the layout of lines.

use crate::hdl::types::Type;

const LINE_WIDTH: usize = 110;
pub const INDENT: &str = "    ";

/// What stands between `wire` and the name, with a trailing blank unless it is empty.
pub fn shape(ty: Type) -> String {
    let sign = if ty.is_signed() { "signed " } else { "" };
    if ty.bits() == 1 { sign.into() } else { format!("{sign}[{}:0] ", ty.bits() - 1) }
}

pub fn literal(ty: Type, value: i128) -> String {
    let (bits, sign, magnitude) = (ty.bits(), if ty.is_signed() { "s" } else { "" }, value.unsigned_abs());
    if bits == 1 {
        format!("1'{sign}b{magnitude}")
    } else if ty.range().is_some_and(|(least, _)| least == value && value < 0) {
        // The least value has no positive twin to negate.
        format!("{bits}'sh{magnitude:x}")
    } else {
        let minus = if value < 0 { "-" } else { "" };
        match magnitude {
            0..=9999 => format!("{minus}{bits}'{sign}d{magnitude}"),
            _ => format!("{minus}{bits}'{sign}h{magnitude:x}"),
        }
    }
}

pub fn bit_range(name: &str, low: u32, bits: u32) -> String {
    if bits == 1 { format!("{name}[{low}]") } else { format!("{name}[{}:{low}]", low + bits - 1) }
}

/// Line comments that stay comments, whatever `text` holds.
pub fn comment(depth: usize, text: &str) -> String {
    let prefix = format!("{}// ", INDENT.repeat(depth));
    let line = |line: &str| {
        let line = line.replace(char::is_control, " ");
        // Tools obey a comment that starts with one of these words.
        let start = line.trim_start().to_lowercase();
        let is_directive =
            ["verilator", "synopsys", "synthesis", "pragma"].iter().any(|word| start.starts_with(word));
        wrap(&prefix, &prefix, &format!("{}{line}", if is_directive { "- " } else { "" }))
    };
    text.lines().map(line).collect()
}

/// One statement, on as many lines as it needs.
pub fn statement(depth: usize, text: &str) -> String {
    wrap(&INDENT.repeat(depth), &INDENT.repeat(depth + 1), text)
}

fn wrap(first_prefix: &str, later_prefix: &str, text: &str) -> String {
    let mut lines = String::new();
    let mut line = first_prefix.to_owned();
    for (index, word) in text.split(' ').enumerate() {
        if index > 0 && line.len() + word.len() > LINE_WIDTH {
            lines += line.trim_end();
            lines.push('\n');
            line = later_prefix.to_owned();
        }
        line += word;
        line.push(' ');
    }
    lines + line.trim_end() + "\n"
}

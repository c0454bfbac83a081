//! Verilog's spelling of types, numbers and comments, and the layout of lines.

use crate::hdl::types::Type;

const LINE_WIDTH: usize = 110;
/// A larger number is more likely a pattern of bits than a count, and is printed in hexadecimal.
const LARGEST_DECIMAL: u128 = 9999;
/// The costs of a line break: for each bracket around it, and for one that is neither at an operator nor a
/// comma. A break before an operator costs less than one bracket.
const COST_OF_A_BRACKET: usize = 10;
const COST_OF_ANY_OTHER_BLANK: usize = 50;
pub const INDENT: &str = "    ";

/// What stands between `wire` and the name, with a trailing blank unless it is empty.
pub fn shape(ty: Type) -> String {
    let sign = if ty.is_signed() { "signed " } else { "" };
    if ty.bits() == 1 { sign.into() } else { format!("{sign}[{}:0] ", ty.bits() - 1) }
}

pub fn literal(ty: Type, value: i128) -> String {
    let bits = ty.bits();
    let sign = if ty.is_signed() { "s" } else { "" };
    let magnitude = value.unsigned_abs();
    if bits == 1 {
        format!("1'{sign}b{magnitude}")
    } else if ty.range().is_some_and(|(least, _)| least == value && value < 0) {
        // The least value cannot be written with a minus sign, since its magnitude does not fit the type.
        format!("{bits}'sh{magnitude:x}")
    } else {
        let minus = if value < 0 { "-" } else { "" };
        match magnitude {
            0..=LARGEST_DECIMAL => format!("{minus}{bits}'{sign}d{magnitude}"),
            _ => format!("{minus}{bits}'{sign}h{magnitude:x}"),
        }
    }
}

pub fn bit_range(name: &str, low: u32, bits: u32) -> String {
    if bits == 1 { format!("{name}[{low}]") } else { format!("{name}[{}:{low}]", low + bits - 1) }
}

/// `text` as line comments. Whatever it holds, it cannot end the comment or become a directive for a tool.
pub fn comment(depth: usize, text: &str) -> String {
    let prefix = format!("{}// ", INDENT.repeat(depth));
    let mut printed = String::new();
    for paragraph in text.lines() {
        let paragraph = paragraph.replace(char::is_control, " ");
        // A line breaks before a word such as `verilator` only if it has no other place. A dash before the
        // word then keeps tools from taking it as a directive.
        let cost = |place: usize| usize::from(starts_like_a_directive(&paragraph[place..]));
        for line in wrap(&prefix, &prefix, &paragraph, cost).lines() {
            match line.strip_prefix(&prefix).filter(|words| starts_like_a_directive(words)) {
                Some(words) => printed += &format!("{prefix}- {words}\n"),
                None => printed += &format!("{line}\n"),
            }
        }
    }
    printed
}

/// Whether a tool would take a comment that starts with `text` as a directive.
fn starts_like_a_directive(text: &str) -> bool {
    let text = text.trim_start().to_lowercase();
    ["verilator", "synopsys", "synthesis", "pragma"].iter().any(|word| text.starts_with(word))
}

/// One statement, on as many lines as it needs.
pub fn statement(depth: usize, text: &str) -> String {
    // A line breaks before an operator or after a comma, inside as few brackets as it can.
    let cost = |place: usize| {
        let count = |brackets: [char; 3]| text[..place].matches(brackets).count();
        let nesting = count(['(', '{', '[']) - count([')', '}', ']']);
        let rest = &text[place + 1..];
        // From the best place for a break to the worst.
        let operators = [": ", "? ", "| ", "^ ", "& ", "+ ", "- "];
        let rank = operators.iter().position(|operator| rest.starts_with(operator));
        COST_OF_A_BRACKET * nesting
            + if text[..place].ends_with(',') { 0 } else { rank.unwrap_or(COST_OF_ANY_OTHER_BLANK) }
    };
    wrap(&INDENT.repeat(depth), &INDENT.repeat(depth + 1), text, cost)
}

/// Breaks `text` into lines at blanks. Among the blanks that leave a line at least a third full, it takes the
/// one with the least `cost`, and of equal ones the last.
fn wrap(first_prefix: &str, later_prefix: &str, text: &str, cost: impl Fn(usize) -> usize) -> String {
    let mut lines = String::new();
    let mut prefix = first_prefix;
    let mut start = 0;
    loop {
        let room = LINE_WIDTH.saturating_sub(prefix.len());
        let blanks = || text[start..].match_indices(' ').map(|(offset, _)| start + offset);
        let fitting =
            blanks().take_while(|&place| place - start <= room).filter(|&place| place - start > room / 3);
        let place = fitting.min_by_key(|&place| (cost(place), std::cmp::Reverse(place)));
        let place = place.or_else(|| blanks().find(|&place| place - start > room));
        let end = place.filter(|_| text.len() - start > room).unwrap_or(text.len());
        lines += format!("{prefix}{}", &text[start..end]).trim_end();
        lines.push('\n');
        if end == text.len() {
            return lines;
        }
        prefix = later_prefix;
        start = end + 1;
    }
}

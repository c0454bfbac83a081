//! Presents the table of registers in [`crate::isa::host`] to the templates of the C header, the Python driver
//! and `ports.md`.

use minijinja::{Value, context};

use crate::isa::host::{
    BAUD, ByteRegister, PROTOCOL, TableRow, WRITE, WordRegister,
    aids::{self, View},
    control, mode, status,
};

/// The bits of one register.
pub struct BitGroup {
    /// What the bits' names start with in C.
    pub prefix: &'static str,
    pub title: &'static str,
    pub rows: Vec<TableRow>,
}

/// The registers and the bits of one of the host's two protocols: bytes over SPI or a UART, or words over Wishbone.
pub struct RegisterMap {
    /// The heading of the registers' numbers.
    numbering: &'static str,
    registers: Vec<TableRow>,
    bit_groups: Vec<BitGroup>,
    views: Vec<TableRow>,
}

impl RegisterMap {
    /// The byte protocol, which SPI or a UART carries.
    pub fn of_bytes() -> Self {
        let mut bit_groups = control_and_status();
        // The byte protocol has no interrupt.
        bit_groups[0].rows.retain(|bit| bit.number != control::ACKNOWLEDGE);
        bit_groups.push(BitGroup { prefix: "aids", title: "The bits of the aids", rows: aids::rows() });
        Self {
            numbering: "Register",
            registers: ByteRegister::ALL.iter().map(|register| register.row()).collect(),
            bit_groups,
            views: View::ALL.iter().map(|view| view.row()).collect(),
        }
    }

    /// A Wishbone port with these registers. Their numbers are byte offsets, as a processor sees them.
    pub fn of_words(registers: &[WordRegister]) -> Self {
        let at_byte_offset = |register: &WordRegister| TableRow {
            number: *register as u32 * size_of::<u32>() as u32,
            ..register.row()
        };
        let mut bit_groups = control_and_status();
        bit_groups.push(BitGroup { prefix: "mode", title: "The mode bits", rows: mode::rows() });
        Self {
            numbering: "Byte offset",
            registers: registers.iter().map(at_byte_offset).collect(),
            bit_groups,
            views: Vec::new(),
        }
    }

    pub fn template_values(&self) -> Value {
        let mut prefixed_bits = Vec::new();
        let mut bit_groups = Vec::new();
        for BitGroup { prefix, title, rows } in &self.bit_groups {
            let prefixed =
                |bit: &TableRow| TableRow { name: format!("{prefix}_{}", bit.name), ..bit.clone() };
            prefixed_bits.extend(rows.iter().map(prefixed));
            bit_groups
                .push(context! { title => *title, rows => constants(rows), table => markdown("Bit", rows) });
        }
        context! {
            protocol => format!("0x{PROTOCOL:X}"),
            write_bit => format!("0x{WRITE:X}"),
            baud => BAUD,
            registers => constants(&self.registers),
            register_table => markdown(self.numbering, &self.registers),
            bits => constants(&prefixed_bits),
            bit_groups,
            views => constants(&self.views),
            view_table => markdown("View", &self.views),
            view_shift => aids::VIEW,
        }
    }
}

fn control_and_status() -> Vec<BitGroup> {
    vec![
        BitGroup { prefix: "control", title: "The control bits", rows: control::rows() },
        BitGroup { prefix: "status", title: "The status bits", rows: status::rows() },
    ]
}

/// Each row's number, and its name in capitals.
fn constants(rows: &[TableRow]) -> Vec<Value> {
    rows.iter().map(|row| context! { name => row.name.to_uppercase(), number => row.number }).collect()
}

/// A table in Markdown, without a final line break.
fn markdown(numbering: &str, rows: &[TableRow]) -> String {
    let mut lines = vec![format!("| {numbering} | Name | Meaning |"), "|---|---|---|".to_owned()];
    lines.extend(rows.iter().map(|row| format!("| {} | `{}` | {} |", row.number, row.name, row.meaning)));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_table_of_registers_and_bits_as_it_is_here() {
        let manual = include_str!("../../docs/protocol.md");
        let words = RegisterMap::of_words(WordRegister::ALL);
        let bytes = RegisterMap::of_bytes();
        let mut tables = vec![
            markdown(words.numbering, &words.registers),
            markdown(bytes.numbering, &bytes.registers),
            markdown("Bit", &aids::rows()),
            markdown("View", &bytes.views),
        ];
        tables.extend(words.bit_groups.iter().map(|group| markdown("Bit", &group.rows)));
        tables.retain(|table| !manual.contains(&format!("\n\n{table}\n\n")));
        assert!(tables.is_empty(), "docs/protocol.md should have:\n\n{}", tables.join("\n\n"));
    }
}

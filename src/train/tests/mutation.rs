//! Plants many mutants in one copy of a chip's Verilog, so that they share one build of a simulator.
//!
//! A *mutant* changes one operator. The smallest expression around that operator becomes a choice between its changed
//! and its original text, and the simulator's argument `+mutant=N` makes the choice. No mutant has the number 0.

use std::{cmp::Reverse, ops::Range};

/// Each operator that is mutated, and the operator that replaces it.
const SWAPS: [(&str, &str); 13] = [
    (" + ", " - "),
    (" - ", " + "),
    (" * ", " + "),
    (" & ", " | "),
    (" | ", " & "),
    (" ^ ", " | "),
    (" == ", " != "),
    (" != ", " == "),
    (" < ", " >= "),
    (" >= ", " < "),
    (" > ", " < "),
    (" << ", " >> "),
    (" >>> ", " << "),
];

/// What follows the ports of a module that has mutants.
const SWITCH: &str =
    "    integer mutant;\n    initial if (!$value$plusargs(\"mutant=%d\", mutant)) mutant = 0;\n";
const END_OF_PORTS: &str = "\n);\n";

/// The name and the text of each Verilog file.
pub type Files = [(String, String)];

#[derive(Clone, Debug, PartialEq)]
pub struct Mutant {
    /// The file's name.
    pub unit: String,
    /// The operator's bytes in that file.
    operator: Range<usize>,
    replacement: &'static str,
}

impl Mutant {
    /// All mutants of one file, line by line.
    pub fn all_of((unit, text): &(String, String)) -> Vec<Self> {
        let mut mutants = Vec::new();
        let mut line_start = 0;
        // Code under `ifdef SCL_` instantiates the PDK's own cells, and only a layout compiles it.
        let mut is_simulated = true;
        for line in text.split_inclusive('\n') {
            if line.starts_with('`') {
                is_simulated = !line.starts_with("`ifdef SCL_");
            }
            let code = line.split("//").next().unwrap_or_default();
            // A loop's bounds and an assignment's target say what the circuit is made of, which no argument can change.
            let target_end = if code.trim_start().starts_with("assign ") { code.find(" = ") } else { None };
            for (original, replacement) in
                SWAPS.into_iter().filter(|_| is_simulated && !code.contains("for ("))
            {
                let columns = code.match_indices(original).map(|(column, _)| column);
                for column in columns.filter(|&column| column >= target_end.unwrap_or(0)) {
                    let start = line_start + column;
                    mutants.push(Self {
                        unit: unit.clone(),
                        operator: start..start + original.len(),
                        replacement,
                    });
                }
            }
            line_start += line.len();
        }
        mutants
    }

    /// The same mutant in the Verilog of a similar chip, if its unit there has the same operators.
    pub fn moved(&self, from: &Files, to: &Files) -> Option<Self> {
        let mutants_in = |files: &Files| files.iter().find(|(name, _)| *name == self.unit).map(Self::all_of);
        let here = mutants_in(from)?;
        let there = mutants_in(to)?;
        let is_alike = here.iter().map(|each| each.replacement).eq(there.iter().map(|each| each.replacement));
        let number = here.iter().position(|each| each == self)?;
        is_alike.then(|| there[number].clone())
    }

    /// The line that the mutant changes, with the change in it.
    pub fn line(&self, files: &Files) -> String {
        let (_, text) =
            files.iter().find(|(name, _)| *name == self.unit).expect("the mutant is of these files");
        let start = text[..self.operator.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = self.operator.end + text[self.operator.end..].find('\n').expect("the file ends its lines");
        self.changed(text, start..end).trim().into()
    }

    /// A copy of `files` that always has this change.
    pub fn applied(&self, files: &Files) -> Vec<(String, String)> {
        let apply = |(unit, text): &(String, String)| {
            let text = if *unit == self.unit { self.changed(text, 0..text.len()) } else { text.clone() };
            (unit.clone(), text)
        };
        files.iter().map(apply).collect()
    }

    fn changed(&self, text: &str, span: Range<usize>) -> String {
        [&text[span.start..self.operator.start], self.replacement, &text[self.operator.end..span.end]]
            .concat()
    }

    /// The smallest expression around the operator that brackets or punctuation set apart.
    fn expression(&self, text: &str) -> Range<usize> {
        let bytes = text.as_bytes();
        let nesting = |place: usize| match bytes[place] {
            b'(' | b'[' | b'{' => 1,
            b')' | b']' | b'}' => -1,
            _ => 0,
        };
        let is_punctuation =
            |place: usize| b",;?:".contains(&bytes[place]) || text[place..].starts_with("+:");
        let is_assignment = |place: usize| text[..=place].ends_with(" =") || text[..=place].ends_with(" <=");
        let mut depth = 0;
        let before = (0..self.operator.start).rev().find(|&place| {
            depth -= nesting(place);
            let assigns = is_assignment(place) && bytes[place + 1].is_ascii_whitespace();
            depth < 0 || (depth == 0 && (is_punctuation(place) || assigns))
        });
        let mut depth = 0;
        let after = (self.operator.end..text.len()).find(|&place| {
            depth += nesting(place);
            depth < 0 || (depth == 0 && is_punctuation(place))
        });
        before.expect("an expression has a start") + 1..after.expect("an expression has an end")
    }
}

/// A copy of `files` that has each of `mutants` under its number.
pub fn planted(files: &Files, mutants: impl IntoIterator<Item = (usize, Mutant)>) -> Vec<(String, String)> {
    let mutants = Vec::from_iter(mutants);
    let plant = |(unit, text): &(String, String)| {
        let mut insertions = Vec::new();
        for (number, mutant) in mutants.iter().filter(|(_, mutant)| mutant.unit == *unit) {
            let span = mutant.expression(text);
            let choice = format!(" (mutant == {number} ? ({}) :", mutant.changed(text, span.clone()));
            insertions.extend([(span.start, span.len(), choice), (span.end, 0, ")".into())]);
        }
        if !insertions.is_empty() {
            let body = text.find(END_OF_PORTS).expect("a module has ports") + END_OF_PORTS.len();
            insertions.push((body, 0, SWITCH.into()));
        }
        // Inserting from the end keeps the places valid. Where two expressions start together, the outer one's choice
        // is inserted last, and so stands first.
        insertions.sort_by_key(|&(place, length, _)| (Reverse(place), length));
        let mut text = text.clone();
        insertions.iter().for_each(|(place, _, insertion)| text.insert_str(*place, insertion));
        (unit.clone(), text)
    };
    files.iter().map(plant).collect()
}

#[test]
fn each_mutant_changes_only_its_own_operator() {
    let body = "    assign y[n * 2 +: 2] = c ? a[n * 2 +: 2] : (a == b) & ~c; // a + b\nendmodule\n";
    let files = [("unit.v".to_owned(), format!("module unit (\n);\n{body}"))];
    let mutants = Mutant::all_of(&files[0]);
    assert_eq!(mutants[1].line(&files), "assign y[n * 2 +: 2] = c ? a[n * 2 +: 2] : (a == b) | ~c; // a + b");
    let (_, text) = planted(&files, (1..).zip(mutants)).remove(0);
    let (_, statement) = text.split_once(SWITCH).unwrap();
    assert_eq!(
        statement.replace(' ', ""),
        "assigny[n*2+:2]=c?a[(mutant==1?(n+2):n*2)+:2]:(mutant==2?((a==b)|~c):((mutant==3?(a!=b):a==b))&~c);\
         //a+b\nendmodule\n"
    );
}

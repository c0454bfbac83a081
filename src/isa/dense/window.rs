//! How a matrix lies in the scratchpad.
//!
//! The matrix is cut into *panels* that are as wide as a line. Each row of a panel takes one line, and is rotated by
//! one element more than the row above it. So a line's worth of neighbouring elements lies in different banks along a
//! row and along a column alike, from any start, and a transposed read costs nothing.

/// The part of a matrix that starts at one of its elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The line of the first element.
    pub line: usize,
    /// The lines from one panel to the next.
    pub pitch: usize,
    /// The halfwords before the first element in its panel's row. It is less than the number of banks, and even
    /// if the elements are wide.
    pub column: usize,
    /// How many banks the first row is rotated by. It is less than the number of banks.
    pub rotation: usize,
    /// Whether an element is 32 bits, in two neighbouring halfwords with the low one first. Otherwise it is BF16.
    pub is_wide: bool,
}

impl Window {
    /// The halfwords of an element.
    pub fn halfwords(self) -> usize {
        1 + usize::from(self.is_wide)
    }

    /// The line and the bank of the halfword that is `halfword` places along a row of the window.
    pub fn locate(self, row: usize, halfword: usize, banks: usize) -> (usize, usize) {
        let column = self.column + halfword;
        let line = self.line + column / banks * self.pitch + row;
        let bank = (column + self.rotation + row * self.halfwords()) % banks;
        (line, bank)
    }

    /// The window that starts so many rows and elements further on.
    pub fn moved(self, rows: usize, columns: usize, banks: usize) -> Self {
        let halfwords = columns * self.halfwords();
        Self {
            line: self.locate(rows, halfwords, banks).0,
            column: (self.column + halfwords) % banks,
            rotation: (self.rotation + rows * self.halfwords()) % banks,
            ..self
        }
    }
}

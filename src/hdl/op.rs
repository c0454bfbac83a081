//! What a node of a netlist computes.
//!
//! A *node* is a port, wire, register or expression of a module. A *bus* is a vector with one equal part for
//! each iteration of a `generate` loop.

use super::netlist::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Not,
    Negate,
    Any,
    All,
    Parity,
    CountOnes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Multiply,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Binary {
    /// The comparison that holds exactly when this one does not.
    pub fn opposite(self) -> Option<Self> {
        let pairs = [
            (Self::Equal, Self::NotEqual),
            (Self::Less, Self::GreaterOrEqual),
            (Self::Greater, Self::LessOrEqual),
        ];
        pairs
            .into_iter()
            .flat_map(|(one, other)| [(one, other), (other, one)])
            .find(|pair| pair.0 == self)
            .map(|pair| pair.1)
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Multiply => "*",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shift {
    Left,
    Right,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Input,
    Wire {
        driver: Option<Id>,
    },
    Register {
        reset: Option<i128>,
    },
    InstanceOutput {
        instance: usize,
        port: usize,
    },
    Constant(i128),
    /// A constant with a name, printed as a `localparam`.
    Parameter(String, i128),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    ShiftByConstant(Shift, Id, u32),
    ShiftBySignal(Shift, Id, Id),
    Mux {
        condition: Id,
        if_true: Id,
        if_false: Id,
    },
    Slice {
        of: Id,
        low: u32,
    },
    /// A slice whose position is printed as a `localparam`.
    Field {
        of: Id,
        name: String,
        low: u32,
    },
    /// The same bits with the other signedness.
    Cast(Id),
    Concat(Vec<Id>),
    /// So many copies of a node, side by side.
    Repeat(Id, u32),
    /// The choices of a `select`. They are a node of their own, so that several selections can share one
    /// array.
    Array(Vec<Id>),
    /// One element of an `Array` or a `LoopArray`.
    Element {
        array: Id,
        index: Id,
    },
    /// An entry of a constant table.
    Lookup {
        index: Id,
        entries: Vec<i32>,
    },
    /// A `case` statement. Each arm is a constant label, and the value for a `subject` that equals the label.
    Case {
        subject: Id,
        arms: Vec<(Id, Id)>,
        otherwise: Id,
    },
    /// The number of the current iteration of a `generate` loop.
    LoopIndex(usize),
    /// The part of a bus that belongs to the current iteration.
    Part {
        of: Id,
        loop_id: usize,
    },
    /// A bus with the value of each iteration, the first lowest.
    Gather {
        value: Id,
        loop_id: usize,
    },
    /// An `Array` of `first`, and then the value of each iteration.
    LoopArray {
        first: Id,
        value: Id,
        loop_id: usize,
    },
}

impl Op {
    /// The nodes that this one is computed from combinationally. A register and an instance's output have
    /// none.
    pub fn operands(&self) -> Vec<Id> {
        self.clone().operands_mut().into_iter().map(|id| *id).collect()
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Id> {
        match self {
            Self::Input
            | Self::Register { .. }
            | Self::InstanceOutput { .. }
            | Self::Constant(_)
            | Self::Parameter(..)
            | Self::LoopIndex(_) => vec![],
            Self::Wire { driver } => driver.iter_mut().collect(),
            Self::Unary(_, of)
            | Self::ShiftByConstant(_, of, _)
            | Self::Slice { of, .. }
            | Self::Field { of, .. }
            | Self::Part { of, .. }
            | Self::Gather { value: of, .. }
            | Self::Cast(of)
            | Self::Repeat(of, _)
            | Self::Lookup { index: of, .. } => vec![of],
            Self::Binary(_, left, right)
            | Self::ShiftBySignal(_, left, right)
            | Self::Element { array: left, index: right }
            | Self::LoopArray { first: left, value: right, .. } => vec![left, right],
            Self::Mux { condition, if_true, if_false } => vec![condition, if_true, if_false],
            Self::Concat(parts) | Self::Array(parts) => parts.iter_mut().collect(),
            Self::Case { subject, arms, otherwise } => {
                let arms = arms.iter_mut().flat_map(|(label, value)| [label, value]);
                [subject, otherwise].into_iter().chain(arms).collect()
            }
        }
    }
}

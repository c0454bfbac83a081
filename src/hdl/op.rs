//! What a node of a netlist computes.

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
    /// A slice whose lowest bit has a name.
    Field {
        of: Id,
        name: String,
        low: u32,
    },
    /// The same bits with the other signedness.
    Cast(Id),
    Concat(Vec<Id>),
    Repeat(Id, u32),
    /// The choices of a selection: a node of its own, so that selections can share it.
    Array(Vec<Id>),
    Element {
        array: Id,
        index: Id,
    },
    Lookup {
        index: Id,
        entries: Vec<i32>,
    },
    /// The value beside the label that `subject` equals. The labels are constants.
    Case {
        subject: Id,
        arms: Vec<(Id, Id)>,
        otherwise: Id,
    },
    /// The number of a loop's turn.
    Turn(usize),
    /// The part of a bus that belongs to a loop's turn.
    Part {
        of: Id,
        repeat: usize,
    },
    /// A bus with the value of each turn, the first lowest.
    Gather {
        value: Id,
        repeat: usize,
    },
    /// An `Array` of `first`, and then the value of each turn.
    Turns {
        first: Id,
        value: Id,
        repeat: usize,
    },
}

impl Op {
    /// The nodes of this module that the value follows within a cycle.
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
            | Self::Turn(_) => vec![],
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
            | Self::Turns { first: left, value: right, .. } => vec![left, right],
            Self::Mux { condition, if_true, if_false } => vec![condition, if_true, if_false],
            Self::Concat(parts) | Self::Array(parts) => parts.iter_mut().collect(),
            Self::Case { subject, arms, otherwise } => {
                let arms = arms.iter_mut().flat_map(|(label, value)| [label, value]);
                [subject, otherwise].into_iter().chain(arms).collect()
            }
        }
    }
}

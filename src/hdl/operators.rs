//! Arithmetic, logic, shifts and comparisons.

use std::ops;

use super::netlist::{Binary, Id, Op, Shift, Unary};
use super::signal::Signal;
use super::types::{BIT, bits_for, unsigned};

mod sealed {
    pub trait Sealed: Copy {
        /// `Ok` for a signal, and `Err` with the value for a number.
        fn as_signal(&self) -> Result<super::Signal<'_>, i128>;
    }
}

/// A [`Signal`], a Rust integer or a `bool`. A number takes the type that is expected where it is used, and
/// must fit that type.
pub trait Operand: sealed::Sealed {}

impl Operand for Signal<'_> {}

impl sealed::Sealed for Signal<'_> {
    fn as_signal(&self) -> Result<Signal<'_>, i128> {
        Ok(*self)
    }
}

macro_rules! number_operands {
    ($($number:ty)*) => {$(
        impl Operand for $number {}

        impl sealed::Sealed for $number {
            fn as_signal(&self) -> Result<Signal<'_>, i128> {
                Err(*self as i128)
            }
        }
    )*};
}
number_operands!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize i128);

macro_rules! wrapping_operators {
    ($($operator:ident $method:ident $kind:ident,)*) => {$(
        /// Both sides have one type, and so has the result, which wraps.
        impl<T: Operand> ops::$operator<T> for Signal<'_> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.wrapping(Binary::$kind, self.partner(Binary::$kind, other))
            }
        }
    )*};
}
wrapping_operators!(Add add Add, Sub sub Subtract, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,);

macro_rules! shift_operators {
    ($($operator:ident $method:ident $direction:ident,)*) => {$(
        /// Keeps the type. A signed value shifts right arithmetically.
        impl ops::$operator<u32> for Signal<'_> {
            type Output = Self;

            fn $method(self, amount: u32) -> Self {
                match amount.min(self.bits()) {
                    0 => self,
                    amount => self.shift(Shift::$direction, amount),
                }
            }
        }

        /// Keeps the type. A signed value shifts right arithmetically. The amount is unsigned.
        impl ops::$operator for Signal<'_> {
            type Output = Self;

            #[track_caller]
            fn $method(self, amount: Self) -> Self {
                amount.require_unsigned("a shift amount");
                self.derive(Op::ShiftBySignal(Shift::$direction, self.id, self.module.own(amount)), self.ty())
            }
        }
    )*};
}
shift_operators!(Shl shl Left, Shr shr Right,);

/// The whole product, as wide as both sides together. They have the same signedness.
impl<T: Operand> ops::Mul<T> for Signal<'_> {
    type Output = Self;

    #[track_caller]
    fn mul(self, other: T) -> Self {
        self.product(other)
    }
}

impl ops::Not for Signal<'_> {
    type Output = Self;

    fn not(self) -> Self {
        if let Some(value) = self.constant_value().and_then(|value| self.ty().wrap(!value)) {
            return self.derive(Op::Constant(value), self.ty());
        }
        match self.op() {
            Op::Unary(Unary::Not, of) => self.module.signal(of),
            Op::Binary(kind, left, right) if kind.opposite().is_some() => {
                self.derive(Op::Binary(kind.opposite().unwrap_or(kind), left, right), BIT)
            }
            _ => self.derive(Op::Unary(Unary::Not, self.id), self.ty()),
        }
    }
}

/// Keeps the type, and wraps.
impl ops::Neg for Signal<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.derive(Op::Unary(Unary::Negate, self.id), self.ty())
    }
}

macro_rules! comparisons {
    ($($method:ident $kind:ident $meaning:literal,)*) => {$(
        #[doc = concat!("Whether this is ", $meaning, " `other`, which has the same type.")]
        #[track_caller]
        pub fn $method(self, other: impl Operand) -> Self {
            self.compare(Binary::$kind, self.partner(Binary::$kind, other))
        }
    )*};
}

impl Signal<'_> {
    comparisons!(
        eq Equal "equal to",
        ne NotEqual "different from",
        lt Less "less than",
        le LessOrEqual "at most",
        gt Greater "greater than",
        ge GreaterOrEqual "at least",
    );

    /// Whether any bit is set.
    pub fn any(self) -> Self {
        self.reduce(Unary::Any)
    }

    /// Whether every bit is set.
    pub fn all(self) -> Self {
        self.reduce(Unary::All)
    }

    fn shift(self, direction: Shift, amount: u32) -> Self {
        let shifted = |value: i128| if direction == Shift::Left { value << amount } else { value >> amount };
        // Only a narrow constant is folded, so that shifting it left cannot overflow the `i128` that holds
        // it.
        let value = self
            .constant_value()
            .filter(|_| self.bits() < 64)
            .and_then(|value| self.ty().wrap(shifted(value)));
        self.derive(value.map_or(Op::ShiftByConstant(direction, self.id, amount), Op::Constant), self.ty())
    }

    /// Whether an odd number of bits is set.
    pub(crate) fn parity(self) -> Self {
        self.reduce(Unary::Parity)
    }

    /// How many bits are set.
    pub(crate) fn count_ones(self) -> Self {
        let ty = unsigned(bits_for(self.bits() as usize));
        if self.bits() == 1 {
            self.as_unsigned()
        } else {
            self.derive(Op::Unary(Unary::CountOnes, self.id), ty)
        }
    }

    fn reduce(self, kind: Unary) -> Self {
        if self.bits() == 1 { self.as_unsigned() } else { self.derive(Op::Unary(kind, self.id), BIT) }
    }

    /// The netlist node of the right-hand operand, which must have this signal's type.
    #[track_caller]
    fn partner(self, kind: Binary, other: impl Operand) -> Id {
        let role = || format!("the other side of {} {}", self.describe(), kind.symbol());
        self.module.operand(other, self.ty(), role)
    }

    #[track_caller]
    fn product(self, other: impl Operand) -> Self {
        let other_bits = other.as_signal().map_or(self.bits(), Signal::bits);
        let role = || format!("the other side of {} *", self.describe());
        let other = self.module.operand(other, self.ty().with_bits(other_bits), role);
        self.derive(
            Op::Binary(Binary::Multiply, self.id, other),
            self.ty().with_bits(self.bits() + other_bits),
        )
    }

    /// An addition, a subtraction or a bitwise operation. It folds `x + 0`, `x & 1'b1`, `x & 1'b0` and the
    /// like, since a unit with an option turned off has many of them.
    fn wrapping(self, kind: Binary, other: Id) -> Self {
        let other = self.module.signal(other);
        let neutral = if kind == Binary::And { self.ty().wrap(-1) } else { Some(0) };
        let is_neutral = |side: Self| neutral.is_some() && side.constant_value() == neutral;
        // The constant that decides the result whatever the other side is.
        let decisive = match kind {
            Binary::And => Some(0),
            Binary::Or => self.ty().wrap(-1),
            _ => None,
        };
        if let Some(value) =
            decisive.filter(|&value| [self, other].iter().any(|side| side.constant_value() == Some(value)))
        {
            self.derive(Op::Constant(value), self.ty())
        } else if is_neutral(other) {
            self
        } else if is_neutral(self) && kind != Binary::Subtract && other.ty() == self.ty() {
            other
        } else {
            self.derive(Op::Binary(kind, self.id, other.id), self.ty())
        }
    }

    /// A comparison. One that the types alone decide, such as an unsigned `x >= 0`, becomes a constant,
    /// because lint would object to it.
    fn compare(self, kind: Binary, other: Id) -> Self {
        if let (Binary::Equal | Binary::NotEqual, BIT, Some(value)) =
            (kind, self.ty(), self.module.signal(other).constant_value())
        {
            return if (value == 1) == (kind == Binary::Equal) { self } else { !self };
        }
        // The least and the greatest value that a side can have.
        let span = |side: Self| side.constant_value().map(|value| (value, value)).or(side.ty().range());
        let left = span(self);
        let right = span(self.module.signal(other));
        let is_less = |left: Option<(i128, i128)>, right: Option<(i128, i128)>| match (left, right) {
            (Some(left), Some(right)) if left.1 < right.0 => Some(true),
            (Some(left), Some(right)) if left.0 >= right.1 => Some(false),
            (None, Some((0, 0))) if !self.ty().is_signed() => Some(false),
            _ => None,
        };
        let known = match kind {
            Binary::Less => is_less(left, right),
            Binary::Greater => is_less(right, left),
            Binary::GreaterOrEqual => is_less(left, right).map(|less| !less),
            Binary::LessOrEqual => is_less(right, left).map(|less| !less),
            Binary::Equal | Binary::NotEqual => {
                let constants = self.constant_value().zip(self.module.signal(other).constant_value());
                constants.map(|(left, right)| (left == right) == (kind == Binary::Equal))
            }
            _ => None,
        };
        self.derive(known.map_or(Op::Binary(kind, self.id, other), |known| Op::Constant(known.into())), BIT)
    }
}

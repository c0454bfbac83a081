//! The vector operations of `lanes.rs`, in plain Rust. They run on every processor, and the tests hold the AVX2
//! operations to them. The Rust compiler vectorises all of them but `multiply_pairs`, for which the `wide` crate
//! has Neon and SSE2 code.

use std::array::from_fn;

use super::lanes::{Accumulator, LANES, Lanes, Vector};

#[derive(Clone, Copy)]
pub struct Portable([i32; LANES]);

#[derive(Clone, Copy)]
pub struct PortableI64([i64; LANES]);

fn halves(pair: i32) -> [i16; 2] {
    [pair as i16, (pair >> 16) as i16]
}

fn pair([first, second]: [i16; 2]) -> i32 {
    i32::from(first as u16) | i32::from(second) << 16
}

impl Portable {
    #[inline]
    fn zip(self, other: Self, operation: impl Fn(i32, i32) -> i32) -> Self {
        Self(from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

impl Lanes for Portable {
    type I64 = PortableI64;

    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    fn splat(value: i32) -> Self {
        Self([value; LANES])
    }

    fn from_array(values: [i32; LANES]) -> Self {
        Self(values)
    }

    fn to_array(self) -> [i32; LANES] {
        self.0
    }

    fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| a ^ b)
    }

    fn min(self, other: Self) -> Self {
        self.zip(other, Ord::min)
    }

    fn equal(self, other: Self) -> Self {
        self.zip(other, |a, b| -i32::from(a == b))
    }

    fn greater(self, other: Self) -> Self {
        self.zip(other, |a, b| -i32::from(a > b))
    }

    fn max_abs(self, other: Self) -> Self {
        self.zip(other, |a, b| (a as u32).max(b.unsigned_abs()) as i32)
    }

    fn max_lane(self) -> u32 {
        self.0.into_iter().fold(0, |largest, lane| largest.max(lane as u32))
    }

    fn look_up(self, table: &[i32]) -> Self {
        Self(self.0.map(|index| table[index as usize & (table.len() - 1)]))
    }

    fn transpose(vectors: [Self; LANES]) -> [Self; LANES] {
        from_fn(|vector| Self(from_fn(|lane| vectors[lane].0[vector])))
    }

    fn pair_with(self, second: Self) -> Self {
        self.zip(second, |a, b| pair([a as i16, b as i16]))
    }

    fn transpose_into_pairs(vectors: [Self; LANES]) -> [Self; LANES / 2] {
        let half = |vector: usize, lane: usize| {
            vectors[vector].0[lane].clamp(i16::MIN.into(), i16::MAX.into()) as i16
        };
        from_fn(|index| Self(from_fn(|vector| pair([half(vector, 2 * index), half(vector, 2 * index + 1)]))))
    }

    fn transpose_pairs(vectors: [Self; LANES / 2]) -> [Self; LANES / 2] {
        let half = |row: usize, column: usize| halves(vectors[column / 2].0[row])[column % 2];
        from_fn(|index| Self(from_fn(|column| pair([half(2 * index, column), half(2 * index + 1, column)]))))
    }

    fn multiply_pairs(self, other: Self) -> Self {
        let spread = |pairs: Self| wide::i16x16::new(from_fn(|index| halves(pairs.0[index / 2])[index % 2]));
        Self(spread(self).dot(spread(other)).to_array())
    }

    fn add_halves(self, other: Self) -> Self {
        self.zip(other, |a, b| pair(from_fn(|half| halves(a)[half].wrapping_add(halves(b)[half]))))
    }

    fn rotate_halves_left(self, count: u32) -> Self {
        Self(self.0.map(|value| pair(halves(value).map(|half| half.rotate_left(count)))))
    }
}

/// The operations whose code is the same for `i32` and `i64` lanes.
macro_rules! arithmetic {
    ($integer:ty) => {
        fn widen(values: Portable) -> Self {
            Self(values.0.map(<$integer>::from))
        }

        fn product(a: Portable, b: Portable) -> Self {
            Self(from_fn(|lane| Self::widen(a).0[lane].wrapping_mul(Self::widen(b).0[lane])))
        }

        fn add(self, other: Self) -> Self {
            Self(from_fn(|lane| self.0[lane].wrapping_add(other.0[lane])))
        }

        fn max(self, other: Self) -> Self {
            Self(from_fn(|lane| self.0[lane].max(other.0[lane])))
        }

        fn negated(self) -> Self {
            Self(self.0.map(<$integer>::wrapping_neg))
        }

        fn signed(self, sign: Portable) -> Self {
            if sign.0[0] < 0 { self.negated() } else { self }
        }

        fn shl_all(self, count: u32) -> Self {
            Self(self.0.map(|value| value.unbounded_shl(count)))
        }

        fn shr_all(self, count: u32) -> Self {
            Self(self.0.map(|value| value.unbounded_shr(count)))
        }

        fn fits(self, bits: u32) -> bool {
            self.shr_all(bits - 1).0.iter().all(|&sign| sign == 0 || sign == -1)
        }

        fn shl_each(self, count: Portable) -> Self {
            Self(from_fn(|lane| self.0[lane].unbounded_shl(count.0[lane] as u32)))
        }

        fn shr_each(self, count: Portable) -> Self {
            Self(from_fn(|lane| self.0[lane].unbounded_shr(count.0[lane] as u32)))
        }

        fn select(mask: Portable, chosen: Self, otherwise: Self) -> Self {
            Self(from_fn(|lane| if mask.0[lane] < 0 { chosen.0[lane] } else { otherwise.0[lane] }))
        }

        fn saturate(self, low: Portable, high: Portable) -> (Portable, Portable) {
            let low = Self::widen(low);
            let high = Self::widen(high);
            let held: [$integer; LANES] = from_fn(|lane| self.0[lane].max(low.0[lane]).min(high.0[lane]));
            let unchanged = from_fn(|lane| -i32::from(held[lane] == self.0[lane]));
            (Self(held).wrapped(), Portable(unchanged))
        }

        fn wrapped(self) -> Portable {
            Portable(self.0.map(|value| value as i32))
        }

        fn to_integers(self) -> [i64; LANES] {
            self.0.map(i64::from)
        }
    };
}

impl Accumulator<Portable> for Portable {
    const VECTORS: usize = 1;

    fn load(vectors: &[Vector]) -> Self {
        Self(from_fn(|lane| vectors[0].0[lane].get()))
    }

    fn store(self, vectors: &[Vector]) {
        vectors[0].0.iter().zip(self.0).for_each(|(cell, value)| cell.set(value));
    }

    arithmetic!(i32);
}

impl Accumulator<Portable> for PortableI64 {
    const VECTORS: usize = 2;

    fn load(vectors: &[Vector]) -> Self {
        let [low, high] = [0, 1].map(|half| Portable::read(&vectors[half]).0);
        Self(from_fn(|lane| i64::from(low[lane] as u32) | i64::from(high[lane]) << 32))
    }

    fn store(self, vectors: &[Vector]) {
        self.wrapped().write(&vectors[0]);
        Portable(self.0.map(|value| (value >> 32) as i32)).write(&vectors[1]);
    }

    arithmetic!(i64);
}

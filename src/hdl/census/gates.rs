//! One-bit gates. Constants are folded and equal gates shared, as any synthesis tool would.
//!
//! The census builds a design from these gates to count its parts, for an estimate of its area.

use std::collections::HashMap;

use super::LogicPart;

/// The output of a gate: twice the gate's number, plus one if the output is inverted. So `bit ^ 1` is its
/// inverse. Inverters are not counted, since a cell library has most cells in both polarities.
pub(super) type Bit = u32;

/// Gate 0 is the constant zero.
pub(super) const LOW: Bit = 0;
pub(super) const HIGH: Bit = 1;

pub(super) struct Gate {
    /// The kind of part that the gate counts as, and how many of them. A mere connection has `None`.
    pub cost: Option<(LogicPart, u32)>,
    pub inputs: Vec<Bit>,
    /// For a multiplier, the bits of its two factors.
    pub factor_bits: Option<[u32; 2]>,
}

pub(super) struct Gates {
    pub all: Vec<Gate>,
    /// The gate for each kind and inputs, so that an equal gate is not added again.
    known: HashMap<(LogicPart, [Bit; 3]), Bit>,
}

impl Gates {
    pub fn new() -> Self {
        Self { all: vec![Gate { cost: None, inputs: Vec::new(), factor_bits: None }], known: HashMap::new() }
    }

    pub fn add(&mut self, cost: Option<(LogicPart, u32)>, inputs: Vec<Bit>) -> Bit {
        self.all.push(Gate { cost, inputs, factor_bits: None });
        2 * (self.all.len() as Bit - 1)
    }

    /// A multiplier, as one gate that stands for every bit of its product.
    pub fn multiplier(&mut self, factor_bits: [u32; 2], inputs: Vec<Bit>) -> Bit {
        let product = self.add(Some((LogicPart::MultiplierBits, factor_bits.iter().product())), inputs);
        self.all[product as usize / 2].factor_bits = Some(factor_bits);
        product
    }

    /// Gives a register or a wire an input that was not known when it was added.
    pub fn connect(&mut self, bit: Bit, input: Bit) {
        self.all[bit as usize / 2].inputs.push(input);
    }

    fn shared(&mut self, part: LogicPart, inputs: [Bit; 3]) -> Bit {
        if let Some(&bit) = self.known.get(&(part, inputs)) {
            return bit;
        }
        let bit = self.add(Some((part, 1)), inputs.into());
        self.known.insert((part, inputs), bit);
        bit
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        match (a.min(b), a.max(b)) {
            (LOW, _) => LOW,
            (HIGH, other) => other,
            (a, b) if a == b => a,
            (a, b) if a == b ^ 1 => LOW,
            (a, b) => self.shared(LogicPart::Gates, [a, b, LOW]),
        }
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        self.and(a ^ 1, b ^ 1) ^ 1
    }

    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        // An inversion of either input moves to the output.
        let plain = match (a.min(b) & !1, a.max(b) & !1) {
            (LOW, other) => other,
            (a, b) if a == b => LOW,
            (a, b) => self.shared(LogicPart::Xors, [a, b, LOW]),
        };
        plain ^ ((a ^ b) & 1)
    }

    pub fn all_of(&mut self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        let mut bits = Vec::from_iter(bits);
        bits.dedup();
        bits.into_iter().fold(HIGH, |all, bit| self.and(all, bit))
    }

    pub fn mux(&mut self, part: LogicPart, condition: Bit, if_true: Bit, if_false: Bit) -> Bit {
        match (condition, if_true, if_false) {
            (HIGH, ..) => if_true,
            (LOW, ..) => if_false,
            _ if if_true == if_false => if_true,
            (_, LOW | HIGH, _) => self.and(condition ^ 1, if_false ^ if_true) ^ if_true,
            (_, _, LOW | HIGH) => self.and(condition, if_true ^ if_false) ^ if_false,
            _ => self.shared(part, [condition, if_true, if_false]),
        }
    }

    /// A tree of multiplexers. If the choices are constants, folding and sharing reduce it to a binary
    /// decision diagram.
    pub fn select(&mut self, part: LogicPart, index: &[Bit], mut choices: Vec<Bit>) -> Bit {
        for &condition in index {
            let choose = |pair: &[Bit]| self.mux(part, condition, pair[pair.len() - 1], pair[0]);
            choices = choices.chunks(2).map(choose).collect();
        }
        choices[0]
    }

    /// A ripple-carry adder. A bit with one constant input becomes a half adder.
    pub fn sum(&mut self, a: &[Bit], b: &[Bit], mut carry: Bit) -> Vec<Bit> {
        let add_bit = |(&a, &b): (&Bit, &Bit)| {
            let mut inputs = [a, b, carry];
            inputs.sort_unstable();
            if let [constant @ (LOW | HIGH), a, b] = inputs {
                carry = self.and(a ^ constant, b ^ constant) ^ constant;
                return self.xor(a, b) ^ constant;
            }
            let sum = self.shared(LogicPart::AdderBits, inputs);
            carry = self.add(None, vec![sum]);
            sum
        };
        a.iter().zip(b).map(add_bit).collect()
    }

    pub fn differs(&mut self, a: &[Bit], b: &[Bit]) -> Bit {
        let same: Vec<Bit> = a.iter().zip(b).map(|(&a, &b)| self.xor(a, b) ^ 1).collect();
        self.all_of(same) ^ 1
    }

    /// Whether `a < b`, as unsigned numbers. The highest bit in which they differ decides.
    pub fn less(&mut self, a: &[Bit], b: &[Bit]) -> Bit {
        a.iter().zip(b).fold(LOW, |less, (&a, &b)| {
            let differs = self.xor(a, b);
            self.mux(LogicPart::Gates, differs, b, less)
        })
    }
}

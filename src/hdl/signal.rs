//! A value in a module: driving it, and picking, joining and choosing bits.

use super::module::Module;
use super::netlist::{Id, Item, Op, Update};
use super::operators::Operand;
use super::types::{BIT, Type, bits_for, signed, unsigned};

/// A selection among more choices is printed as an array, which a simulator indexes without branching.
const MOST_CHOICES_AS_MUXES: usize = 4;

/// A port, wire, register, constant or expression of a [`Module`].
#[derive(Clone, Copy)]
pub struct Signal<'m> {
    pub(super) module: &'m Module,
    pub(super) id: Id,
}

/// Joins signals, the most significant first, into an unsigned one.
///
/// # Panics
/// If `parts` is empty.
#[track_caller]
pub fn concat<'m>(parts: &[Signal<'m>]) -> Signal<'m> {
    let first = *parts.first().expect("concat needs at least one signal");
    if parts.len() == 1 {
        return first.as_unsigned();
    }
    // Nested concatenations are flattened, and neighbouring slices or zeros are merged.
    let mut ids = Vec::new();
    for &part in parts {
        let part = first.module.signal(first.module.own(part)).as_unsigned();
        for id in if let Op::Concat(inner) = part.op() { inner } else { vec![part.id] } {
            let low = first.module.signal(id);
            let high = ids.last().map(|&id| first.module.signal(id));
            match high.and_then(|high| high.joined(low)) {
                Some(joined) => *ids.last_mut().expect("it was joined to the last") = joined.id,
                None => ids.push(id),
            }
        }
    }
    if let [only] = ids[..] {
        return first.module.signal(only);
    }
    first.derive(Op::Concat(ids), unsigned(parts.iter().map(|part| part.bits()).sum()))
}

impl<'m> Signal<'m> {
    /// The width and signedness.
    pub fn ty(self) -> Type {
        self.module.read().nodes[self.id].ty
    }

    /// The width.
    pub fn bits(self) -> u32 {
        self.ty().bits()
    }

    /// The module that this signal belongs to.
    pub fn module(self) -> &'m Module {
        self.module
    }

    /// Drives a wire from [`Module::declare`], once.
    #[track_caller]
    pub fn drive(self, value: impl Operand) {
        let driver =
            Some(self.module.operand(value, self.ty(), || format!("the value of {}", self.describe())));
        match self.op() {
            Op::Wire { driver: None } => {
                let mut netlist = self.module.edit();
                netlist.nodes[self.id].op = Op::Wire { driver };
                netlist.add_item(Item::Drive(self.id));
            }
            Op::Register { .. } => {
                self.module.report(format!("{} is a register: use `next` or `set_when`", self.describe()));
            }
            _ => self.module.report(format!("{} is driven twice", self.describe())),
        }
    }

    /// Gives a register its value for every next cycle. Later calls of [`Self::set_when`] override it.
    #[track_caller]
    pub fn next(self, value: impl Operand) {
        if self.module.read().updates().any(|update| update.register == self.id) {
            self.module
                .report(format!("{} is driven twice: `next` overrides what came before", self.describe()));
        }
        self.set_when(true, value);
    }

    /// Gives a register its next value in the cycles in which `condition` is high. Later calls win.
    #[track_caller]
    pub fn set_when(self, condition: impl Operand, value: impl Operand) {
        let module = self.module;
        if !matches!(self.op(), Op::Register { .. }) {
            return module.report(format!("{} is not a register", self.describe()));
        }
        let condition = module.operand(condition, BIT, || format!("the condition of {}", self.describe()));
        let condition = (module.signal(condition).op() != Op::Constant(1)).then_some(condition);
        let value = module.operand(value, self.ty(), || format!("the next value of {}", self.describe()));
        module.edit().items.push(Item::Update(Update { register: self.id, condition, value }));
    }

    /// `if_true` where this bit is high, else `if_false`. At least one of them is a signal.
    #[track_caller]
    pub fn mux(self, if_true: impl Operand, if_false: impl Operand) -> Self {
        let module = self.module;
        let condition = module.operand(self, BIT, || "the condition of a mux".into());
        let Ok(ty) = if_true.as_signal().or(if_false.as_signal()).map(Signal::ty) else {
            module
                .report(format!("a mux on {} has two numbers and no type: use `constant`", self.describe()));
            return self;
        };
        let role = || format!("each side of a mux on {}", self.describe());
        let if_true = module.operand(if_true, ty, role);
        let if_false = module.operand(if_false, ty, role);
        match self.constant_value() {
            Some(0) => module.signal(if_false),
            None if ty == BIT
                && [if_true, if_false].iter().any(|&side| module.signal(side).constant_value().is_some()) =>
            {
                module.signal(condition).gate(module.signal(if_true), module.signal(if_false))
            }
            None if if_true != if_false => self.derive(Op::Mux { condition, if_true, if_false }, ty),
            _ => module.signal(if_true),
        }
    }

    /// The choice that this unsigned index points at. The last one also serves for larger indices.
    #[track_caller]
    pub fn select(self, choices: &[Self]) -> Self {
        if !self.can_index(choices.len()) {
            return choices.first().copied().unwrap_or(self);
        }
        let ty = choices[0].ty();
        let last = choices.len() - 1;
        let mut ids = Vec::new();
        for &choice in choices {
            ids.push(self.module.operand(choice, ty, || format!("each choice of {}", self.describe())));
        }
        let index = self.resize(bits_for(last));
        ids.resize(1 << index.bits(), ids[last]);
        let chosen = if choices.len() <= MOST_CHOICES_AS_MUXES {
            index.mux_tree(&ids)
        } else {
            let array = self.derive(Op::Array(ids), ty).id;
            self.derive(Op::Element { array, index: index.id }, ty)
        };
        match self.bits() - index.bits() {
            0 => chosen,
            spare_bits => self.slice(index.bits(), spare_bits).any().mux(choices[last], chosen),
        }
    }

    /// A wire with the entry that this unsigned index points at. The last one also serves for larger indices.
    #[track_caller]
    pub fn lookup(self, name: impl Into<String>, ty: Type, entries: &[i32]) -> Self {
        let name = name.into();
        self.can_index(entries.len());
        if let Some(entry) = entries.iter().find(|&&entry| !ty.holds(entry.into())) {
            self.module.report(format!("the entry {entry} does not fit `{name}`, which is {ty}"));
        }
        let chosen = self.constant_value().and_then(|index| entries.get(index as usize).or(entries.last()));
        let lookup = || Op::Lookup { index: self.id, entries: entries.to_vec() };
        self.module
            .wire(name, self.derive(chosen.map_or_else(lookup, |&entry| Op::Constant(entry.into())), ty))
    }

    /// One bit; bit 0 is the least significant.
    #[track_caller]
    pub fn bit(self, index: u32) -> Self {
        self.slice(index, 1)
    }

    /// The most significant bit, which is the sign of a signed value.
    #[track_caller]
    pub fn msb(self) -> Self {
        self.bit(self.bits().saturating_sub(1))
    }

    /// `bits` bits from bit `low` upwards, unsigned.
    #[track_caller]
    pub fn slice(self, low: u32, bits: u32) -> Self {
        let ty = unsigned(bits);
        if bits == 0 {
            self.module.report(format!("a slice of {} has zero width", self.describe()));
        } else if low.saturating_add(bits) > self.bits() {
            let high = low.saturating_add(bits - 1);
            let found = self.describe();
            self.module.report(format!("{found} is {}, and has no bit {high}", self.ty()));
        } else if bits == self.bits() {
            return self.as_unsigned();
        }
        let is_inside = bits > 0 && low.saturating_add(bits) <= self.bits();
        match self.op() {
            Op::Slice { of, low: base } => self.derive(Op::Slice { of, low: base.saturating_add(low) }, ty),
            Op::Cast(of) if is_inside => self.module.signal(of).slice(low, bits),
            Op::Concat(parts) if is_inside => {
                // The parts run from the top down, so each ends where the one before starts.
                let mut end = self.bits();
                let overlap = |part: Self| {
                    let start = end - part.bits();
                    let from = start.max(low);
                    let to = end.min(low + bits);
                    end = start;
                    (from < to).then(|| part.slice(from - start, to - from))
                };
                concat(&Vec::from_iter(
                    parts.into_iter().map(|part| self.module.signal(part)).filter_map(overlap),
                ))
            }
            Op::Repeat(of, count) if is_inside && count == self.bits() => self.module.signal(of).repeat(bits),
            _ => self.fold(|value| value >> low.min(127), Op::Slice { of: self.id, low }, ty),
        }
    }

    /// Extends by the sign (with zeros if unsigned), or drops high bits. Keeps the signedness.
    #[track_caller]
    pub fn resize(self, bits: u32) -> Self {
        let ty = self.ty().with_bits(bits);
        match bits.checked_sub(self.bits()) {
            None => self.slice(0, bits).cast(ty),
            Some(0) => self,
            Some(extra) => match self.constant_value() {
                Some(value) => self.derive(Op::Constant(value), ty),
                None if ty.is_signed() => concat(&[self.msb().repeat(extra), self]).cast(ty),
                None => concat(&[self.module.constant(unsigned(extra), 0), self]),
            },
        }
    }

    /// The same bits, read as two's complement.
    pub fn as_signed(self) -> Self {
        self.cast(signed(self.bits()))
    }

    /// The same bits, read as unsigned.
    pub fn as_unsigned(self) -> Self {
        self.cast(unsigned(self.bits()))
    }

    /// Appends `zeros` low bits, which multiplies by a power of two and loses nothing. Keeps the signedness.
    pub fn shifted_up(self, zeros: u32) -> Self {
        if zeros == 0 {
            return self;
        }
        concat(&[self, self.module.constant(unsigned(zeros), 0)])
            .cast(self.ty().with_bits(self.bits() + zeros))
    }

    /// `count` copies side by side, unsigned.
    #[track_caller]
    pub fn repeat(self, count: u32) -> Self {
        match count {
            0 => self.module.report(format!("no copies of {} have zero width", self.describe())),
            1 => return self.as_unsigned(),
            _ => {}
        }
        let op = if self.constant_value() == Some(0) { Op::Constant(0) } else { Op::Repeat(self.id, count) };
        self.derive(op, unsigned(self.bits() * count))
    }

    /// A multiplexer between two bits of which at least one is constant, written as an AND or an OR gate.
    fn gate(self, if_true: Self, if_false: Self) -> Self {
        match (if_true.constant_value(), if_false.constant_value()) {
            (_, Some(0)) => self & if_true,
            (Some(0), _) => !self & if_false,
            (Some(_), Some(_)) => if_true,
            (Some(_), None) => self | if_false,
            (None, _) => !self | if_true,
        }
    }

    /// The concatenation of this signal and `low` as one expression, if both are zero or they are
    /// neighbouring slices.
    fn joined(self, low: Self) -> Option<Self> {
        let bits = self.bits() + low.bits();
        match (self.op(), low.op()) {
            (Op::Constant(0), Op::Constant(0)) => Some(self.derive(Op::Constant(0), unsigned(bits))),
            (Op::Slice { of, low: above }, Op::Slice { of: same, low: start })
                if of == same && above == start + low.bits() =>
            {
                Some(self.module.signal(of).slice(start, bits))
            }
            _ => None,
        }
    }

    pub(super) fn cast(self, ty: Type) -> Self {
        match self.op() {
            _ if ty == self.ty() => self,
            Op::Cast(of) => self.module.signal(of),
            _ => self.fold(|value| value, Op::Cast(self.id), ty),
        }
    }

    /// The expression `op` of this signal. If this signal is a constant, it is the constant that `evaluate`
    /// gives.
    fn fold(self, evaluate: impl Fn(i128) -> i128, op: Op, ty: Type) -> Self {
        let value = self.constant_value().and_then(|value| ty.wrap(evaluate(value)));
        self.derive(value.map_or(op, Op::Constant), ty)
    }

    /// A tree of two-way multiplexers with this signal as the index. The number of `choices` is a power of
    /// two.
    fn mux_tree(self, choices: &[Id]) -> Self {
        if let [only] = choices {
            return self.module.signal(*only);
        }
        let (low, high) = choices.split_at(choices.len() / 2);
        self.bit(low.len().ilog2()).mux(self.mux_tree(high), self.mux_tree(low))
    }

    /// Whether this signal is wide enough to index `count` choices. If not, it reports the mistake.
    #[track_caller]
    fn can_index(self, count: usize) -> bool {
        self.require_unsigned("an index");
        let reaches_all = count > 0 && bits_for(count - 1) <= self.bits();
        if !reaches_all {
            self.module.report(format!(
                "{} is {}, and cannot index {count} choices",
                self.describe(),
                self.ty()
            ));
        }
        reaches_all
    }

    #[track_caller]
    pub(super) fn require_unsigned(self, role: &str) {
        if self.ty().is_signed() {
            self.module.report(format!("{role} must be unsigned, but {} is {}", self.describe(), self.ty()));
        }
    }

    /// An expression in this signal's module.
    pub(super) fn derive(self, op: Op, ty: Type) -> Self {
        self.module.expression(op, ty)
    }

    pub(super) fn op(self) -> Op {
        self.module.read().nodes[self.id].op.clone()
    }

    pub(super) fn constant_value(self) -> Option<i128> {
        self.module.read().constant_value(self.id)
    }

    pub(super) fn describe(self) -> String {
        self.module.read().describe(self.id)
    }
}

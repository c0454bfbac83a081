//! Expressions, written so that Verilog's rules on width and sign cannot change their value.
//!
//! Every expression is printed with exactly its own width, and stands only where that width is expected,
//! so Verilog never widens it. The exception is a product, which therefore gets an assignment of its own.
//! Signedness matters only to ordering, products and `>>>`: their operands are cast as needed, and `>>>`
//! also gets its own assignment, since an unsigned operand beside it would turn it into a logical shift.
//!
//! A *node* is a port, wire, register or expression of the module's netlist. A *helper wire* is one that the
//! printer adds to hold a part of an expression.

use super::{Printer, loops, text};
use crate::hdl::{
    bits_for,
    netlist::{Binary, GenerateLoop, Id, Op, Shift, Unary},
    unsigned,
};

/// An operand of more characters than this gets a wire of its own.
const LONGEST_OPERAND: usize = 120;

/// An expression's outermost operator, which decides where it needs parentheses.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A name, a number, or anything in its own brackets.
    Atom,
    /// `~x`.
    Prefix,
    /// An operator that can follow itself without parentheses, as in `a + b + c`.
    Chain(Binary),
    /// `a ? b : c`.
    Conditional,
    Other,
}

pub(super) struct Expression {
    pub text: String,
    form: Form,
    /// Whether Verilog takes the text as signed. That may differ from the node's type.
    signed: bool,
}

impl Expression {
    fn new(text: String, form: Form, signed: bool) -> Self {
        Self { text, form, signed }
    }

    /// In parentheses, unless it is an atom or has one of the `bare` forms.
    fn grouped(&self, bare: &[Form]) -> String {
        if self.form == Form::Atom || bare.contains(&self.form) {
            self.text.clone()
        } else {
            format!("({})", self.text)
        }
    }
}

impl Printer<'_> {
    /// The whole right-hand side of an assignment.
    pub(super) fn value(&mut self, id: Id, owner: &str) -> String {
        if self.has_own_wire(id) { self.operand(id, owner).text } else { self.spell(id, owner).text }
    }

    /// The node as a part of a larger expression. `owner` is the signal that is being assigned, and any
    /// helper wire is named after it.
    pub(super) fn operand(&mut self, id: Id, owner: &str) -> Expression {
        let node = &self.netlist.nodes[id];
        let stands_alone = match node.op {
            Op::Binary(Binary::Multiply, ..) => true,
            Op::ShiftByConstant(Shift::Right, ..) | Op::ShiftBySignal(Shift::Right, ..) => {
                node.ty.is_signed()
            }
            _ => false,
        };
        if !stands_alone && !self.has_own_wire(id) {
            let expression = self.spell(id, owner);
            if expression.text.len() <= LONGEST_OPERAND {
                return expression;
            }
            self.define_helper(id, owner, &expression.text);
        }
        self.reference(id, owner)
    }

    fn reference(&mut self, id: Id, owner: &str) -> Expression {
        let ty = self.netlist.nodes[id].ty;
        Expression::new(self.read_bits(id, 0, ty.bits(), owner), Form::Atom, ty.is_signed())
    }

    /// An operand that Verilog takes as signed exactly if its type is signed.
    fn exact(&mut self, id: Id, owner: &str) -> Expression {
        let expression = self.operand(id, owner);
        let signed = self.netlist.nodes[id].ty.is_signed();
        if expression.signed == signed {
            return expression;
        }
        let cast = if signed { "$signed" } else { "$unsigned" };
        Expression::new(format!("{cast}({})", expression.text), Form::Atom, signed)
    }

    /// An operand that keeps its value when Verilog widens it, as in a product. Any operation in it gets a
    /// helper wire.
    fn factor(&mut self, id: Id, owner: &str) -> String {
        let expression = self.exact(id, owner);
        if expression.form == Form::Atom {
            return expression.text;
        }
        self.define_helper(id, owner, &expression.text);
        self.reference(id, owner).text
    }

    /// Spells out the node's own operation, even if the node has a name.
    pub(super) fn spell(&mut self, id: Id, owner: &str) -> Expression {
        let node = &self.netlist.nodes[id];
        let atom = |text, signed| Expression::new(text, Form::Atom, signed);
        match node.op {
            Op::Input
            | Op::Wire { .. }
            | Op::Register { .. }
            | Op::InstanceOutput { .. }
            | Op::Array(_)
            | Op::Gather { .. }
            | Op::LoopArray { .. }
            | Op::Lookup { .. }
            | Op::Case { .. } => self.reference(id, owner),
            Op::Parameter(ref name, value) => {
                atom(self.constant(name, Some(node.ty), value), node.ty.is_signed())
            }
            Op::Field { of, ref name, low } => {
                let word = self.read_whole_name(of, low, node.ty.bits(), owner);
                let low = self.constant(name, None, low.into());
                atom(
                    if node.ty.bits() == 1 {
                        format!("{word}[{low}]")
                    } else {
                        format!("{word}[{low} +: {}]", node.ty.bits())
                    },
                    false,
                )
            }
            Op::LoopIndex(loop_id) => {
                atom(text::bit_range(&self.netlist.loops[loop_id].variable, 0, node.ty.bits()), false)
            }
            Op::Part { of, loop_id } => {
                let GenerateLoop { variable, count, .. } = &self.netlist.loops[loop_id];
                let bits = node.ty.bits();
                let bus = self.read_whole_name(of, 0, *count as u32 * bits, owner);
                atom(loops::part(&bus, variable, bits), false)
            }
            Op::Constant(value) => {
                let text = text::literal(node.ty, value);
                let form = if text.starts_with('-') { Form::Other } else { Form::Atom };
                Expression::new(text, form, node.ty.is_signed())
            }
            Op::Unary(kind, of) => self.unary(kind, of, owner),
            Op::Binary(kind, left, right) => self.binary(kind, left, right, owner),
            Op::ShiftByConstant(direction, of, amount) => {
                self.shift(direction, of, &amount.to_string(), owner)
            }
            Op::ShiftBySignal(direction, of, amount) => {
                let amount = self.exact(amount, owner).grouped(&[]);
                self.shift(direction, of, &amount, owner)
            }
            Op::Mux { condition, if_true, if_false } => {
                let [condition, if_true, if_false] =
                    [condition, if_true, if_false].map(|id| self.operand(id, owner));
                let text = format!(
                    "{} ? {} : {}",
                    condition.grouped(&[Form::Prefix]),
                    if_true.grouped(&[Form::Prefix]),
                    if_false.grouped(&[
                        Form::Prefix,
                        if if_true.form == Form::Conditional { Form::Prefix } else { Form::Conditional }
                    ])
                );
                Expression::new(text, Form::Conditional, if_true.signed && if_false.signed)
            }
            Op::Slice { of, low } => atom(self.read_bits(of, low, node.ty.bits(), owner), false),
            Op::Cast(of) => self.operand(of, owner),
            Op::Concat(ref parts) => {
                let parts: Vec<_> = parts.iter().map(|&part| self.operand(part, owner).text).collect();
                atom(format!("{{{}}}", parts.join(", ")), false)
            }
            Op::Repeat(of, count) => atom(format!("{{{count}{{{}}}}}", self.operand(of, owner).text), false),
            Op::Element { array, index } => {
                // Tools disagree on the width of arithmetic in an index, so such an index gets a helper wire.
                let index = self.factor(index, owner);
                let choices = self.netlist.nodes[array].op.operands();
                let is_unnamed = self.names[array].is_none();
                // A choice among all bits of one signal indexes that signal, and needs no array.
                let array = match self.bus_of(&choices).filter(|_| is_unnamed && node.ty.bits() == 1) {
                    Some(bus) if self.netlist.nodes[bus].ty.bits() as usize == choices.len() => {
                        self.reference(bus, owner).text
                    }
                    _ => self.array(array, owner),
                };
                atom(format!("{array}[{index}]"), false)
            }
        }
    }

    fn unary(&mut self, kind: Unary, of: Id, owner: &str) -> Expression {
        let operand = self.operand(of, owner);
        let source = &self.netlist.nodes[of];
        let (symbol, form, signed) = match kind {
            Unary::CountOnes => {
                let counter =
                    self.ones_counter(source.ty.bits(), unsigned(bits_for(source.ty.bits() as usize)));
                return Expression::new(format!("{counter}({})", operand.text), Form::Atom, false);
            }
            Unary::Not
                if matches!(source.op, Op::Unary(Unary::Any | Unary::All, _))
                    && operand.form != Form::Atom =>
            {
                return Expression::new(format!("~{}", operand.text), Form::Other, false);
            }
            Unary::Not => ("~", Form::Prefix, operand.signed),
            Unary::Negate => ("-", Form::Other, operand.signed),
            Unary::Any => ("|", Form::Other, false),
            Unary::Parity => ("^", Form::Other, false),
            Unary::All => ("&", Form::Other, false),
        };
        Expression::new(format!("{symbol}{}", operand.grouped(&[])), form, signed)
    }

    fn binary(&mut self, kind: Binary, left: Id, right: Id, owner: &str) -> Expression {
        let [left, right] = match kind {
            Binary::Multiply => {
                let text = format!("{} * {}", self.factor(left, owner), self.factor(right, owner));
                return Expression::new(text, Form::Other, self.netlist.nodes[left].ty.is_signed());
            }
            Binary::Less | Binary::LessOrEqual | Binary::Greater | Binary::GreaterOrEqual => {
                [left, right].map(|id| self.exact(id, owner))
            }
            _ => [left, right].map(|id| self.operand(id, owner)),
        };
        let chains = matches!(kind, Binary::Add | Binary::Subtract | Binary::And | Binary::Or | Binary::Xor);
        let text = format!(
            "{} {} {}",
            left.grouped(&[Form::Prefix, Form::Chain(kind)]),
            kind.symbol(),
            right.grouped(&[
                Form::Prefix,
                if chains && kind != Binary::Subtract { Form::Chain(kind) } else { Form::Prefix }
            ])
        );
        let form = if chains { Form::Chain(kind) } else { Form::Other };
        Expression::new(text, form, chains && left.signed && right.signed)
    }

    fn shift(&mut self, direction: Shift, of: Id, amount: &str, owner: &str) -> Expression {
        let (symbol, operand) = match direction {
            Shift::Left => ("<<", self.operand(of, owner)),
            Shift::Right if self.netlist.nodes[of].ty.is_signed() => (">>>", self.exact(of, owner)),
            Shift::Right => (">>", self.operand(of, owner)),
        };
        Expression::new(format!("{} {symbol} {amount}", operand.grouped(&[])), Form::Other, operand.signed)
    }
}

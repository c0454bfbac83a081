//! RAMs. Each is an instance of a small hand-written module, which FPGA tools turn into block RAM and which a chip's
//! designer replaces with the foundry's.

use super::{BIT, Definition, Module, Signal, bits_for, ports, unsigned};

const TWO_PORTS: &str = include_str!("../../rtl-templates/ram.v");
const ONE_PORT: &str = include_str!("../../rtl-templates/single_port_ram.v");

/// What a [RAM](Module::ram) is asked to do in each cycle.
#[derive(Clone, Copy)]
pub struct RamAccess<'m> {
    /// Stores `write_data` at `write_address`.
    pub write: Signal<'m>,
    pub write_address: Signal<'m>,
    /// Unsigned, and as wide as a word.
    pub write_data: Signal<'m>,
    /// Asks for the word at `read_address`.
    pub read: Signal<'m>,
    pub read_address: Signal<'m>,
}

#[derive(Clone, Copy)]
pub struct RamShape {
    pub words: usize,
    pub word_bits: u32,
    /// A word has this many parts of equal width, each with its own bit of [`RamAccess::write`].
    pub parts: u32,
}

ports! {
    parameters(words: usize, word_bits: u32, parts: u32, has_one_port: bool);
    input clk: BIT;
    input address: unsigned(address_bits(words)), if has_one_port;
    input write_address: unsigned(address_bits(words)), if !has_one_port;
    input read_address: unsigned(address_bits(words)), if !has_one_port;
    input write: unsigned(parts);
    input write_data: unsigned(word_bits);
    input read: BIT;
    output read_data: unsigned(word_bits);
}

impl Module {
    /// Adds a RAM of so many `words` as the instance `name`, and gives its read data. It has one port that writes and one
    /// that reads, and each address is `unsigned(bits_for(words - 1))`.
    ///
    /// A word comes in the cycle after it is asked for. A read may give anything if its word is written in the same
    /// cycle, or has never been written.
    ///
    /// ```
    /// use tapegrad::hdl::{Module, RamAccess, unsigned};
    ///
    /// let m = Module::new("delay_line", "Gives each byte back 256 cycles later.");
    /// let place = m.register_reset("place", unsigned(8), 0);
    /// place.next(place + 1);
    /// let write_data = m.input("newest", unsigned(8));
    /// let access = RamAccess { write: m.high(), write_address: place, write_data, read: m.high(), read_address: place + 1 };
    /// m.output("oldest", m.ram("bytes", 256, access));
    /// assert_eq!(m.finish()?.files()[0].0, "delay_line_ram.v");
    /// # Ok::<(), tapegrad::hdl::Error>(())
    /// ```
    #[track_caller]
    pub fn ram<'m>(&'m self, name: &str, words: usize, access: RamAccess<'m>) -> Signal<'m> {
        if words == 0 {
            self.report(format!("the RAM `{name}` has no words"));
        }
        let address = unsigned(address_bits(words));
        let checked = [
            ("write", access.write, BIT),
            ("write_address", access.write_address, address),
            ("read_address", access.read_address, address),
        ];
        for (port, signal, ty) in checked {
            self.operand(signal, ty, || format!("`{port}` of the RAM `{name}`"));
        }
        let shape = access.shape(words);
        let module = format!("{}_ram", self.read().name);
        access.place(name, shape.hand_written(&module, false), shape, false)
    }
}

impl<'m> RamAccess<'m> {
    pub(crate) fn shape(self, words: usize) -> RamShape {
        RamShape { words, word_bits: self.write_data.bits(), parts: self.write.bits() }
    }

    /// Places `definition`, a RAM of this shape, as the instance `name`, and gives its read data. The addresses are cut
    /// to the RAM's size.
    #[track_caller]
    pub(crate) fn place(
        self,
        name: &str,
        definition: Definition,
        shape: RamShape,
        has_one_port: bool,
    ) -> Signal<'m> {
        let Self { write, write_data, read, .. } = self;
        let m = read.module();
        let write_address = self.write_address.resize(shape.address_bits());
        let read_address = self.read_address.resize(shape.address_bits());
        let inputs = Inputs {
            clk: m.clock(),
            address: has_one_port
                .then(|| m.wire(format!("{name}_address"), write.any().mux(write_address, read_address))),
            write_address: (!has_one_port).then_some(write_address),
            read_address: (!has_one_port).then_some(read_address),
            write,
            write_data,
            read,
        };
        Unit::from(definition).place(m, name).connect(inputs).read_data
    }
}

impl RamShape {
    pub fn address_bits(self) -> u32 {
        address_bits(self.words)
    }

    /// The hand-written RAM of this shape, as a module called `module`.
    pub fn hand_written(self, module: &str, has_one_port: bool) -> Definition {
        let Self { words, word_bits, parts } = self;
        let mut parameters = vec![
            ("WORDS", words as i64),
            ("ADDRESS_BITS", self.address_bits().into()),
            ("BITS", word_bits.into()),
        ];
        if parts > 1 {
            parameters.push(("PARTS", parts.into()));
        }
        let verilog = if has_one_port { ONE_PORT } else { TWO_PORTS }.replace("__NAME__", module);
        Unit::external(module, &verilog, &parameters, words, word_bits, parts, has_one_port).into()
    }
}

fn address_bits(words: usize) -> u32 {
    bits_for(words.saturating_sub(1))
}

//! The registers of the byte protocol that every chip on Tiny Tapeout's pins has.
//!
//! The *byte protocol* is how a host reaches the chip's registers over a serial link. Each access is a
//! *frame*: a command byte that names a register, and a data byte. The *core* is the chip's logic behind that
//! link. The *aids* register helps to debug a new chip: it shows one byte of the core's state, the *view*
//! that the host has chosen.

use crate::{
    chip::ports::{BYTE, CONTROL, Control, Frame, Progress, byte_register},
    hdl::{BIT, OutputPort, Signal, Type, bundle, concat, snake_case, unsigned},
    isa::{
        Core,
        host::{
            ByteRegister, PROTOCOL,
            aids::{self, View},
        },
    },
};

/// The spare output pins, which show the low bits of the aids register.
pub const VIEW: Type = unsigned(6);
/// The number of the phase that the core is in. The phases of an instruction, and their numbers, depend on
/// the chip's kind of memory.
pub const PHASE_NUMBER: Type = unsigned(4);

bundle! {
    /// The core's state that the aids for bring-up can show.
    CoreState(chip: &Core) {
        /// The aids for bring-up show this program counter, and the next two inputs.
        counter: unsigned(chip.counter_bits());
        phase_number: PHASE_NUMBER;
        instruction_parity: BIT;
    }
}

impl<'m> Frame<'m> {
    /// Whether the frame is for this register.
    pub fn names(self, wanted: ByteRegister) -> Signal<'m> {
        self.register.eq(byte_register(self.register.module(), wanted))
    }

    /// Whether the host writes this register in this cycle.
    pub fn sets(self, wanted: ByteRegister) -> Signal<'m> {
        self.write & self.names(wanted)
    }

    /// The writes that go to the sequencer.
    pub fn control(self) -> Control<'m> {
        Control {
            control_write: self.sets(ByteRegister::Control),
            control: self.write_data.resize(CONTROL.bits()),
            steps_write: concat(&[self.sets(ByteRegister::StepsHigh), self.sets(ByteRegister::StepsLow)]),
            steps_data: self.write_data.repeat(2),
        }
    }

    /// Drives the register `address`. The host writes it a byte at a time, and it grows by one while `moves`
    /// is high.
    pub fn count_address(self, address: Signal<'m>, moves: Signal<'m>) {
        let m = address.module();
        let registers = [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
        m.comment(
            "Each byte of the address has its own adder. With one wide adder, a byte that the host has not \
             yet written would spread its X to the other bytes in a simulation.",
        );
        let mut carry = m.wire("address_moves", moves);
        let mut next_bytes = Vec::new();
        for (low, register) in (0..address.bits()).step_by(8).zip(registers) {
            let name = snake_case(&register);
            let byte = address.slice(low, 8.min(address.bits() - low));
            let next = self
                .sets(register)
                .mux(self.write_data.resize(byte.bits()), byte + carry.resize(byte.bits()));
            next_bytes.insert(0, m.wire(format!("next_{name}"), next));
            carry = m.wire(format!("{name}_carries"), carry & byte.all());
        }
        address.next(concat(&next_bytes));
    }

    /// The value of the register that the frame names, in a wire called `host_read_data`.
    ///
    /// `data` is the byte that the last read of memory fetched, and `aids` comes from [`Self::aids_view`].
    pub fn read_data(
        self,
        chip: &Core,
        progress: Progress<'m>,
        data: Signal<'m>,
        aids: Signal<'m>,
    ) -> Signal<'m> {
        let m = data.module();
        let id = m.parameter("chip_id", unsigned(16), chip.id()).parts(BYTE);
        let steps = progress.steps.parts(BYTE);
        let saturations = progress.saturations.parts(BYTE);
        let readable = [
            (ByteRegister::IdLow, id[0]),
            (ByteRegister::IdHigh, id[1]),
            (ByteRegister::Control, progress.status.resize(8)),
            (ByteRegister::StepsLow, steps[0]),
            (ByteRegister::StepsHigh, steps[1]),
            (ByteRegister::SaturationsLow, saturations[0]),
            (ByteRegister::SaturationsHigh, saturations[1]),
            (ByteRegister::Data, data),
            (ByteRegister::Protocol, m.parameter("protocol_mark", BYTE, PROTOCOL)),
            (ByteRegister::Aids, aids),
        ];
        let arms = readable.map(|(register, byte)| (byte_register(m, register), byte));
        self.register.case("host_read_data", &arms, 0)
    }

    /// A register for the field of [`ByteRegister::Aids`] that starts at bit `low`.
    pub fn aids_setting(self, name: &str, low: u32, bits: u32, after_reset: bool) -> Signal<'m> {
        let register = self.write.module().register_reset(name, unsigned(bits), after_reset.into());
        register
            .set_when(self.sets(ByteRegister::Aids), self.write_data.field(&format!("{name}_at"), low, bits));
        register
    }

    /// The [`View`] that the host has chosen. It drives `pins`, and is returned as what the aids register
    /// reads as.
    pub fn aids_view(self, progress: Progress<'m>, core: CoreState<'m>, pins: OutputPort<'m>) -> Signal<'m> {
        let m = self.write.module();
        let chosen = self.aids_setting("chosen_view", aids::VIEW, 2, false);
        let counter = m.wire("whole_counter", core.counter.resize(16));
        let fault_and_done = progress.status.slice(1, 2);
        let state = concat(&[counter.slice(14, 2), fault_and_done, core.phase_number]);
        let views = [
            (View::Counter, counter.slice(0, 8)),
            (View::CounterHigh, counter.slice(6, 8)),
            (View::State, state),
            (View::Parity, core.instruction_parity.resize(8)),
        ];
        let label =
            |view: View| m.parameter(&format!("view_{}", snake_case(&view)), chosen.ty(), view as u32);
        // The views use all four codes, so the last serves as the `default` of the `case`.
        let [arms @ .., (_, last_view)] = views.map(|(view, byte)| (label(view), byte));
        let byte = chosen.case("viewed", &arms, last_view);
        pins.drive(byte.resize(VIEW.bits()));
        byte
    }
}

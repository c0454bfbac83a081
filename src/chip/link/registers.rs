//! The registers of the byte protocol that every chip on Tiny Tapeout's pins has.

use crate::{
    chip::ports::{BYTE, CONTROL, Control, Frame, Progress, byte_register},
    hdl::{BIT, Signal, concat, snake_case, unsigned},
    isa::{
        Core,
        host::{
            ByteRegister, PROTOCOL,
            aids::{self, View},
        },
    },
};

impl<'m> Frame<'m> {
    pub fn names(self, wanted: ByteRegister) -> Signal<'m> {
        self.register.eq(byte_register(self.register.module(), wanted))
    }

    pub fn sets(self, wanted: ByteRegister) -> Signal<'m> {
        self.write & self.names(wanted)
    }

    pub fn control(self) -> Control<'m> {
        Control {
            control_write: self.sets(ByteRegister::Control),
            control: self.write_data.resize(CONTROL.bits()),
            steps_write: concat(&[self.sets(ByteRegister::StepsHigh), self.sets(ByteRegister::StepsLow)]),
            steps_data: self.write_data.repeat(2),
        }
    }

    /// Drives the register `address`, which goes on by one whenever it `moves`.
    pub fn count_address(self, address: Signal<'m>, moves: Signal<'m>) {
        let m = address.module();
        let parts = [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
        m.comment("It counts a byte at a time, so that a byte not yet written spreads no X to the others.");
        let mut carry = m.wire("address_moves", moves);
        let mut bytes = Vec::new();
        for (low, part) in (0..address.bits()).step_by(8).zip(parts) {
            let (byte, name) = (address.slice(low, 8.min(address.bits() - low)), snake_case(&part));
            let next =
                self.sets(part).mux(self.write_data.resize(byte.bits()), byte + carry.resize(byte.bits()));
            bytes.insert(0, m.wire(format!("next_{name}"), next));
            carry = m.wire(format!("{name}_carries"), carry & byte.all());
        }
        address.next(concat(&bytes));
    }

    /// Makes the output `host_read_data`. `data` is the byte that the last read of memory fetched. A chip with
    /// bursts says whether they are short after a reset.
    pub fn answer(self, chip: &Core, progress: Progress<'m>, data: Signal<'m>, short_bursts: Option<bool>) {
        let m = data.module();
        let [id, steps, saturations] =
            [m.parameter("chip_id", unsigned(16), chip.id()), progress.steps, progress.saturations]
                .map(|pair| pair.parts(BYTE));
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
        ];
        let view = (ByteRegister::Aids, self.aids(chip, short_bursts, progress));
        let arms = Vec::from_iter(
            readable.into_iter().chain([view]).map(|(register, byte)| (byte_register(m, register), byte)),
        );
        m.output("host_read_data", self.register.case("host_read_data", &arms, 0));
    }

    /// The register of the aids for bring-up. Gives what it reads as.
    fn aids(self, chip: &Core, short_bursts: Option<bool>, progress: Progress<'m>) -> Signal<'m> {
        let (m, is_written, value) = (self.write.module(), self.sets(ByteRegister::Aids), self.write_data);
        let setting = |name: &str, low, bits, first: bool| {
            let register = m.register_reset(name, unsigned(bits), first.into());
            register.set_when(is_written, value.field(&format!("{name}_at"), low, bits));
            register
        };
        m.output("single_steps", setting("single_steps", aids::SINGLE_STEPS, 1, false));
        if let Some(first) = short_bursts {
            m.output("short_bursts", setting("short_bursts", aids::SHORT_BURSTS, 1, first));
        }
        let chosen = setting("chosen_view", aids::VIEW, 2, false);
        let counter = m.wire("whole_counter", m.input("counter", unsigned(chip.counter_bits())).resize(16));
        let state = concat(&[
            counter.slice(14, 2),
            progress.status.slice(1, 2),
            m.input("phase_number", unsigned(4)),
        ]);
        let views = [
            (View::Counter, counter.slice(0, 8)),
            (View::CounterHigh, counter.slice(6, 8)),
            (View::State, state),
            (View::Parity, m.input("instruction_parity", BIT).resize(8)),
        ];
        let arms = views.map(|(view, byte)| {
            (m.parameter(&format!("view_{}", snake_case(&view)), chosen.ty(), view as u32), byte)
        });
        let byte = chosen.case("viewed", &arms[..3], arms[3].1);
        m.output("view", byte.resize(6));
        byte
    }
}

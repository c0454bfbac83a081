//! A queue, whose outputs all come from registers.

use super::{super::Blueprint, bits::index_of, counters::count_up_and_down, ram};
use crate::hdl::{BIT, Bundled, Error, Signal, ports, unsigned};

#[derive(Clone, Copy)]
pub struct FifoShape {
    /// The words that can wait behind the head. It is a power of two.
    pub depth: usize,
    /// The cycles from a decision to push, which looks at `has_room`, to the push.
    pub lag: usize,
    /// Whether a word that has been pushed stays hidden until it is published.
    pub is_published: bool,
}

impl FifoShape {
    /// The depth of an FPGA's LUT RAM, so a shorter queue costs as much there.
    pub const SHORT: Self = Self { depth: 16, lag: 0, is_published: false };
}

ports! {
    parameters(shape: FifoShape, bits: u32);
    /// Appends `word`.
    input push: BIT;
    input word: unsigned(bits);
    /// Lets the oldest hidden word go on to the head.
    input publish: BIT, if shape.is_published;
    /// Removes `head`. It must be low unless `has_head` is high.
    input pop: BIT;
    /// The oldest word. It stays after a pop until another takes its place.
    output head: unsigned(bits);
    output has_head: BIT;
    output has_room: BIT;
}

fn fifo(plan: Blueprint, role: &str, shape: FifoShape, bits: u32) -> Result<Unit, Error> {
    let m = plan.module(
        &format!("{role}_fifo"),
        format!(
            "A queue of {} words behind its head. A word takes two cycles to reach the head. While `has_room` is \
             high, there is room for {} more.",
            shape.depth,
            shape.lag + 1
        ),
    );
    let ports = Ports::declare(&m, shape, bits);
    let written = m.register_reset("written", index_of(shape.depth), 0);
    let fetched = m.register_reset("fetched", written.ty(), 0);
    m.comment("The words in the RAM.");
    let stored = m.register_reset("stored", index_of(shape.depth + 1), 0);
    m.comment("The RAM has a word that may go on to the head.");
    let has_next = m.register_reset("has_next", BIT, 0);
    let has_head = m.register_reset("has_head", BIT, 0);
    let fetches = m.wire("fetches", has_next & (!has_head | ports.pop));
    written.set_when(ports.push, written + 1);
    fetched.set_when(fetches, fetched + 1);
    count_up_and_down(stored, ports.push, fetches);
    let visible = ports.publish.map_or(stored, |publish| {
        let published = m.register_reset("published", stored.ty(), 0);
        count_up_and_down(published, publish, fetches);
        published
    });
    has_next.next(ports.publish.unwrap_or(ports.push) | (has_next & !(fetches & visible.eq(1))));
    has_head.next(fetches | (has_head & !ports.pop));
    let most_stored = shape.depth - shape.lag - 1;
    let has_room = m.register_reset("has_room", BIT, 0);
    has_room.next(ports.push.mux(stored.lt(most_stored), stored.le(most_stored)));

    let words = ram::queue_ram(plan, shape.depth, bits).place(&m, "storage").connect(ram::Inputs {
        clk: m.clock(),
        write: ports.push,
        write_address: written,
        write_data: ports.word,
        read: fetches,
        read_address: fetched,
    });
    ports.head.drive(words.read_data);
    ports.has_head.drive(has_head);
    ports.has_room.drive(has_room);
    ports.finish()
}

/// A queue of signals or of bundles, in its parent.
#[derive(Clone, Copy)]
pub struct Fifo<'m, T> {
    pub head: T,
    pub has_head: Signal<'m>,
    pub has_room: Signal<'m>,
    instance: Instance<'m>,
    word: Signal<'m>,
}

impl<'m, T: Bundled<'m>> Fifo<'m, T> {
    /// Places the queue `<role>_fifo`, to which each push appends `value`. The head's wires start with `role`.
    pub fn place(plan: Blueprint, role: &str, shape: FifoShape, value: T) -> Result<Self, Error> {
        let word = value.packed();
        let m = word.module();
        let word = m.wire(format!("new_{role}"), word);
        let instance = fifo(plan, role, shape, word.bits())?.place(m, format!("{role}_fifo"));
        let head = value.unpacked(role, instance.head);
        Ok(Self { head, has_head: instance.has_head, has_room: instance.has_room, instance, word })
    }

    pub fn connect(self, push: Signal<'m>, pop: Signal<'m>) {
        self.instance.connect(Inputs { push, word: self.word, publish: None, pop });
    }

    pub fn connect_published(self, push: Signal<'m>, publish: Signal<'m>, pop: Signal<'m>) {
        self.instance.connect(Inputs { push, word: self.word, publish: Some(publish), pop });
    }

    /// The queue is empty after each cycle in which `clears` is high.
    pub fn clear_when(self, clears: Signal<'m>) {
        self.instance.connect_reset(clears.module().reset() | clears);
    }
}

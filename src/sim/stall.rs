//! Catches a simulator whose clock has stopped, as it does in a loop that takes no simulated time.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use crate::{isa::Chip, machine, tools::Child};

/// How long a harness may be silent, which is far longer than the few cycles between its pulses take.
/// A large chip gets more, since its simulator is silent while it loads.
pub fn patience_seconds(chip: &Chip) -> u64 {
    15 + (chip.multipliers() / 8 + (machine::of(chip).ram_bits(chip) >> 24)) as u64
}

/// Runs `listen`, which sets its flag at each sign of life. Gives `None` if `child` was killed for lack of one.
pub fn watch<T>(
    child: &mut Child,
    patience_seconds: u64,
    listen: impl FnOnce(&AtomicBool) -> T,
) -> Option<T> {
    let (is_alive, (listening, ended)) = (&AtomicBool::new(false), mpsc::channel::<()>());
    thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            // Counted one by one, so that time in which tapegrad is suspended does not count.
            let mut silent_seconds = 0;
            while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                silent_seconds = if is_alive.swap(false, Ordering::Relaxed) { 0 } else { silent_seconds + 1 };
                if silent_seconds >= patience_seconds {
                    return child.kill().is_ok();
                }
            }
            false
        });
        let heard = listen(is_alive);
        drop(listening);
        (!watcher.join().expect("the watcher does not panic")).then_some(heard)
    })
}

//! Catches a simulator whose clock has stopped, as it does in a loop that takes no simulated time.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use crate::{machine::Chip, tools::Child};

/// How long a simulator may be silent before it counts as hung. That is far longer than the time between two signs of
/// life. A large chip gets more time, since its simulator is silent while it starts.
pub fn patience_seconds(chip: &Chip) -> u64 {
    const LEAST_SECONDS: usize = 15;
    const MULTIPLIERS_A_SECOND: usize = 8;
    const RAM_BITS_A_SECOND: usize = 1 << 24;
    let ram_bits = chip.ram_bits();
    (LEAST_SECONDS + chip.multipliers() / MULTIPLIERS_A_SECOND + ram_bits / RAM_BITS_A_SECOND) as u64
}

/// Runs `listen`, which must set its flag at each sign of life. If there is none for `patience_seconds`, this kills
/// `child` and gives `None`.
pub fn watch<T>(
    child: &mut Child,
    patience_seconds: u64,
    listen: impl FnOnce(&AtomicBool) -> T,
) -> Option<T> {
    let is_alive = &AtomicBool::new(false);
    // Dropping the sender tells the watching thread that `listen` has returned.
    let (listening, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            // Seconds are counted one by one, so that time in which tapegrad is suspended does not count.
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

//! Whether a chip fits its tiles, and what to do if not.

use crate::process::{Contents, Tiles};

/// Why `tiles` do not hold the contents, with the size that would.
pub fn misfit(contents: Contents, tiles: Tiles) -> Option<String> {
    if tiles.holds(contents) {
        return None;
    }
    let Contents { logic_um2, macros } = contents;
    let fix = match Tiles::smallest_for(tiles.process, contents) {
        Some(larger) => format!("Set tapeout.tiles = \"{larger}\" (EUR {})", larger.price_eur()),
        None if macros.is_empty() => {
            "No size is large enough: use fewer multipliers, narrower numbers or smaller buffers".into()
        }
        None => {
            "No size is large enough: lower hardware.multipliers, lanes, rams or memory_bytes, as the preset \
                 tinytapeout-ihp does"
                .into()
        }
    };
    let beside =
        if macros.is_empty() { String::new() } else { format!(" beside its {} RAM macros", macros.len()) };
    Some(match tiles.capacity_um2(macros) {
        Some(capacity) => {
            format!("the chip takes {logic_um2:.0} um^2{beside}, and {tiles} tiles hold {capacity:.0}. {fix}")
        }
        None => format!("the chip's {} RAM macros do not fit {tiles} tiles. {fix}", macros.len()),
    })
}

//! Whether a chip fits the tiles of area that it buys from Tiny Tapeout, and what to do if not.

use crate::process::{ShuttleTiles, TileContents};

/// A message that says why `tiles` cannot hold the contents, and which size can. `None` if the contents fit.
pub fn misfit(contents: TileContents, tiles: ShuttleTiles) -> Option<String> {
    if tiles.holds(contents) {
        return None;
    }
    let TileContents { logic_um2, macros } = contents;
    let fix = match ShuttleTiles::smallest_for(tiles.process, contents) {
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

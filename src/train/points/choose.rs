//! Gives each tensor its binary point, from how large it got in a rehearsal, which is training in software before the
//! run.

use std::collections::BTreeMap;

use anyhow::Result;

use super::room::{Room, integer_bits};
use crate::{
    compiler::too_fine,
    config::{Config, Hardware},
    engine::Usage,
    graph::{Graph, Tensor},
    machine,
    numerics::Format,
};

/// Formats by the name of their tensor.
type Points = BTreeMap<String, Format>;

pub struct Chosen {
    pub points: Points,
    /// The config that states these points, and its graph.
    pub config: Config,
    pub graph: Graph,
}

/// A point for each tensor that `is_wanted`.
pub fn choose(
    config: &Config,
    graph: &Graph,
    usage: &BTreeMap<String, Usage>,
    room: Room,
    is_wanted: impl Fn(&Tensor) -> bool,
) -> Result<Chosen> {
    let wanted = graph.tensors.iter().filter(|tensor| tensor.kind.is_some() && is_wanted(tensor));
    let point = |tensor: &Tensor| {
        let current = config.numerics.format_of(&tensor.name, tensor.keyed_class());
        // A tensor that stayed zero showed no size, so it keeps the point that the config gives its class, such as
        // activations.
        let usage = usage.get(&tensor.name).filter(|usage| usage.peak > 0.0);
        let integer =
            usage.map_or(current.integer(), |usage| integer_bits(config, tensor, current.bits, usage, room));
        (tensor.name.clone(), Format::q(integer, current.bits as i32 - integer))
    };
    within_reach(config, graph, wanted.map(point).collect())
}

/// Takes fraction bits from each tensor whose binary point is further from those of its inputs than a chip can shift.
fn within_reach(config: &Config, graph: &Graph, mut points: Points) -> Result<Chosen> {
    // The points must suit every chip, and the default one for these widths has the shortest shifter.
    let chip =
        machine::describe_fixed(&Config { hardware: Hardware::default(), ..config.clone() }, graph.needs())?;
    loop {
        let config = Config { numerics: config.numerics.with_points(points.clone()), ..config.clone() };
        let graph = Graph::new(&config)?;
        let mut has_changed = false;
        for name in too_fine(&config, &graph, &chip) {
            let can_coarsen = |format: &&mut Format| format.fraction > -Format::MAX_OVERHANG;
            if let Some(format) = points.get_mut(&name).filter(can_coarsen) {
                format.fraction -= 1;
                has_changed = true;
            }
        }
        if !has_changed {
            return Ok(Chosen { points, config, graph });
        }
    }
}

//! The engine's tensors, and how the host sets and reads them. `layout.rs` says where each one lies.

use std::ops::Range;

use super::{
    EngineTuning,
    frozen::FrozenMatrix,
    layout::{ElementWidth, TensorHome, TensorSite, shared_sites},
    schedule::NodeSchedule,
    simd::BF16_SHIFT,
};
use crate::{
    data::Example,
    engine::{
        fast::{arena::Arena, counts::ResultCounts},
        pass,
    },
    graph::{Graph, Rates, Role, Tensor, TensorId},
    numerics::{
        Values,
        mx::{Element, Storage},
    },
};

pub struct EngineMemory {
    pub tuning: EngineTuning,
    pub element: Element,
    /// The site of each tensor that all examples share.
    pub sites: Vec<Option<TensorSite>>,
    pub shared: Arena,
    pub frozen: Vec<FrozenMatrix>,
    /// An arena for each of the examples that run at once.
    pub own: Vec<Arena>,
    pub counts: ResultCounts,
    /// The patterns have their values at this many positions.
    pattern_positions: usize,
}

impl EngineMemory {
    pub fn new(graph: &Graph, tuning: EngineTuning) -> Self {
        let element = graph.arithmetic.element().expect("the arithmetic is block-scaled");
        let (sites, size) = shared_sites(graph);
        let in_blocks = graph.tensors.iter().filter(|tensor| matches!(tensor.storage(), Storage::Blocks(_)));
        Self {
            tuning,
            element,
            sites,
            shared: Arena::new(size),
            frozen: in_blocks.map(|tensor| FrozenMatrix::new(tensor, element)).collect(),
            own: Vec::new(),
            counts: ResultCounts::new(graph),
            pattern_positions: 0,
        }
    }

    fn shared_site(&self, id: TensorId) -> TensorSite {
        self.sites[id.0].expect("weights and constants are shared")
    }

    /// Makes room for so many `examples` of a schedule, and gives the constants and the patterns the values it reads.
    pub fn prepare(&mut self, graph: &Graph, schedule: &NodeSchedule, examples: usize) {
        self.own.resize_with(examples.max(self.own.len()), || Arena::new(0));
        self.own[..examples].iter_mut().for_each(|arena| arena.require(schedule.arena_size));
        for (tensor, &site) in graph.tensors.iter().zip(&self.sites) {
            match (tensor.role, site) {
                (Role::Constant(value), Some(site)) => set(&mut self.shared, tensor, site, [0, 0], value),
                (Role::Pattern(pattern), Some(site)) => {
                    let first = if tensor.rows.per_token { self.pattern_positions } else { 0 };
                    for row in first..tensor.rows.indices(schedule.capacity).end {
                        for column in 0..tensor.columns.end {
                            set(&mut self.shared, tensor, site, [row, column], pattern.value(row, column));
                        }
                    }
                }
                _ => {}
            }
        }
        self.pattern_positions = self.pattern_positions.max(schedule.capacity);
    }

    pub fn load(&mut self, graph: &Graph, id: TensorId, values: &Values) {
        let site = self.shared_site(id);
        if let TensorHome::Frozen(index) = site.home {
            return self.frozen[index].load(self.tuning.processor, values);
        }
        let tensor = &graph[id];
        let mut row = 0;
        for chunk in values.chunks(tensor.columns.end) {
            for values in chunk.chunks(tensor.columns.end) {
                for (column, &value) in values.iter().enumerate() {
                    set(&mut self.shared, tensor, site, [row, column], value.into());
                }
                row += 1;
            }
        }
    }

    /// Writes an example's inputs to the own arena with this index.
    pub fn feed(
        &mut self,
        graph: &Graph,
        schedule: &NodeSchedule,
        own: usize,
        example: &Example,
        rates: &Rates,
    ) {
        for &(id, input) in &schedule.inputs {
            let tensor = &graph[id];
            let site = schedule.site(id);
            let mut values = pass::input_values(tensor, input, example, rates);
            for row in tensor.rows.indices(example.length()) {
                for (column, value) in tensor.columns.indices(example.length()).zip(&mut values) {
                    set(&mut self.own[own], tensor, site, [row, column], value);
                }
            }
        }
    }

    /// One element of a tensor that is shared, or that lies in the own arena with this index.
    #[inline(always)]
    pub fn get(&self, site: TensorSite, own: usize, [row, column]: [usize; 2]) -> f32 {
        let arena = if site.home == TensorHome::Own { self.own[own].view() } else { self.shared.view() };
        site.width.read(arena, site.offset(row, column))
    }

    /// Some rows of a tensor that is shared, or that lies in the first own arena.
    pub fn rows<T: From<f32>>(&self, tensor: &Tensor, site: TensorSite, rows: Range<usize>) -> Vec<T> {
        let mut values = Vec::with_capacity(rows.len() * tensor.columns.end);
        for row in rows {
            values.extend((0..tensor.columns.end).map(|column| T::from(self.get(site, 0, [row, column]))));
        }
        values
    }

    pub fn values(&self, graph: &Graph, id: TensorId) -> Values {
        self.rows::<f32>(&graph[id], self.shared_site(id), 0..graph[id].rows.end).into()
    }
}

/// Stores a real value, rounded as the tensor's storage has it.
#[inline(always)]
fn set(arena: &mut Arena, tensor: &Tensor, site: TensorSite, [row, column]: [usize; 2], value: f64) {
    let bits = tensor.storage().round(value).to_bits();
    match site.width {
        ElementWidth::Half => arena.set(site.offset(row, column), (bits >> BF16_SHIFT) as u16),
        _ => arena.set(site.offset(row, column), bits),
    }
}

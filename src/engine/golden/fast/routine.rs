//! The planned graph: for each of the examples that can be under way together, its nodes on its own tensors.

use super::{
    lanes::{Group, Task},
    memory::{Memory, Scratch, Worker},
    place::{Layout, Place},
    plan::Plan,
    portable::Portable,
    run::Nodes,
    split::{deal, split_totals},
    tile::Sixteen,
};
use crate::{
    config::Train,
    data::Example,
    engine::{
        golden::plain::{Pass, input_units},
        pass,
    },
    graph::{Graph, Input, Node, Rates, Role, TensorId},
};

/// The examples after the first may take this much together, for tensors of their own.
const TEAMS_BYTES: usize = 160 << 20;

/// Which of the processor's vector instructions to use.
#[derive(Clone, Copy)]
pub struct Kernels {
    pub is_portable: bool,
    pub sixteen: Option<Sixteen>,
}

impl Kernels {
    pub fn widest() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self { is_portable: false, sixteen: super::avx512::sixteen() };
        #[cfg(not(target_arch = "x86_64"))]
        Self { is_portable: true, sixteen: None }
    }
}

/// The nodes of the threads that work on one example.
pub struct Team {
    pub places: Vec<Place>,
    pub forward: Vec<Plan>,
    backward: Vec<Plan>,
    /// Its share of the step's two ends.
    pub prologue: Vec<Plan>,
    pub epilogue: Vec<Plan>,
    /// By team: its share of adding that team's parts to the totals.
    pub additions: Vec<Vec<Plan>>,
}

pub struct Routine {
    graph: Graph,
    pub train: Train,
    pub teams: Vec<Team>,
    pub memory: Memory,
    inputs: Vec<(TensorId, Input)>,
    kernels: Kernels,
}

/// A team at work.
pub struct Crew<'a> {
    pub team: &'a Team,
    pub worker: &'a mut Worker,
    pub scratches: &'a [Scratch],
}

impl Routine {
    /// Its memory is zeros, but for the constants and the `first_blocks`.
    pub fn new(
        whole: &Graph,
        train: &Train,
        threads: usize,
        kernels: Kernels,
        first_blocks: Vec<Group>,
    ) -> Self {
        let (mut graph, teams) = (whole.clone(), threads.min(train.batch));
        let additions = if teams > 1 { split_totals(&mut graph) } else { None };
        let layout = Layout::new(&graph, whole.tensors.len());
        let teams = additions
            .as_ref()
            .map_or(1, |_| teams.min(1 + TEAMS_BYTES / (layout.own_blocks * size_of::<Group>())));
        if teams == 1 && additions.is_some() {
            return Self::new(whole, train, 1, kernels, first_blocks);
        }

        let (places, additions) =
            (Vec::from_iter((0..teams).map(|team| layout.places(team))), additions.unwrap_or_default());
        let [prologues, additions, epilogues] =
            [&graph.prologue, &additions, &graph.epilogue].map(|nodes| deal(nodes, teams));
        let plan = |team: usize, nodes: &[&Node]| {
            nodes.iter().map(|node| Plan::new(&graph, &places[team], node)).collect()
        };
        let team = |team: usize| Team {
            places: places[team].clone(),
            forward: plan(team, &Vec::from_iter(&graph.forward)),
            backward: plan(team, &Vec::from_iter(&graph.backward)),
            prologue: plan(team, &prologues[team]),
            epilogue: plan(team, &epilogues[team]),
            additions: (0..teams).map(|other| plan(other, &additions[team])).collect(),
        };
        let memory = Memory::new(first_blocks, layout.blocks(teams), teams * graph.tensors.len());
        for id in graph.ids() {
            if let Some(units) = graph[id].constant_units() {
                places.iter().for_each(|places| {
                    memory.set(places[id.0], graph[id].columns.end, units.iter().copied())
                });
            }
        }
        let input = |id| if let Role::Input(input) = graph[id].role { Some((id, input)) } else { None };
        Self {
            inputs: graph.ids().filter_map(input).collect(),
            teams: (0..teams).map(team).collect(),
            train: train.clone(),
            graph,
            memory,
            kernels,
        }
    }

    pub fn worker(&self) -> (Worker, Scratch) {
        let Team { places, forward, backward, .. } = &self.teams[0];
        Worker::with_scratch(places, forward.iter().chain(backward))
    }

    pub fn feed(&self, team: &Team, example: &Example, rates: &Rates) {
        for &(id, input) in &self.inputs {
            let tensor = &self.graph[id];
            let positions = tensor.columns.indices(example.tokens.len());
            let units = positions.map(|position| input_units(tensor, input, position, example, rates));
            self.memory.set(team.places[id.0], tensor.columns.end, units);
        }
    }

    pub fn run(&self, plans: &[Plan], crew: &mut Crew, pass: Pass, is_training: bool) {
        let (Self { graph, memory, kernels, .. }, Crew { team, worker, scratches }) = (self, crew);
        let (places, sixteen) = (&team.places, kernels.sixteen);
        let nodes = Nodes { graph, places, plans, memory, worker, scratches, sixteen, pass, is_training };
        if kernels.is_portable {
            return nodes.run::<Portable>();
        }
        #[cfg(target_arch = "x86_64")]
        let Err(nodes) = super::avx2::with_lanes(nodes) else { return };
        nodes.run::<Portable>();
    }

    /// The forward and backward passes of one example.
    pub fn learn(&self, crew: &mut Crew, example: &Example, rates: &Rates, pass: Pass) {
        let (team, loss) = (crew.team, self.graph.loss);
        self.feed(team, example, rates);
        self.run(&team.forward, crew, pass, true);
        self.run(&team.backward, crew, pass, true);
        let value =
            |position| self.graph[loss].value(team.places[loss.0].get(&self.memory.blocks, 0, position));
        crew.worker.loss = pass::summed_loss(example, value);
    }
}

//! The fast engine against the plain one, with every kernel that this processor has.

mod models;
mod nodes;

use super::{EngineTuning, Fast};
use crate::{
    config::Config,
    engine::{
        Tensors,
        fast::{processor::Processor, threads::Threads},
    },
    graph::Graph,
};

const FORMATS: [&str; 3] = ["mxint8", "mxfp8", "mxfp4"];

/// The default config in `format`, with these settings, which are separated by spaces.
fn config(format: &str, settings: &str) -> Config {
    let settings = format!("numerics.format={format} {settings}");
    Config::default().with(&Vec::from_iter(settings.split_whitespace())).unwrap()
}

/// An engine for each kernel on one thread, and for the fastest on several. Those divide even the smallest nodes.
fn fast_engines(graph: &Graph, config: &Config) -> Vec<Fast> {
    let on_one_thread = Processor::available().into_iter().map(|processor| (processor, 1));
    let engine = |(processor, threads)| {
        let slab_elements = if threads == 2 { 1 } else { usize::MAX / 2 };
        let threads = Threads { count: threads, cycles_for_a_thread: 1 };
        let tuning = EngineTuning { processor, threads, slab_elements };
        Fast::tuned(graph, &config.train, tuning)
    };
    on_one_thread.chain([2, 5].map(|threads| (Processor::fastest(), threads))).map(engine).collect()
}

fn bits(values: impl IntoIterator<Item = f64>) -> Vec<u64> {
    values.into_iter().map(f64::to_bits).collect()
}

fn differs(name: &str, one: &Tensors, other: &Tensors) -> bool {
    one.get(name).map(|values| bits(values.iter())) != other.get(name).map(|values| bits(values.iter()))
}

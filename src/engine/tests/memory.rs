//! An engine's memory follows its longest example, and not the context.

use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Float, Golden, initial_tensors, mx},
    graph::Graph,
};

type NewEngine = fn(&Graph, &Config) -> Box<dyn Engine>;

#[test]
fn short_examples_take_little_memory_in_a_long_context() {
    /// One head's scores at the whole context would take 120 MB or more.
    const MOST_BYTES: u64 = 16 << 20;
    let example = Example { targets: vec![Some(1); 9], ..Example::unscored(&[2; 9]) };
    for positions in ["model.positions=learned", "model.positions=rotary"] {
        let fixed = Config::default().with(&["model.vocab=27", "model.context=7800", positions]).unwrap();
        let block_scaled = fixed.with(&["numerics.format=mxint8"]).unwrap();
        let engines: [(&Config, NewEngine); 3] = [
            (&fixed, |graph, config| Box::new(Float::new(graph, &config.train))),
            (&fixed, |graph, config| Box::new(Golden::new(graph, &config.train))),
            (&block_scaled, |graph, config| Box::new(mx::Fast::new(graph, &config.train))),
        ];
        for (index, (config, new)) in engines.into_iter().enumerate() {
            let graph = Graph::new(config).unwrap();
            let weights = initial_tensors(config);
            // Allocations are counted on one thread, so the engine must run on that.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            let train = || {
                let mut engine = new(&graph, config);
                engine.load(&weights).unwrap();
                engine.step(0, std::slice::from_ref(&example)).unwrap();
                engine.forward(&example).unwrap();
            };
            let bytes = pool.install(|| allocation_counter::measure(train)).bytes_max;
            assert!(bytes < MOST_BYTES, "engine {index} took {bytes} bytes with {positions}");
        }
    }
}

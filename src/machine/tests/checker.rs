//! The checker of fixed-point programs: it accepts what the compiler makes, and refuses each kind of broken program.

use crate::{
    compiler::{Entry, FixedProgram, Rule, Section, check},
    config::{Config, PRESETS},
    graph::Graph,
    isa::{Capture, Compute, Instruction, Pipeline, Port},
    machine::{compile_fixed, passes::PASSES},
};

#[derive(Clone)]
struct Compiled {
    program: FixedProgram,
    graph: Graph,
}

impl Compiled {
    /// Compiles a preset. The checker is the last pass, so the program has passed it.
    fn new(preset: &str, settings: &str) -> Self {
        let settings = Vec::from_iter(["model.vocab=27"].into_iter().chain(settings.split_whitespace()));
        let config = Config::load(preset, &settings).unwrap();
        let graph = Graph::new(&config).unwrap();
        let program =
            compile_fixed(&config, &graph, None).unwrap_or_else(|error| panic!("{preset}: {error:#}"));
        Self { program, graph }
    }

    fn broken_rule_with(&self, pipeline: Pipeline) -> Option<Rule> {
        check(&self.program, &self.graph, pipeline).err().map(|violation| violation.rule)
    }

    /// The rule that the program breaks after `edit`.
    fn broken_rule(&self, edit: impl FnOnce(&mut Vec<Entry>)) -> Option<Rule> {
        let mut edited = self.clone();
        edit(&mut edited.program.entries);
        edited.broken_rule_with(self.program.chip.pipeline())
    }

    /// The position of the first instruction that computes the node with this name.
    fn position(&self, name: &str) -> usize {
        let computes =
            |entry: &Entry| entry.name(&self.graph) == name && entry.instruction.compute().is_some();
        self.program.entries.iter().position(computes).unwrap_or_else(|| panic!("no instruction is {name}"))
    }
}

fn compute_at(entries: &mut [Entry], position: usize) -> &mut Compute {
    entries[position].instruction.compute_mut().unwrap()
}

#[test]
fn every_chip_is_validated_first_and_its_program_is_checked_last() {
    for (preset, settings) in [("microgpt", ""), ("tinytapeout", ""), ("tinytapeout-ihp", "")] {
        let chip = Compiled::new(preset, settings).program.chip;
        let names = Vec::from_iter(PASSES.iter().filter(|pass| (pass.applies)(&chip)).map(|pass| pass.name));
        assert_eq!([names[0], names[names.len() - 1]], ["validate", "check"], "{preset}");
    }
}

#[test]
fn every_preset_passes() {
    let is_fixed = |preset: &&str| Config::load(preset, &[]).unwrap().numerics.is_fixed();
    for preset in PRESETS.map(|(preset, _)| preset).into_iter().filter(is_fixed) {
        let compiled = Compiled::new(preset, "");
        assert_eq!(compiled.broken_rule(|_| ()), None, "{preset}");
    }
}

#[test]
fn arrays_of_1024_and_4096_multipliers_pass() {
    for multipliers in [1024, 4096] {
        for preset in ["wide", "gpt2-mini"] {
            let compiled = Compiled::new(preset, &format!("hardware.multipliers={multipliers}"));
            assert_eq!(compiled.program.chip.multipliers(), multipliers);
            assert_eq!(compiled.broken_rule(|_| ()), None, "{preset}");
        }
    }
}

/// A program for a pipeline that is one cycle shorter than the chip's is what a mistyped latency would give.
#[test]
fn a_latency_that_is_one_cycle_short_is_caught() {
    for preset in ["microgpt", "int8", "gpt2-mini"] {
        let compiled = Compiled::new(preset, "");
        let assumed = compiled.program.chip.pipeline();
        let actual = Pipeline { accumulate_latency: assumed.accumulate_latency + 1, ..assumed };
        assert_eq!(actual.readable_after(), assumed.readable_after() + 1);
        assert_eq!(compiled.broken_rule_with(assumed), None, "{preset}");
        assert_eq!(compiled.broken_rule_with(actual), Some(Rule::Latency), "{preset}");
    }
}

#[test]
fn a_missing_wait_is_caught() {
    let compiled = Compiled::new("microgpt", "");
    let first_of_forward = compiled.program.entries.iter().rposition(|entry| {
        entry.instruction.compute().is_some_and(|compute| compute.capture != Capture::None)
    });
    // The first of these two must wait for the instructions that copy the example's key, rate and length into
    // registers. The second must wait for the one result of the instruction before it.
    for position in [first_of_forward.unwrap() + 1, compiled.position("softmax.probabilities")] {
        let rule = compiled.broken_rule(|entries| {
            compute_at(entries, position).wait = Instruction::MAX_WAIT;
            compute_at(entries, position).chain = 0;
        });
        assert_eq!(rule, Some(Rule::Latency), "instruction {position}");
    }
}

#[test]
fn two_live_tensors_that_overlap_are_caught() {
    for (preset, settings) in
        [("microgpt", "hardware.rams=1"), ("tinytapeout", ""), ("tinytapeout-ihp", "hardware.rams=1")]
    {
        let compiled = Compiled::new(preset, settings);
        // The queries are read only after the keys are written.
        let queries = compiled.position("layers.0.attention.query");
        let keys = compiled.position("layers.0.attention.key");
        let [queries, keys] = [queries, keys].map(|position| {
            compiled.program.entries[position].instruction.compute().unwrap().operand(Port::Out).placement
        });
        // Every instruction agrees on the keys' new place, as it would after a mistake in the allocator.
        let rule = compiled.broken_rule(|entries| {
            let operands = entries
                .iter_mut()
                .filter_map(|entry| entry.instruction.compute_mut())
                .flat_map(|compute| &mut compute.operands);
            operands
                .filter(|operand| operand.placement == keys)
                .for_each(|operand| operand.placement = queries);
        });
        assert_eq!(rule, Some(Rule::Contents), "{preset}");
    }
}

#[test]
fn an_access_outside_the_memory_or_inside_the_program_is_caught() {
    for (preset, settings) in [("microgpt", ""), ("tinytapeout", ""), ("tinytapeout-ihp", "")] {
        let compiled = Compiled::new(preset, settings);
        let chip = &compiled.program.chip;
        let position = compiled.position("layers.0.mlp.up");
        let has_program_in_data = preset.starts_with("tinytapeout");
        for line in [if has_program_in_data { 0 } else { -1 }, chip.lines as i64 - 1] {
            let rule = compiled.broken_rule(|entries| {
                let out = &mut compute_at(entries, position).operands[Port::Out as usize];
                out.placement.line = line;
                out.rams = u32::MAX;
            });
            assert_eq!(rule, Some(Rule::Bounds), "{preset} {settings}, line {line}");
        }
    }
}

#[test]
fn two_dependent_nodes_in_the_wrong_order_are_caught() {
    let compiled = Compiled::new("tinytapeout", "train.optimizer=momentum hardware.adam=true");
    let is_in_epilogue = |entry: &Entry| entry.section == Section::Epilogue;
    let first = compiled.program.entries.iter().position(is_in_epilogue).unwrap();
    // The optimizer's first two nodes both write the momentum, so each finds a value there in either order.
    assert_eq!(compiled.broken_rule(|entries| entries.swap(first, first + 1)), Some(Rule::Order));
}

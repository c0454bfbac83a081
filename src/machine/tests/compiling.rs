use crate::{
    compiler::{Entry, FixedProgram, Section},
    config::Config,
    graph::Graph,
    isa::FixedChip,
    machine::{self, Chip, compile_fixed},
};

fn config(preset: &str, settings: &[&str]) -> Config {
    let vocab = if ["shakespeare", "wide"].contains(&preset) { "model.vocab=66" } else { "model.vocab=27" };
    Config::load(preset, &[&[vocab], settings].concat()).unwrap()
}

fn compiled(config: &Config, chip: Option<&FixedChip>) -> anyhow::Result<FixedProgram> {
    compile_fixed(config, &Graph::new(config)?, chip.cloned().map(Chip::from).as_ref())
}

fn refusal(preset: &str, settings: &[&str], chip: Option<&FixedChip>) -> String {
    compiled(&config(preset, settings), chip).unwrap_err().to_string()
}

#[test]
fn recomputation_makes_activation_memory_linear_in_the_context() {
    let bytes = |context: usize, recompute: bool| {
        let settings = [&format!("model.context={context}")[..], &format!("hardware.recompute={recompute}")];
        compiled(&config("shakespeare", &settings), None).unwrap().activation_bytes() as f64
    };
    let (short, long, stored) = (bytes(128, true), bytes(512, true), bytes(512, false));
    assert!(long <= 4.2 * short, "{long} at 512 and {short} at 128");
    assert!(long <= 0.5 * stored, "{long} recomputed and {stored} stored");
}

#[test]
fn temporaries_share_their_memory() {
    let config = config("microgpt", &[]);
    let graph = Graph::new(&config).unwrap();
    let unshared: usize = graph.forward.iter().chain(&graph.backward).map(|node| graph[node.out].len()).sum();
    let elements = |rams| compiled(&config.with(&[rams]).unwrap(), None).unwrap().activation_bytes() / 2;
    let (in_one, in_three) = (elements("hardware.rams=1"), elements("hardware.rams=3"));
    assert!(3 * in_one < unshared, "{in_one} of {unshared}");
    // Three RAMs need more in all than one, since each is sized for its own fullest moment.
    assert!(2 * in_three < 3 * in_one, "{in_three} and {in_one}");
}

/// The share of the multipliers' cycles in a step of `wide` that a matrix product needs.
fn useful_share_of_wide() -> f64 {
    let config = config("wide", &[]);
    let program = compiled(&config, None).unwrap();
    let (batch, length) = (config.train.batch as u64, config.model.context);
    let cycles =
        |entries: &[Entry]| machine::of(&program.chip).cycles(&program.chip, entries, length).total();
    let mut example = program.entries.clone();
    example.retain(|entry| matches!(entry.section, Section::Forward | Section::Backward));
    let step = cycles(program.step_entries()) + (batch - 1) as f64 * cycles(&example);
    (batch * Graph::new(&config).unwrap().useful_multiply_adds(length)) as f64 / (256.0 * step)
}

#[test]
fn the_wide_preset_does_useful_work_in_four_cycles_of_five() {
    let share = useful_share_of_wide();
    assert!(share >= 0.8, "{share}");
}

#[test]
fn a_psram_chip_does_not_depend_on_the_model() {
    let larger = [
        "model.layers=4",
        "model.width=64",
        "model.mlp_width=256",
        "model.norm=layernorm",
        "model.context=32",
    ];
    let [small, large] =
        [&[][..], &larger].map(|settings| compiled(&config("tinytapeout", settings), None).unwrap());
    assert_eq!(small.chip, large.chip);
    assert!(large.entries.len() > 3 * small.entries.len());
}

#[test]
fn a_psram_chip_multiplies_the_top_bytes_of_its_master_weights_without_a_copy() {
    let copies = |settings: &[&str]| {
        let program = compiled(&config("tinytapeout", settings), None).unwrap();
        program
            .entries
            .iter()
            .filter(|entry| entry.section == Section::Prologue && entry.source.is_some())
            .count()
    };
    assert_eq!(copies(&[]), 0);
    assert_eq!(copies(&["train.batch=2"]), 9);
}

#[test]
fn a_model_that_needs_what_the_chip_lacks_is_told_what_to_change() {
    let made = compiled(&config("microgpt", &[]), None).unwrap().chip;
    let messages = [
        refusal("tinytapeout", &["model.activation=gelu"], None),
        refusal("microgpt", &["train.optimizer=adam", "hardware.adam=false"], None),
        refusal("microgpt", &["hardware.memory_bytes=4096"], None),
        refusal("tinytapeout", &["hardware.memory_bytes=65536"], None),
        refusal("microgpt", &["hardware.instructions=64"], None),
        refusal("microgpt", &["hardware.multipliers=67"], None),
        refusal("microgpt", &["numerics.activations=Q15.1"], None),
        refusal("tinytapeout", &["model.mlp_width=512"], None),
        refusal("tinytapeout", &["hardware.clock_mhz=8"], None),
        refusal("tinytapeout", &["hardware.multipliers=16"], None),
        refusal("microgpt", &["model.activation=gelu"], Some(&made)),
        refusal("microgpt", &["model.layers=2"], Some(&made)),
        refusal("int8", &[], Some(&made)),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_chip_that_is_sized_to_its_model_gets_the_units_that_the_model_needs() {
    let units = |settings: &[&str]| {
        let chip = compiled(&config("microgpt", settings), None).unwrap().chip;
        (chip.gelu, chip.adam_factor_bits.is_some())
    };
    assert_eq!(units(&[]), (false, false));
    assert_eq!(units(&["model.activation=gelu"]), (true, false));
    assert_eq!(units(&["train.optimizer=momentum"]), (false, true));
}

#[test]
fn a_chip_description_reads_back_whole_and_refuses_edits_and_newer_versions() {
    let rounding = ["stochastic_rounding = true", "stochastic_rounding = false"];
    for (preset, [own, edited]) in [
        ("microgpt", rounding),
        ("tinytapeout", rounding),
        ("gpt2-mini", rounding),
        ("lora", ["bus_bits = 64", "bus_bits = 32"]),
        ("lora", ["lanes = 4", "lanes = 3"]),
    ] {
        let config = config(preset, &[]);
        let chip = machine::compile(&config, &Graph::new(&config).unwrap(), None).unwrap().chip();
        let text = machine::to_toml(&chip).unwrap();
        assert_eq!(machine::from_toml(&text).unwrap(), chip);
        let error = |from, to| machine::from_toml(&text.replace(from, to)).unwrap_err().to_string();
        assert!(error(own, edited).contains("was edited"));
        assert!(error("isa_version = ", "isa_version = 1").contains("install a newer one"));
    }
}

fn layout(chip: &FixedChip) -> String {
    let fields = &chip.encoding().fields;
    fields.iter().map(|(field, bits)| format!("{}:{bits}", field.name())).collect::<Vec<_>>().join(" ")
}

fn with_a_megabyte(preset: &str) -> FixedChip {
    machine::describe_fixed(&config(preset, &["hardware.memory_bytes=1048576"]), Default::default()).unwrap()
}

/// Chips that have been made depend on the order and the widths of an instruction's fields.
#[test]
fn the_encoding_of_instruction_set_two_never_changes() {
    insta::assert_snapshot!(
        ["int8", "icebreaker", "tinytapeout"].map(|preset| layout(&with_a_megabyte(preset))).join("\n\n")
    );
}

#[test]
fn a_model_that_fills_a_given_memory_still_fits_when_its_tensors_cannot_lie_where_they_wish() {
    let fits = |bytes: usize| {
        let memory = format!("hardware.memory_bytes={bytes}");
        compiled(&config("microgpt", &["model.mlp_width=200", "hardware.queue=2", &memory]), None)
    };
    let smallest = (20..).map(|kilobytes| kilobytes << 10).find_map(|bytes| fits(bytes).ok()).unwrap();
    let straddles = |entry: &Entry| {
        entry
            .instruction
            .compute()
            .is_some_and(|compute| compute.operands.iter().any(|operand| operand.rams.count_ones() > 1))
    };
    assert!(smallest.entries.iter().any(straddles));
}

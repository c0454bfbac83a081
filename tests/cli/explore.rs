//! `estimate`, `sweep` and `report`.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

const TINY: &str = "--set model.width=4 --set model.heads=2 --set model.mlp_width=6 --set train.steps=3";
/// One small 3 x 2 array for every simulation here, so that it is built once.
const ON_CHIP: &str = "--set hardware.multipliers=6 --set hardware.memory_bytes=65536";
const WORDS: &str =
    "ada\ngrace\nalan\nedsger\nbarbara\nken\ndennis\nmargaretta\nlinus\nniklaus\ndonald\nal\n";

fn with_words() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", WORDS);
    sandbox
}

fn sweep(flags: &str) -> String {
    format!("sweep int8 --data words.txt {TINY} {flags}")
}

fn rows(sandbox: &Sandbox, folder: &str) -> Vec<BTreeMap<String, String>> {
    let table = sandbox.read(&format!("{folder}/sweep.csv"));
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_point_that_is_refused_only_when_it_trains_does_not_end_the_sweep() {
    let sandbox = Sandbox::new();
    let line =
        "sweep microgpt --set train.steps=2 --set train.lora_rank=1 --vary train.trainable=*,head.weight";
    let result = sandbox.json(line);
    assert_eq!([&result["points"], &result["invalid"]], [2, 1]);
}

#[test]
fn estimated_cycles_are_within_one_percent_of_the_rtl() {
    let sandbox = with_words();
    for config in [
        &format!("int8 {ON_CHIP}"),
        &format!("int8 {ON_CHIP} --set train.batch=2 --set hardware.recompute=true"),
        "int8 --set hardware.multipliers=8 --set model.vocab=40",
        "icebreaker",
        "tinytapeout --set model.kind=encoder",
        "tinytapeout-small --set train.batch=2 --set hardware.recompute=true",
        "tinytapeout-mini --set hardware.clock_mhz=10",
        "tinytapeout-small --set hardware.wide_ids=true --set hardware.clock_mhz=10",
    ] {
        let flags = format!("{config} --data words.txt {TINY}");
        let (estimate, diff) =
            (sandbox.json(&format!("estimate {flags}")), sandbox.json(&format!("diff {flags}")));
        let ratio = number(&estimate["cycles_per_token"]) * number(&diff["tokens"]) / number(&diff["cycles"]);
        assert!((ratio - 1.0).abs() < 0.01, "{config}: {ratio}");
    }
}

#[test]
fn an_estimate_needs_no_tool_and_tells_the_two_memories_apart() {
    let sandbox = Sandbox::new();
    let estimate = |preset: &str| {
        let mut command = sandbox.command(&format!("estimate {preset} --json"));
        Outcome::of(command.env("PATH", "").env("TAPEGRAD_CACHE", sandbox.path("cache"))).expect(0).json()
    };
    let (on_chip, small, fast) =
        (estimate("microgpt"), estimate("tinytapeout-small"), estimate("tinytapeout"));
    assert_eq!([&on_chip["limit"], &on_chip["tiles"]], [&json!("arithmetic"), &Value::Null]);
    assert_eq!([&small["limit"], &small["ram_bits"]], [&json!("memory"), &json!(0)]);
    assert!(number(&on_chip["ram_bits"]) > 8.0 * number(&on_chip["memory_bytes"]));
    assert!(number(&small["price_eur"]) < number(&fast["price_eur"]));
    assert!(number(&small["cycles_per_token"]) > number(&fast["cycles_per_token"]));
}

#[test]
fn an_estimate_says_whether_any_device_holds_the_chip_and_narrower_numbers_cost_less() {
    let sandbox = Sandbox::new();
    let printed = |preset: &str| sandbox.run(&format!("estimate {preset}")).expect(0).stdout;
    assert!(
        printed("icebreaker").contains("An iCE40UP5K holds")
            && printed("microgpt").contains("An ECP5-25F holds")
    );
    assert!(printed("wide").contains("No FPGA that"));
    for preset in ["int8", "tinytapeout"] {
        let area = |bits| {
            number(&sandbox.json(&format!("estimate {preset} --set numerics.bits={bits}"))["area_um2"])
        };
        assert!(area(4) < area(6) && area(6) < area(8), "{preset}");
    }
    let stated = "--set numerics.weights=Q2.2 --set numerics.activations=Q3.1 --set numerics.gradients=Q2.2";
    let area = |flags| sandbox.json(&format!("estimate tinytapeout {flags}"))["area_um2"].clone();
    assert_eq!(area(stated), area(""));
}

#[test]
fn the_tiny_tapeout_presets_keep_to_their_budgets_of_area_and_cycles() {
    let sandbox = Sandbox::new();
    for (preset, most_um2, most_cycles) in
        [("tinytapeout", 128e3, 36e3), ("tinytapeout-small", 63e3, 72e3), ("tinytapeout-mini", 44e3, 150e3)]
    {
        let estimate = sandbox.json(&format!("estimate {preset}"));
        assert!(
            number(&estimate["area_um2"]) <= most_um2 && number(&estimate["cycles_per_token"]) <= most_cycles,
            "{estimate}"
        );
    }
}

#[test]
fn microgpt_trains_and_generates_within_its_budgets_of_cycles_and_ram() {
    let sandbox = Sandbox::new();
    let [wide, narrow] = ["microgpt", "int8"].map(|preset| sandbox.json(&format!("estimate {preset}")));
    assert!(
        number(&wide["ram_bits"]) <= 350_000.0 && number(&narrow["ram_bits"]) <= number(&wide["ram_bits"])
    );
    let run = sandbox.json("train microgpt --set train.steps=100 --out run");
    assert!(number(&run["cycles"]) / number(&run["tokens"]) <= 880.0, "{run}");
    let [chip, golden] =
        ["rtl", "golden"].map(|engine| sandbox.json(&format!("sample run --engine {engine}")));
    assert_eq!(chip["samples"], golden["samples"]);
    assert!(number(&chip["cycles_per_token"]) <= 600.0, "{chip}");
}

#[test]
fn a_sweep_trains_once_for_all_chips_and_gives_the_mean_of_what_train_gives() {
    let sandbox = with_words();
    let result =
        sandbox.json(&sweep("--vary model.heads=1,2 --vary hardware.multipliers=1,2,4 --seeds 2 --out grid"));
    assert_eq!([&result["points"], &result["trainings"]], [6, 4]);
    let loss = |seed| {
        let line = format!("train int8 --engine golden --data words.txt {TINY} --set train.seed={seed}");
        number(&sandbox.json(&line)["heldout_loss"])
    };
    let (rows, mean) = (rows(&sandbox, "grid"), (loss(0) + loss(1)) / 2.0);
    assert!(rows[3..].iter().all(|row| row["heldout_loss"].parse() == Ok(mean)));
    let estimate =
        sandbox.json(&format!("estimate int8 --data words.txt {TINY} --set hardware.multipliers=4"));
    assert_eq!(rows[5]["area_um2"].parse(), Ok(number(&estimate["area_um2"])));
}

#[test]
fn a_sweep_has_a_float_baseline_only_if_asked_and_it_is_what_train_gives() {
    let sandbox = with_words();
    sandbox.run(&sweep("--vary numerics.bits=6,12 --out fixed")).expect(0);
    assert!(!sandbox.read("fixed/sweep.csv").contains("float_loss"));
    sandbox.run(&sweep("--vary numerics.bits=6,12 --seeds 2 --float --out both")).expect(0);
    let loss = |seed| {
        let line = format!("train int8 --engine float --data words.txt {TINY} --set train.seed={seed}");
        number(&sandbox.json(&line)["heldout_loss"])
    };
    let mean = (loss(0) + loss(1)) / 2.0;
    let rows = rows(&sandbox, "both");
    assert!(
        rows.iter().all(|row| (row["float_loss"].parse::<f64>().unwrap() - mean).abs() < 1e-9),
        "{rows:?}"
    );
    sandbox.run("report both").expect(0);
    for plot in ["area", "energy"].map(|name| sandbox.read(&format!("both/plots/{name}.svg"))) {
        assert!(plot.contains(&format!("float at its best: {mean:.3}")) && plot.contains("bits=12"));
    }
    assert!(sandbox.read("both/plots/by-numerics-bits.svg").contains("numerics.bits"));
}

#[test]
fn tied_keys_vary_together_and_a_budget_names_the_best_point_within_it() {
    let sandbox = with_words();
    let grid =
        "--vary model.width=4,8 --with model.mlp_width=6,12 --vary hardware.multipliers=1,4 --out grid";
    assert_eq!(sandbox.json(&sweep(grid))["points"], 4);
    let rows = rows(&sandbox, "grid");
    assert!(rows.iter().all(|row| (row["model.width"] == "4") == (row["model.mlp_width"] == "6")));
    let figure = |point: usize, column: &str| rows[point][column].parse::<f64>().unwrap();
    let best = |budget: String| sandbox.json(&sweep(&format!("{grid} --budget {budget}")))["best"].clone();
    let better = if figure(0, "heldout_loss") < figure(2, "heldout_loss") { 0 } else { 2 };
    assert_eq!(best("cycles=1e9".into()), better + 1);
    assert_eq!(best(format!("area={}", figure(0, "area_um2").max(figure(2, "area_um2")))), better);
    assert_eq!(best(format!("cycles={}", figure(1, "cycles_per_token"))), 1);
    assert_eq!(best("tiles=8x4".into()), Value::Null);
    let uneven = sweep("--vary model.width=4,8 --with model.heads=1");
    assert!(sandbox.run(&uneven).expect(2).stderr.contains("model.heads"));
    assert!(sandbox.run(&sweep("--budget euros=3")).expect(2).stderr.contains("tiles=6"));
}

#[test]
fn runs_share_a_plot_and_a_run_shows_when_its_tensors_began_to_saturate() {
    let sandbox = with_words();
    let train = format!("train int8 --engine golden --data words.txt {TINY} --set train.eval_every=1");
    sandbox.run(&format!("{train} --out calm")).expect(0);
    sandbox.run(&format!("{train} --set numerics.activations=Q1.7 --out tight")).expect(0);
    sandbox.run("report tight").expect(0);
    assert!(sandbox.read("tight/plots/saturation.svg").contains("embedding"));
    sandbox.run("report calm tight --out both").expect(0);
    for plot in ["loss", "heldout"].map(|name| sandbox.read(&format!("both/plots/{name}.svg"))) {
        assert!(plot.contains("calm") && plot.contains("tight"));
    }
    assert!(sandbox.read("both/report.html").contains("Q1.7"));
    assert!(sandbox.run("report calm both").expect(2).stderr.contains("run.json"));
}

#[test]
fn invalid_and_diverging_points_are_recorded_with_their_reason() {
    let sandbox = with_words();
    let flags = "--set train.schedule=constant --vary model.heads=2,3,=1+1 --vary train.learning_rate=0.01,16 --out grid";
    sandbox.run(&sweep(flags)).expect(0);
    let rows = rows(&sandbox, "grid");
    let statuses: Vec<_> = rows.iter().map(|row| (&*row["status"], &*row["pareto"])).collect();
    assert_eq!(statuses[..3], [("ok", "true"), ("diverged", "false"), ("invalid", "false")]);
    assert!(rows[1]["reason"].contains("train.learning_rate") && rows[2]["reason"].contains("must divide"));
    assert_eq!(rows[4]["model.heads"], "'=1+1");
}

#[test]
fn a_sweep_for_a_chip_that_exists_keeps_its_area_and_refuses_what_it_cannot_run() {
    let sandbox = with_words();
    sandbox.run(&format!("generate int8 {ON_CHIP} --out chip")).expect(0);
    let flags = "--vary model.layers=1,2 --vary model.activation=relu,gelu --cosim";
    sandbox.run(&sweep(&format!("{flags} --chip chip/chip.toml --out grid"))).expect(0);
    let (rows, area) =
        (rows(&sandbox, "grid"), &sandbox.json("estimate int8 --chip chip/chip.toml")["area_um2"]);
    for row in [&rows[0], &rows[2]] {
        let cycles = |column: &str| row[column].parse::<f64>().unwrap();
        assert_eq!(row["area_um2"].parse(), Ok(number(area)));
        assert!((cycles("rtl_cycles_per_token") / cycles("cycles_per_token") - 1.0).abs() < 0.01);
    }
    assert!(rows[1]["status"] == "invalid" && rows[1]["reason"].contains("GELU"), "{:?}", rows[1]);
}

#[test]
fn merged_shards_equal_the_whole_sweep() {
    let sandbox = with_words();
    let grid = "--vary hardware.multipliers=1,2 --vary model.heads=1,2,3,4";
    let whole = number(&sandbox.json(&sweep(&format!("{grid} --out whole")))["trainings"]);
    let shards =
        (0..3).map(|shard| sandbox.json(&sweep(&format!("{grid} --shard {shard}/3 --out part{shard}"))));
    assert_eq!(shards.map(|result| number(&result["trainings"])).sum::<f64>(), whole);
    sandbox.run("sweep --merge part2 part0 part1 --out merged").expect(0);
    for name in ["sweep.csv", "sweep.json"] {
        assert_eq!(sandbox.read(&format!("merged/{name}")), sandbox.read(&format!("whole/{name}")));
    }

    sandbox.run(&sweep(&format!("{grid} --set train.seed=1 --shard 2/3 --out other"))).expect(0);
    for (line, message) in [
        ("sweep --merge part0 part1".into(), "shard 2/3 is missing"),
        ("sweep --merge part0 part1 part1".into(), "are both shard 1/3"),
        ("sweep --merge part0 part1 other".into(), "differ in their config"),
        (sweep(&format!("{grid} --shard 1/3 --out part2")), "holds shard 2/3"),
    ] {
        let error = sandbox.run(&line).expect(2).stderr;
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn an_interrupted_sweep_does_only_what_is_left() {
    let (sandbox, line) = (with_words(), sweep("--vary train.seed=1,2,3,4 --out grid"));
    sandbox.json(&line);
    let (table, journal) = (sandbox.read("grid/sweep.csv"), sandbox.read("grid/progress/journal.txt"));
    // As a kill leaves it: no results, and a line cut short.
    ["grid/sweep.csv", "grid/sweep.json"]
        .iter()
        .for_each(|name| fs::remove_file(sandbox.path(name)).unwrap());
    sandbox.write("grid/progress/journal.txt", &journal[..journal.len() - 5]);
    assert_eq!(sandbox.json(&line)["trainings"], 1);
    assert_eq!(sandbox.read("grid/sweep.csv"), table);
    assert_eq!(sandbox.json(&line)["trainings"], 0);
    sandbox.write("words.txt", WORDS.replace("ken", "ned"));
    assert_eq!(sandbox.json(&line)["trainings"], 4);
}

#[test]
fn a_sweep_that_cannot_run_is_refused_before_anything_is_written() {
    let sandbox = with_words();
    let many = Vec::from_iter((1..=101).map(|value| value.to_string())).join(",");
    for (flags, message) in [
        ("--vary model.widht=4,8".into(), "Did you mean model.width?"),
        ("--vary model.width".into(), "table.key=a,b,c"),
        ("--vary model.width=4,,8".into(), "an empty value"),
        ("--vary model.width=4,4".into(), "has 4 twice"),
        ("--vary model.width=4 --vary model.width=8".into(), "varied twice"),
        ("--shard 4/3".into(), "I at most N"),
        (format!("--vary train.seed={many} --vary train.steps={many}"), "10201 points"),
    ] {
        let error = sandbox.run(&sweep(&flags)).expect(2).stderr;
        assert!(error.contains(message), "{error}");
    }
    assert!(!sandbox.path("build").exists());
}

#[test]
fn a_rate_that_the_optimizer_does_not_read_is_pointed_out() {
    let sandbox = with_words();
    for (line, is_unused) in [
        (sweep("--vary train.momentum=0.5,0.9"), true),
        (sweep("--vary train.momentum=0.5,0.9 --vary train.optimizer=sgd,momentum"), false),
        (format!("train microgpt --engine golden {TINY} --set train.beta2=0.9"), true),
        ("estimate microgpt --set train.momentum=0.5".into(), true),
        ("estimate microgpt --set train.beta1=0.5 --set train.optimizer=adam".into(), false),
    ] {
        let notices = sandbox.run(&line).expect(0).stderr;
        assert_eq!(notices.contains("has no effect without train.optimizer"), is_unused, "{line}: {notices}");
    }
}

#[test]
fn a_cosimulated_point_has_the_cycles_of_its_rtl() {
    let sandbox = with_words();
    sandbox.run(&sweep(&format!("{ON_CHIP} --cosim --out grid"))).expect(0);
    let run = sandbox.json(&format!("train int8 --data words.txt {TINY} {ON_CHIP}"));
    assert_eq!(
        rows(&sandbox, "grid")[0]["rtl_cycles_per_token"].parse(),
        Ok(number(&run["cycles"]) / number(&run["tokens"]))
    );
}

/// The page, which must stand alone, hold these plots and have let no `<script>` through.
fn page(sandbox: &Sandbox, folder: &str, plots: &[&str]) -> String {
    sandbox.run(&format!("report {folder}")).expect(0);
    let page = sandbox.read(&format!("{folder}/report.html"));
    assert!(plots.iter().all(|name| page.contains(&sandbox.read(&format!("{folder}/plots/{name}.svg")))));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("href"));
    assert_eq!(page.matches("src=").count(), page.matches("src=\"data:").count());
    page
}

#[test]
fn a_run_and_a_sweep_get_pages_on_which_text_stays_text() {
    let sandbox = with_words();
    sandbox.write("<script>.txt", WORDS);
    let run = sandbox.json(&format!("train int8 --data <script>.txt {TINY} {ON_CHIP} --out run"));
    let loss = format!("{:.4}", number(&run["heldout_loss"]));
    assert!(page(&sandbox, "run", &["loss", "profile", "roofline", "ranges"]).contains(&loss));
    sandbox
        .run(&sweep("--vary tapeout.author=<script>,me --vary model.heads=1,<script> --out grid"))
        .expect(0);
    assert!(page(&sandbox, "grid", &["area", "speed", "energy"]).contains("bad model.heads"));
}

#[test]
fn a_layouts_page_shows_what_failed_and_what_did_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("die/layout.svg", "<svg xmlns=\"http://www.w3.org/2000/svg\"><script/></svg>");
    let layout = r#"{
        "format_version": 1, "top": "<script>", "verilog_sha256": "", "librelane_version": "", "tiles": "3x2",
        "price_eur": 420, "clock_mhz": 50, "gds": "", "netlist": "", "picture": "", "reports": "",
        "passed": false, "failures": ["setup"], "not_run": ["LVS"], "drc_errors": 0, "slew_violations": 22,
        "setup_slack_ns": {"slow": -0.25}, "hold_slack_ns": {"slow": 0.1},
        "synthesised_area_um2": 3, "area_um2": 4, "units": {"walker": 4}, "verilator_steps": 0, "icarus_steps": 0
    }"#;
    sandbox.write("die/harden.json", layout);
    let page = page(&sandbox, "die", &["units"]).replace("</td><td>", "|");
    for row in [
        "DRC errors|0|clean",
        "LVS errors||not run",
        "Slew violations|22|beyond the timing tables",
        "Precheck||not run",
        "slow|-0.250|+0.100|failed",
    ] {
        assert!(page.contains(row), "{row}");
    }

    sandbox.write("die/harden.json", layout.replace("version\": 1", "version\": 2"));
    assert!(sandbox.run("report die").expect(2).stderr.contains("is not of format 1"));
    assert!(sandbox.run("report .").expect(2).stderr.contains("has none of run.json"));
}

#[test]
fn a_damaged_or_extreme_sweep_is_refused_or_drawn_but_never_panics() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(70_000);
    sandbox
        .run(&format!("sweep microgpt --set train.steps=1 --vary tapeout.title=a,{long} --out good"))
        .expect(0);
    let good: serde_json::Value = serde_json::from_str(&sandbox.read("good/sweep.json")).unwrap();
    let axes = vec![good["plan"]["grid"]["axes"][0].clone(); 65];
    for (place, value, status) in [
        ("/plan/grid/axes", axes.into(), 2),
        ("/points/1/point", 0.into(), 2),
        ("/points/1/area_um2", 1e-310.into(), 0),
    ] {
        let mut changed = good.clone();
        *changed.pointer_mut(place).unwrap() = value;
        sandbox.write("changed/sweep.json", changed.to_string());
        sandbox.run("report changed").expect(status);
    }
}

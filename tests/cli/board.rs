//! `image`, the driver's own files on simulated pins, and `import`.
//!
//! `BOARD_PYTHON=micropython` runs the demo board's driver in MicroPython.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::sandbox::{Outcome, Sandbox, project_file};

/// Columns that fill no line, and more examples than the queue holds.
const TINY: &str = "--set model.width=6 --set model.heads=2 --set model.mlp_width=5 --set model.context=5 \
    --set train.init_deviation=0.4";
const PINS: &str = "--top-module tt_um_tapegrad -CFLAGS -DPINS";
const TINY_TAPEOUT: &str = "tinytapeout-small --set hardware.queue=2";
const FPGA: &str = "--set hardware.multipliers=4 --set hardware.clock_mhz=8 --set hardware.queue=4 \
    --set hardware.memory_bytes=8192 --set hardware.instructions=128";

/// A chip's description, and a board that simulates its Verilog.
struct Board {
    chip: PathBuf,
    simulator: PathBuf,
    python: String,
    /// That of a board with a UART.
    clock_hz: Option<u64>,
}

static DEMO_BOARD: LazyLock<Board> = LazyLock::new(|| Board {
    python: env::var("BOARD_PYTHON").unwrap_or("python3".into()),
    clock_hz: None,
    ..Board::build("demo-board", &format!("generate {TINY_TAPEOUT}"), PINS)
});
static FPGA_BOARD: LazyLock<Board> = LazyLock::new(|| {
    Board::build("fpga-board", &format!("generate microgpt {TINY} {FPGA}"), "--top-module tapegrad_uart_top")
});

impl Board {
    /// It lasts, so that a later run of the tests need not compile again.
    fn folder(name: &str) -> PathBuf {
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
        // Verilator's makefile cannot work under a path with a space.
        let parent = if parent.to_string_lossy().contains(' ') { env::temp_dir() } else { parent.into() };
        parent.join(format!("tapegrad-{name}"))
    }

    fn build(name: &str, command: &str, flags: &str) -> Self {
        Self::build_with(name, command, flags, &[])
    }

    /// `plants` are a module, a text of it, and what replaces that.
    fn build_with(name: &str, command: &str, flags: &str, plants: &[[&str; 3]]) -> Self {
        let folder = Self::folder(name);
        if !plants.is_empty() {
            _ = fs::remove_dir_all(&folder);
        }
        // With no tools, `synth` stops once it has written the sources.
        let is_fpga = command.starts_with("synth");
        Outcome::of(Sandbox::new().command(&format!("{command} --out")).arg(&folder).env("PATH", ""))
            .expect(if is_fpga { 3 } else { 0 });
        if is_fpga {
            fs::copy(project_file("tests/board/ice40_pll.v"), folder.join("pll.v")).unwrap();
            // Yosys's own model of the SPRAM.
            let script = "yosys -q -p 'write_file cells.txt +/ice40/cells_sim.v' && \
                sed -n '/^module SB_SPRAM256KA/,/^endmodule/p' cells.txt > spram.v";
            Outcome::of(Command::new("sh").args(["-c", script]).current_dir(&folder)).expect(0);
        }
        for [module, sound, faulty] in plants {
            let path = folder.join(format!("rtl/tapegrad_{module}.v"));
            let text = fs::read_to_string(&path).unwrap();
            assert!(text.contains(sound), "{module} has no `{sound}`");
            fs::write(path, text.replace(sound, faulty)).unwrap();
        }
        Self::compile(&folder, flags)
    }

    /// A Tiny Tapeout chip of an earlier release, from `tests/fixtures`.
    fn kept(fixture: &str) -> Self {
        let folder = Self::folder(&fixture.replace('/', "-"));
        fs::create_dir_all(&folder).unwrap();
        for file in fs::read_dir(project_file("tests/fixtures").join(fixture)).unwrap() {
            let file = file.unwrap();
            if !folder.join(file.file_name()).exists() {
                fs::copy(file.path(), folder.join(file.file_name())).unwrap();
            }
        }
        Self { clock_hz: None, ..Self::compile(&folder, PINS) }
    }

    fn compile(folder: &Path, flags: &str) -> Self {
        for (from, to) in [("tests/board/board.cpp", "board.cpp"), ("tb/psram.h", "psram.h")] {
            let text = fs::read(project_file(from)).unwrap();
            if fs::read(folder.join(to)).ok().as_ref() != Some(&text) {
                fs::write(folder.join(to), text).unwrap();
            }
        }
        let script = format!(
            "verilator --cc --exe --build -j 2 -O3 --no-timing --x-initial unique --prefix Vchip {flags} \
             -MAKEFLAGS 'OPT_FAST=-O1 OPT_GLOBAL=-O0' board.cpp $(find . -name '*.v' ! -path './bench/*' | sort)"
        );
        Outcome::of(Command::new("sh").args(["-c", &script]).env_remove("MAKEFLAGS").current_dir(folder))
            .expect(0);
        let description: toml::Table = fs::read_to_string(folder.join("chip.toml")).unwrap().parse().unwrap();
        Self {
            clock_hz: description["chip"]["clock_mhz"].as_float().map(|mhz| (1e6 * mhz) as u64),
            chip: folder.join("chip.toml"),
            simulator: folder.join("obj_dir/Vchip"),
            python: "python3".into(),
        }
    }

    /// A sandbox with this chip's `chip.toml`.
    fn sandbox(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        fs::copy(&self.chip, sandbox.path("chip.toml")).unwrap();
        sandbox
    }

    /// What the driver in the folder `image` prints in a scenario of tests/board/scenario.py.
    fn drive(&self, sandbox: &Sandbox, scenario: &str) -> String {
        let script = "rm -f commands answers; mkfifo commands answers; \"$0\" < commands > answers & \"$@\"";
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(&self.simulator).arg(&self.python);
        command.arg(project_file("tests/board/scenario.py")).args(["image", scenario]);
        command.args(self.clock_hz.map(|hz| hz.to_string()));
        Outcome::of(command.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(sandbox.path("")))
            .expect(0)
            .stdout
    }

    /// Trains on the pins, and expects the golden engine's weights and its likeliest sample.
    fn trains_as_golden_does(&self, sandbox: &Sandbox, job: &str, prompt: &str) -> serde_json::Value {
        let image = sandbox.json(&format!("image {job} --chip chip.toml --out image"));
        let printed = self.drive(sandbox, "run");
        assert!(printed.contains("bit-exact: every checksum") && !printed.contains("problem"), "{printed}");

        let imported = sandbox.json("import image/dump.bin --image image --out imported");
        let golden = sandbox.json(&format!("train {job} --engine golden --out golden"));
        assert_eq!(imported["bit_exact"], true);
        assert_eq!([&imported["weights_sha256"], &image["weights_sha256"]], [&golden["weights_sha256"]; 2]);
        let likeliest =
            sandbox.run(&format!("sample imported --count 1 --temperature 0 {prompt}")).expect(0).stdout;
        assert!(printed.ends_with(&format!("likeliest: {likeliest}")), "{printed} but {likeliest}");
        image
    }
}

/// Words of one to three letters that use 100 symbols, of one to three bytes each.
fn hundred_symbols() -> String {
    let symbols: Vec<char> = ('a'..='z').chain('а'..='я').chain(('ぁ'..).take(42)).collect();
    let word =
        |index: usize| (0..=index % 3).map(|place| symbols[(index + 37 * place) % 100]).collect::<String>();
    (0..200).map(|index| word(index) + "\n").collect()
}

#[test]
fn a_list_of_100_symbols_trains_through_the_driver_and_the_pins_to_the_golden_weights() {
    let sandbox = DEMO_BOARD.sandbox();
    sandbox.write("words.txt", hundred_symbols());
    let job = format!("{TINY_TAPEOUT} {TINY} --data words.txt --set train.steps=5");
    assert_eq!(DEMO_BOARD.trains_as_golden_does(&sandbox, &job, "")["refills"], 5);
    let manifest: serde_json::Value = serde_json::from_str(&sandbox.read("image/image.json")).unwrap();
    assert_eq!(manifest["sampling"]["symbols"].as_str().unwrap().chars().count(), 100);
}

#[test]
fn the_driver_trains_the_kept_verilog_of_tinytapeout_mini() {
    let board = Board::kept("instruction-set-2/chips/tinytapeout-mini");
    let sandbox = board.sandbox();
    sandbox.write("words.txt", "abcab\nba\nabb\nb\n");
    board.trains_as_golden_does(&sandbox, &format!("int8 {TINY} --data words.txt --set train.steps=2"), "");
}

#[test]
fn the_driver_learns_a_text_to_the_weights_that_the_golden_model_gets_from_it() {
    for (board, job) in [(&*DEMO_BOARD, TINY_TAPEOUT), (&*FPGA_BOARD, "microgpt --set train.reduction=mean")]
    {
        let sandbox = board.sandbox();
        sandbox.write("words.txt", "abb\n".repeat(20));
        let train = "--set train.steps=5 --set train.batch=2 --set train.schedule=constant";
        sandbox
            .run(&format!("image {job} {TINY} {train} --data words.txt --chip chip.toml --out image"))
            .expect(0);
        let printed = board.drive(&sandbox, "learn");
        assert!(printed.contains("\nexact\n") && printed.contains("problem: the text has 'c'"), "{printed}");

        let printed = board.drive(&sandbox, "mishaps");
        assert!(printed.ends_with("\nexact\n"), "{printed}");
        assert_eq!(sandbox.json("import image/dump.bin --image image --out last")["bit_exact"], true);
        // The image has no weights for that step to compare with.
        let early = sandbox.json("import image/early.bin --image image --out early");
        assert!(early["steps"] == 2 && early["bit_exact"].is_null(), "{early}");
    }
}

#[test]
fn the_driver_learns_classes_and_numbers_from_raw_readings_to_the_golden_weights() {
    const STEPS: usize = 3;
    const BATCH: usize = 2;
    // Three positions of a converter's counts and of a channel with two decimals.
    let raw_readings = |row: usize| Vec::from_iter((0..6).map(|at| ((row * 37 + at * 101) % 59) as i64 - 20));
    let in_file_units = |row: usize| {
        let raw = raw_readings(row);
        Vec::from_iter(raw.chunks(2).map(|pair| format!("{},{}", pair[0], pair[1] as f64 / 100.0))).join(",")
    };
    for task in ["classify", "regress"] {
        let label = |row: usize| match task {
            "classify" => serde_json::json!(["lift", "push", "rest"][row % 3]),
            _ => serde_json::json!(row * 131 % 700),
        };
        let sandbox = DEMO_BOARD.sandbox();
        let columns = "x1,y1,x2,y2,x3,y3";
        let rows = (0..24).map(|row| format!("{},{}\n", in_file_units(row), label(row)));
        sandbox.write("rows.csv", format!("{columns},answer\n{}", String::from_iter(rows)));
        // Without a shuffle, and with a file of held-out rows, the examples come in the file's order.
        sandbox
            .run(&format!(
                "image {TINY_TAPEOUT} {TINY} --set model.task={task} --data rows.csv --set data.channels=2 \
                 --set data.shuffle=false --set data.validation=rows.csv --set train.steps={STEPS} \
                 --set train.batch={BATCH} --set train.schedule=constant --set train.init_deviation=0.1 \
                 --chip chip.toml --out image"
            ))
            .expect(0);
        let printed = DEMO_BOARD.drive(&sandbox, "long_wires");
        assert!(printed.contains("bit-exact: every checksum"), "{printed}");

        let examples = Vec::from_iter((0..STEPS * BATCH).map(|row| (raw_readings(row), label(row))));
        sandbox
            .write("image/steps.json", serde_json::to_vec(&Vec::from_iter(examples.chunks(BATCH))).unwrap());
        let printed = DEMO_BOARD.drive(&sandbox, "labels");
        let answer = printed.split_once("\nexact\n").expect(&printed).1.trim();
        assert_eq!(sandbox.json("import image/dump.bin --image image --out learnt")["bit_exact"], true);
        sandbox.write("new.csv", format!("{columns}\n{}\n", in_file_units((STEPS - 1) * BATCH)));
        let predicted = sandbox.run("predict learnt --data new.csv --engine golden").expect(0).stdout;
        let expected = predicted.lines().last().unwrap().split([',', ' ', '\t']).next().unwrap();
        match answer.parse::<f64>() {
            Ok(number) => {
                assert!((number - expected.parse::<f64>().unwrap()).abs() < 0.01, "{answer}, {predicted}")
            }
            Err(_) => assert_eq!(answer, expected),
        }
    }
}

#[test]
fn the_driver_reports_the_saturations_that_the_golden_model_counts() {
    let sandbox = FPGA_BOARD.sandbox();
    sandbox.write("words.txt", "ab\nba\nabb\nb\n");
    let job =
        format!("microgpt {TINY} --data words.txt --set train.steps=3 --set numerics.activations=Q2.14");
    sandbox.run(&format!("image {job} --chip chip.toml --out image")).expect(0);
    let count = sandbox.json(&format!("train {job} --engine golden"))["saturations"].as_u64().unwrap();
    let printed = FPGA_BOARD.drive(&sandbox, "saturations");
    assert!(count > 0 && printed.contains(" results saturated\n"), "{printed}");
    assert!(printed.ends_with(&format!("counted {count}\n")), "{printed} but {count}");
}

#[test]
fn the_driver_tells_each_fault_of_a_board_from_the_others() {
    let sandbox = DEMO_BOARD.sandbox();
    sandbox.write("words.txt", "ab\nba\nabb\nb\n");
    let job = format!("{TINY_TAPEOUT} {TINY} --data words.txt --set train.steps=2 --out image");
    sandbox.run(&format!("image {job} --chip chip.toml")).expect(0);
    let expect = |scenario, ending: &str| {
        let printed = DEMO_BOARD.drive(&sandbox, scenario);
        assert!(printed.lines().last().unwrap().contains(ending), "{scenario}: {printed}");
    };
    expect("start", "and so does its PSRAM at read delay 1");
    let printed = DEMO_BOARD.drive(&sandbox, "long_wires");
    assert!(printed.contains("read delay 2") && printed.contains("bit-exact: every"), "{printed}");
    expect("lowest_clock", "bit-exact: every checksum");
    expect("too_long_wires", "problem: wrong clock: all works at 10 MHz, but not at 50 MHz");
    expect("slow_clock", "problem: wrong clock: at 5 MHz the PSRAM would lose data");
    expect("no_clock", "problem: no answer");
    expect("no_pmod", "problem: no PSRAM");
    expect("stuck_high", "problem: bad PSRAM: wrong data on SD2.");
    expect("dead_address_line", "problem: bad memory: 0x0 holds");
    expect("other_project", "problem: wrong chip: it answers 0x3c");
    expect("other_shuttle", "problem: wrong chip: the shuttle ttsky26d has no tt_um_other");
    expect("no_carrier", "problem: no chip");
    expect("unsafe", "problem: the firmware will not enable tt_um_unsafe");
    for scenario in ["forced", "highest_clock"] {
        expect(scenario, "and so does its PSRAM at read delay 1");
    }
    expect("dip_switch", "turn the DIP switches off");
    expect("endless_run", "problem: the chip hangs");
    expect("no_program", "damaged: load it again (at instruction 0, in phase 0)");
    expect("flipped_bit", "problem: the chip departed from the golden model");
    let mismatch = sandbox.run("import image/dump.bin --image image --json").expect(1);
    assert_eq!(mismatch.json()["bit_exact"], false);
    assert!(mismatch.stderr.contains("differ from the golden model's. The first is"), "{}", mismatch.stderr);

    let mut load = fs::read(sandbox.path("image/load.bin")).unwrap();
    load[100] ^= 1;
    sandbox.write("image/load.bin", load);
    expect("flipped_bit", "problem: load.bin is damaged");
    fs::remove_file(sandbox.path("image/load.bin")).unwrap();

    sandbox.run(&format!("image {job} --set hardware.queue=4")).expect(0);
    expect("start", "problem: wrong chip: its ID is");
    let stale = sandbox.run("import image/dump.bin --image image").expect(2);
    assert!(stale.stderr.contains("was made with another image"), "{}", stale.stderr);
}

/// What the driver prints in a scenario, for a preset's chip with these faults.
fn with_faults(preset: &str, name: &str, plants: &[[&str; 3]], scenario: &str) -> String {
    let (command, flags) = (format!("generate {preset}"), PINS);
    let board = Board { clock_hz: None, ..Board::build_with(name, &command, flags, plants) };
    let sandbox = board.sandbox();
    sandbox.write("words.txt", "abcab\nba\nabb\nb\n");
    let job = format!("{preset} {TINY} --data words.txt --set train.steps=2");
    sandbox.run(&format!("image {job} --chip chip.toml --out image")).expect(0);
    board.drive(&sandbox, scenario)
}

#[test]
fn a_sound_chip_passes_the_test_of_its_latches_and_every_single_step() {
    for preset in ["tinytapeout", "tinytapeout-mini"] {
        let printed = with_faults(preset, preset, &[], "single_steps");
        assert!(printed.contains("latches are sound") && printed.ends_with("fault: None\n"), "{printed}");
    }
}

#[test]
fn the_driver_names_a_stuck_latchs_word_and_a_wrong_adders_instruction() {
    let words = "assign words = stored;";
    let stuck = |bit: u32, how: &str| {
        format!("assign words = stored {how}({{{{(WORDS*BITS-1){{1'b0}}}}, 1'b1}} << {bit});")
    };
    for (preset, module, sound, faulty, named) in [
        ("tinytapeout", "buffer_latches", words, stuck(8 * 29 + 3, "& ~"), "line 3, column 5 of square 0"),
        ("tinytapeout-mini", "accumulator_latches", words, stuck(24 * 5 + 20, "| "), "row 1, lane 2"),
        (
            "tinytapeout-mini",
            "instruction_latches",
            words,
            stuck(8 * 17 + 1, "| "),
            "byte 17 of the instruction",
        ),
        (
            "tinytapeout-small",
            "vector_mac",
            "base + term",
            "((base + term) ^ {20'd0, base[9] & term[6], 3'd0} << 5)".into(),
            ": instruction ",
        ),
    ] {
        let printed = with_faults(preset, module, &[[module, sound, &faulty]], "planted");
        let last = printed.lines().last().unwrap();
        assert!(last.starts_with("problem:") && last.contains(named), "{module}: {printed}");
    }
}

#[test]
fn on_a_chip_of_ram_macros_the_driver_trains_steps_and_names_a_stuck_bit_and_a_wrong_adder() {
    let preset = &format!("tinytapeout-ihp --set hardware.memory_bytes=6144 {TINY}");
    let board = Board { clock_hz: None, ..Board::build("macros", &format!("generate {preset}"), PINS) };
    let sandbox = board.sandbox();
    sandbox.write("words.txt", "abcab\nba\nabb\nb\n");
    board.trains_as_golden_does(&sandbox, &format!("{preset} --data words.txt --set train.steps=2"), "");
    assert!(board.drive(&sandbox, "single_steps").ends_with("fault: None\n"));

    let stuck = "assign read_data = macro_0_A_DOUT | 16'h2000;";
    for (plant, named) in [
        (["ram_512x16", "assign read_data = macro_0_A_DOUT;", stuck], "bad memory: word 2048 of the RAM"),
        (["round", "= parts + ", "= (parts ^ {20'd0, parts[9] & parts[10], 12'd0}) + "], ": instruction "),
    ] {
        let printed = with_faults(preset, plant[0], &[plant], "planted");
        let last = printed.lines().last().unwrap();
        assert!(last.starts_with("problem:") && last.contains(named), "{printed}");
    }
}

#[test]
fn the_uart_top_trains_bit_exact_from_an_image_and_goes_on_from_its_own_checkpoint() {
    let sandbox = FPGA_BOARD.sandbox();
    sandbox.write("words.txt", "ab\nba\nabb\nb\ncab\nabcab\n");
    let job = format!("microgpt {TINY} --data words.txt --set train.batch=2");
    FPGA_BOARD.trains_as_golden_does(&sandbox, &format!("{job} --set train.steps=3"), "");
    fs::rename(sandbox.path("imported"), sandbox.path("first")).unwrap();
    let image =
        FPGA_BOARD.trains_as_golden_does(&sandbox, &format!("{job} --set train.steps=4 --from first"), "");
    assert_eq!(image["first_step"], 3);
}

#[test]
fn an_ice40s_top_trains_bit_exact_from_its_sprams_and_from_the_pmod() {
    for (preset, top) in [("icebreaker", "tapegrad_fpga"), (TINY_TAPEOUT, "tapegrad_clocked -CFLAGS -DPMOD")]
    {
        let (name, flags) =
            (format!("ice40-{}", &preset[..4]), format!("-Wno-lint -CFLAGS -DFPGA --top-module {top}"));
        let board = Board::build(&name, &format!("synth {preset} --target ice40"), &flags);
        let sandbox = board.sandbox();
        sandbox.write("words.txt", "ab\nba\nabb\nb\ncab\nabcab\n");
        board.trains_as_golden_does(
            &sandbox,
            &format!("{preset} {TINY} --data words.txt --set train.steps=2"),
            "",
        );
    }
}

#[test]
fn an_encoder_trains_several_steps_for_each_refill_and_fills_in_a_blank() {
    let sandbox = FPGA_BOARD.sandbox();
    sandbox.write("words.txt", "ab\nba\naa\nb\n");
    let job = format!("microgpt {TINY} --set model.kind=encoder --data words.txt --set train.steps=203");
    assert_eq!(FPGA_BOARD.trains_as_golden_does(&sandbox, &job, "--prompt a_")["refills"], 102);
}

#[test]
fn what_is_no_dump_or_would_be_too_large_an_image_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("image microgpt {TINY} --set train.steps=1 --out image")).expect(0);
    let refusal = |line: &str| sandbox.run(line).expect(2).stderr;
    assert!(refusal("import image/image.json --image image").contains("it is not a dump"));
    assert!(refusal("import image/train.bin --image image").contains("it is not a dump"));
    assert!(
        refusal("import image/load.bin --image image")
            .contains("dumped at step 0, and the image ends at step 1")
    );
    assert!(refusal("import image/load.bin --image .").contains("image.json"));
    assert!(refusal("image microgpt --set train.steps=1e8").contains("lower train.steps to"));
}

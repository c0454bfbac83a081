//! The rules on the source's shape that `docs/architecture.md` gives.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::sandbox::project_file;

/// The modules under `src/`. Each may import only the modules before it.
const LAYERS: &str = "error files text tools numerics hdl graph config model data checkpoint hub engine isa process chip \
    compiler machine host sim train asic fpga explore api cli";
/// Imports that the order allows and that are barred anyway, as the importer and the imported module. The compiler
/// and the chip must not share code with the engine that checks them, and the chip must not depend on a model.
const BARRED: [(&str, &str); 3] = [("compiler", "engine"), ("chip", "graph"), ("chip", "engine")];

/// One file of the product.
struct SourceFile {
    /// The path under `src/`.
    path: String,
    /// The file without its comments and its tests.
    code: String,
}

impl SourceFile {
    fn new(path: &str, text: &str) -> Self {
        let is_code = |line: &&str| !line.trim_start().starts_with("//");
        let before_tests = text.lines().take_while(|line| !line.ends_with("mod tests {"));
        Self { path: path.into(), code: Vec::from_iter(before_tests.filter(is_code)).join("\n") }
    }

    /// Whether the code has `name` as a whole identifier or path, and not only as a part of a longer one.
    fn names(&self, name: &str) -> bool {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        self.code.match_indices(name).any(|(start, _)| {
            let starts_a_word = !self.code[..start].ends_with(is_in_word);
            let ends_a_word =
                !name.ends_with(is_in_word) || !self.code[start + name.len()..].starts_with(is_in_word);
            starts_a_word && ends_a_word
        })
    }
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn sources() -> Vec<SourceFile> {
    fn walk(folder: &Path) -> Vec<PathBuf> {
        paths_in(folder)
            .into_iter()
            .flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] })
            .collect()
    }
    let root = project_file("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        let is_test = name.split('/').any(|part| part == "tests" || part == "tests.rs");
        (name.ends_with(".rs") && !is_test)
            .then(|| SourceFile::new(&name, &fs::read_to_string(path).unwrap()))
    };
    walk(&root).into_iter().filter_map(read).collect()
}

/// The first word of each path that starts with `crate::`, in a group or not.
fn imports(code: &str) -> BTreeSet<String> {
    let first_word = |path: &str| path.trim_start().chars().take_while(char::is_ascii_lowercase).collect();
    let mut words = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        words.insert(first_word(path));
        let mut depth = 0;
        for (place, symbol) in path.char_indices() {
            depth += i32::from(symbol == '{') - i32::from(symbol == '}');
            if depth == 0 {
                break;
            } else if depth == 1 && "{,".contains(symbol) {
                words.insert(first_word(&path[place + 1..]));
            }
        }
    }
    words.remove("");
    words
}

/// The variants of the enum called `name`, each written as `name::Variant`. They are read from the enum's
/// definition, so that the rules cover a new variant as soon as it is added.
fn variants(name: &str) -> Vec<String> {
    let opening = format!("pub enum {name} {{");
    let sources = sources();
    let (_, rest) = sources.iter().find_map(|file| file.code.split_once(&opening)).expect(name);
    let body = rest.split("\n}").next().unwrap();
    let first_words =
        body.lines().filter_map(|line| line.strip_prefix("    ")?.split([' ', ',', '(']).next());
    let is_variant = |word: &&str| word.starts_with(char::is_uppercase);
    let variants = Vec::from_iter(first_words.filter(is_variant).map(|variant| format!("{name}::{variant}")));
    assert!(variants.len() > 1, "{name} has the variants {variants:?}");
    variants.into_iter().chain([format!("{name}::*"), format!("{name}::{{")]).collect()
}

/// Asserts that no file for which `is_barred` holds has one of `names`. It also plants each name in a file at
/// `barred_path`, which shows that the rule would catch it.
#[track_caller]
fn assert_unnamed(names: &[impl AsRef<str>], is_barred: impl Fn(&str) -> bool, barred_path: &str) {
    let breaches = |files: &[SourceFile]| {
        let barred = files.iter().filter(|file| is_barred(&file.path));
        let pairs = barred.flat_map(|file| names.iter().map(move |name| (file, name.as_ref())));
        Vec::from_iter(
            pairs
                .filter(|(file, name)| file.names(name))
                .map(|(file, name)| format!("{} has {name}", file.path)),
        )
    };
    let sources = sources();
    assert!(sources.iter().any(|file| file.path == barred_path), "{barred_path} does not exist");
    assert_eq!(breaches(&sources), [""; 0]);
    for name in names {
        let planted = SourceFile::new(barred_path, &format!("use {};", name.as_ref()));
        assert!(!breaches(&[planted]).is_empty(), "{} would not be caught", name.as_ref());
    }
}

fn is_outside(homes: &[&str]) -> impl Fn(&str) -> bool {
    move |path| !homes.iter().any(|home| path.starts_with(home))
}

#[test]
fn imports_point_one_way() {
    assert_eq!(Vec::from_iter(imports("use crate::{a::{b, c}, d};\ncrate::e::f(g, h)")), ["a", "d", "e"]);
    let rank = |module: &str| LAYERS.split_whitespace().position(|layer| layer == module).expect(module);
    for SourceFile { path, code } in
        sources().iter().filter(|file| file.path != "lib.rs" && file.path != "main.rs")
    {
        let own = path.split(['/', '.']).next().unwrap();
        for import in imports(code) {
            assert!(
                rank(&import) <= rank(own) && !BARRED.contains(&(own, &import)),
                "{path} imports {import}"
            );
        }
    }
}

#[test]
fn only_the_config_the_isa_and_the_machines_name_a_kind_of_machine() {
    let kinds = ["Memory::", "Machine::", "PsramWalker::"];
    assert_unnamed(&kinds, is_outside(&["config/", "isa/", "machine/"]), "compiler/mod.rs");
}

#[test]
fn the_shared_units_have_no_way_to_ask_which_machine_they_are_in() {
    assert_unnamed(
        &["Chip", "FixedChip", "Machine", "Memory"],
        |path| path.starts_with("chip/"),
        "chip/mod.rs",
    );
    // `ram_core.rs` turns a chip into the parameters of the units around on-chip RAM.
    let is_ram_unit =
        |path: &str| path.starts_with("machine/on_chip/hardware/") && !path.ends_with("/ram_core.rs");
    assert_unnamed(
        &["Chip", "FixedChip", "Machine", "Memory"],
        is_ram_unit,
        "machine/on_chip/hardware/walker.rs",
    );
}

#[test]
fn no_machine_reaches_into_the_folder_of_another() {
    let folders = paths_in(&project_file("src/machine")).into_iter().filter(|path| path.is_dir());
    let names = folders.map(|folder| folder.file_name().unwrap().to_str().unwrap().to_owned());
    // `on_chip` holds what the machines with on-chip RAM share, so any machine may use it.
    let machines = Vec::from_iter(names.filter(|name| name != "tests" && name != "on_chip"));
    assert!(machines.len() > 1, "{machines:?}");
    for machine in machines.iter().map(String::as_str).chain(["on_chip"]) {
        let others = Vec::from_iter(
            machines.iter().filter(|other| *other != machine).map(|other| format!("{other}::")),
        );
        let folder = format!("machine/{machine}/");
        assert_unnamed(&others, |path| path.starts_with(&folder), &format!("{folder}mod.rs"));
    }
}

/// These layers run any graph, so they must take a model's shape from the graph and not from the `[model]` table.
#[test]
fn the_layers_that_run_a_graph_never_read_the_model_table() {
    let runs_graphs = |path: &str| !is_outside(&["engine/", "compiler/", "machine/", "sim/"])(path);
    assert_unnamed(&["config.model", "Config { model"], runs_graphs, "compiler/mod.rs");
}

#[test]
fn only_the_config_and_the_processes_name_a_process_or_its_cells() {
    let mut names = variants("ProcessName");
    names.extend(["sky130_fd_sc_hd", "sg13g2_stdcell", "sg13cmos5l_stdcell"].map(String::from));
    assert_unnamed(&names, is_outside(&["config/", "process/"]), "asic/mod.rs");
}

#[test]
fn only_the_command_line_prints() {
    let ways = ["print!", "println!", "eprint!", "eprintln!", "dbg!", "stdout()", "ProgressBar"];
    assert_unnamed(&ways, is_outside(&["cli/"]), "train/mod.rs");
    // An installer's own output is passed on to stderr, since it may run for minutes.
    assert_unnamed(&["stderr()"], is_outside(&["cli/", "tools/install.rs"]), "train/mod.rs");
}

//! The rules on the source's shape that `docs/architecture.md` gives.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::sandbox::project_file;

/// Each may import only those before it.
const LAYERS: &str = "error files text tools numerics hdl graph config model data checkpoint hub engine isa process chip \
    compiler machine host sim train asic fpga explore cli";
/// Imports that the order allows, and that would tie things together which must stay apart.
const BARRED: [(&str, &str); 3] = [("compiler", "engine"), ("chip", "graph"), ("chip", "engine")];

/// The path under `src/` and the text of each file of the product, without its tests.
fn sources() -> Vec<(String, String)> {
    fn walk(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] }).collect()
    }
    let root = project_file("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        let text =
            (name.ends_with(".rs") && !name.contains("tests")).then(|| fs::read_to_string(path).unwrap())?;
        Some((name, text.split("\nmod tests {").next()?.split("pub(super) mod tests {").next()?.to_owned()))
    };
    walk(&root).into_iter().filter_map(read).collect()
}

/// The first word of each path that starts with `crate::`, in a group or not.
fn imports(text: &str) -> BTreeSet<String> {
    let first_word = |path: &str| path.trim_start().chars().take_while(char::is_ascii_lowercase).collect();
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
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

/// The files outside `home` that have one of `words` in any case.
fn strays(words: &[&str], home: &[&str]) -> Vec<String> {
    let is_stray = |(name, text): &(String, String)| {
        !home.iter().any(|home| name.starts_with(home))
            && words.iter().any(|word| text.to_lowercase().contains(word))
    };
    sources().into_iter().filter(is_stray).map(|(name, _)| name).collect()
}

#[test]
fn imports_point_one_way() {
    assert_eq!(Vec::from_iter(imports("use crate::{a::{b, c}, d};\ncrate::e::f(g, h)")), ["a", "d", "e"]);
    let rank = |module: &str| LAYERS.split_whitespace().position(|layer| layer == module).expect(module);
    for (name, text) in sources().iter().filter(|(name, _)| name != "lib.rs" && name != "main.rs") {
        let own = name.split(['/', '.']).next().unwrap();
        for import in imports(text) {
            assert!(
                rank(&import) <= rank(own) && !BARRED.contains(&(own, &import)),
                "{name} imports {import}"
            );
        }
    }
}

#[test]
fn at_most_four_files_outside_its_folder_name_a_kind_of_memory_or_a_process() {
    for (words, home) in
        [(&["sram"][..], &["machine/sram/", "machine/psram/"][..]), (&["sky130"], &["process/sky130/"])]
    {
        let strays = strays(words, home);
        assert!((1..=4).contains(&strays.len()), "{strays:?}");
    }
}

/// They run any graph, so they must take a model's shape from the graph and not from the transformer's table.
#[test]
fn the_layers_that_run_a_graph_never_read_the_model_table() {
    let readers = strays(&["config.model", "config { model"], &[]);
    assert!(readers.iter().any(|name| name.starts_with("model/")), "{readers:?}");
    let runs_graphs = |name: &&String| {
        ["engine/", "compiler/", "machine/", "sim/"].iter().any(|layer| name.starts_with(layer))
    };
    assert_eq!(readers.iter().find(runs_graphs), None);
}

#[test]
fn only_the_command_line_prints() {
    assert_eq!(
        strays(&["println!", "print!", "stdout()", "io::stderr(),", "progressbar"], &["cli/"]),
        [""; 0]
    );
}

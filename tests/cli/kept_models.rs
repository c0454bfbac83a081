//! No run removes another run's model.

use std::{collections::BTreeSet, fs};

use crate::sandbox::Sandbox;

const TRAIN: &str = "train microgpt --engine float --set model.width=4 --set model.heads=1 --set model.mlp_width=4 \
                     --data words.txt";

fn with_words() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", "anna\nhannah\nnana\nada\ndan\nhan\nadan\nnada\nanad\nhada\nahna\n");
    sandbox
}

#[test]
fn every_earlier_model_stays_in_the_folder_and_their_size_is_stated() {
    let sandbox = with_words();
    let mut models = BTreeSet::new();
    let mut notes = String::new();
    for flags in ["2", "3", "4 --from run", "5", "6 --from run", "7"] {
        notes = sandbox.run(&format!("{TRAIN} --out run --set train.steps={flags}")).expect(0).stderr;
        models.insert(fs::read(sandbox.path("run/model.safetensors")).unwrap());
    }
    let paths = fs::read_dir(sandbox.path("run")).unwrap().map(|entry| entry.unwrap().path());
    let kept = paths.filter(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
    assert!(models.len() == 6 && BTreeSet::from_iter(kept.map(|path| fs::read(path).unwrap())) == models);
    assert!(
        notes.contains("Earlier models in that folder: 5, taking") && notes.contains("To prune"),
        "{notes}"
    );

    fs::remove_file(sandbox.path("run/previous-1.safetensors")).unwrap();
    sandbox.run(&format!("{TRAIN} --out run --set train.steps=8")).expect(0);
    assert!(sandbox.path("run/previous-3.safetensors").exists());
}

#[test]
fn an_adapter_finds_its_base_after_later_runs_in_the_bases_folder() {
    let sandbox = with_words();
    sandbox.run(&format!("{TRAIN} --set train.steps=2 --out base")).expect(0);
    sandbox
        .run(&format!("{TRAIN} --set train.steps=2 --set train.lora_rank=1 --from base --out adapter"))
        .expect(0);
    let loss = || sandbox.json("eval adapter --data words.txt")["loss"].as_f64().unwrap();
    let before = loss();
    for flags in ["3", "4", "5 --from base"] {
        sandbox.run(&format!("{TRAIN} --out base --set train.steps={flags}")).expect(0);
        assert_eq!(loss(), before);
    }
}

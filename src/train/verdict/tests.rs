use super::*;
use crate::numerics::random::Random;

const GUESSING: f64 = 3.3;

/// A training log of a thousand rows, whose losses follow `curve` over the times 0 to 1, each off by up to `noise`.
fn log(noise: f64, curve: impl Fn(f64) -> f64) -> Vec<LogRow> {
    let mut random = Random::keyed(&[]);
    let row = |step: u64| {
        let loss = curve(step as f64 / 1000.0) + noise * (random.below(2001) as f64 / 1000.0 - 1.0);
        LogRow { step, loss, tokens: 7, ..LogRow::default() }
    };
    (1..=1000).map(row).collect()
}

fn falling(time: f64) -> f64 {
    2.2 + 1.1 * (-20.0 * time).exp()
}

fn scoring(loss: f64) -> Assessment {
    Assessment { loss, frequency_loss: 2.82, standard_error: 0.01, ..Assessment::default() }
}

fn sound(log: &[LogRow]) -> Evidence<'_> {
    Evidence {
        log,
        steps: 1000,
        is_continued: false,
        warmup_steps: 0,
        passes: 3.0,
        guessing: GUESSING,
        loss_before: GUESSING,
        loss_after: 2.2,
        heldout: scoring(2.25),
        heldout_probes: [(0, GUESSING), (500, 2.3), (1000, 2.25)].into(),
        movement: Movement { changed_share: 1.0, distance: 1.0 },
    }
}

#[test]
fn noise_and_a_spike_that_passes_are_no_divergence() {
    let spike = |time: f64| falling(time) + if (0.5..0.6).contains(&time) { 2.0 } else { 0.0 };
    for log in [log(0.0, falling), log(1.5, falling), log(0.3, spike)] {
        assert_eq!(sound(&log).judge().verdict, Verdict::Learnt);
    }
}

#[test]
fn a_loss_that_rose_and_stayed_up_has_diverged_though_it_beats_guessing() {
    let log = log(0.5, |time| if time < 0.6 { falling(time) } else { 2.8 });
    let finding = Evidence { loss_after: 2.8, heldout: scoring(2.8), ..sound(&log) }.judge();
    assert_eq!(finding.verdict, Verdict::Diverged);
    assert!(finding.symptom.contains("stayed up"), "{}", finding.symptom);
}

#[test]
fn nothing_has_overfitted_before_one_pass_over_its_data() {
    let log = log(0.3, falling);
    let after = |passes| {
        let heldout_probes = [(0, GUESSING), (500, 2.3), (1000, 4.0)].into();
        let finding = Evidence { passes, heldout: scoring(4.0), heldout_probes, ..sound(&log) }.judge();
        (finding.verdict, finding.best_step)
    };
    assert_eq!(after(0.99), (Verdict::Undertrained, None));
    assert_eq!(after(1.0), (Verdict::Overfitted, Some(500)));
}

#[test]
fn weights_that_do_not_move_have_stalled_however_good_they_were() {
    let log = log(0.3, |_| 2.2);
    let movement = Movement { changed_share: 0.0, distance: 0.0 };
    assert_eq!(Evidence { loss_before: 2.2, movement, ..sound(&log) }.judge().verdict, Verdict::Stalled);
}

#[test]
fn a_model_has_learnt_only_if_it_beats_the_frequencies_by_more_than_luck_would() {
    let log = log(0.3, falling);
    let verdict = |loss| {
        let heldout_probes = BTreeMap::new();
        Evidence { heldout: scoring(loss), heldout_probes, ..sound(&log) }.judge().verdict
    };
    assert_eq!(
        [2.93, 2.81, 2.79].map(verdict),
        [Verdict::Undertrained, Verdict::Undertrained, Verdict::Learnt]
    );
}

#[test]
fn a_short_run_that_changes_few_weights_has_not_failed() {
    let movement = Movement { changed_share: 0.0, distance: 0.0 };
    let evidence = Evidence { steps: 2, loss_after: GUESSING, movement, ..sound(&[]) };
    assert_eq!(evidence.judge().verdict, Verdict::Undertrained);
}

//! `--baseline`, on two fakes.

use crate::fake::{Bug, Effect::*, Fake, Run, bug, has, refuse, told, when};
use convict::report;
use convict::store::{Status, Store};
use convict_core::Op;
use std::sync::atomic::{AtomicU64, Ordering};

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";
const BIASED: &str = "Conv x=1x1x4 w=1x1x2 b=1";

fn compare(baseline: impl IntoIterator<Item = Bug>, changed: impl IntoIterator<Item = Bug>) -> Run {
    Run { baseline: Some(Fake::new(baseline)), ..Run::of(&Fake::new(changed)) }
}

/// It strikes one run in `every` of the cases that have `words`, in a fixed order.
fn by_chance(words: &'static str, every: u64, seed: u64) -> Bug {
    let runs = AtomicU64::new(0);
    let strikes = move || convict_core::random::mix(seed, runs.fetch_add(1, Ordering::Relaxed)).is_multiple_of(every);
    when(move |subject| has(subject, words) && strikes(), Off(1.0))
}

#[test]
fn bugs_that_both_builds_have_are_no_findings() {
    let bugs = |site| [bug("dilated axis", Off(1.0)), bug("bias", Crash(site)), bug("ceil_mode", refuse("no"))];
    let store = compare(bugs("lib+0x1"), bugs("lib+0x2")).fuzz(300, 0);
    assert_eq!(told(&store), [""; 0]);
    let labels: Vec<_> = store.backends.iter().map(|tally| (&*tally.backend, tally.cases())).collect();
    assert_eq!(labels, [("ort", 300), ("ort (baseline)", 300)]);
}

#[test]
fn what_got_worse_and_better_is_in_every_report_with_both_builds() {
    let store = compare([bug("bias", Crash("lib+0x1"))], [bug("dilated axis", Off(1.0))]).feed(&[DILATED, BIASED]);
    assert_eq!(told(&store), ["fixed crashes: bias", "new wrong: dilated axis"]);
    let folder = tempfile::tempdir().unwrap();
    report::write(&store, folder.path()).unwrap();
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    for text in [report::summary(&store, folder.path()), read("summary.md"), read("junit.xml")] {
        let words = text.replace(':', "").split_whitespace().collect::<Vec<_>>().join(" ");
        for part in ["Got worse", "Got better", "ort 2.0 wrong", "(baseline) 2.0 agrees", "(baseline) 2.0 crashes"] {
            assert!(words.contains(part), "no `{part}` in {text}");
        }
    }
}

#[test]
fn another_symptom_is_worse_and_no_improvement() {
    for (before, after) in [
        (Fill(f64::from(f32::MIN)), Fill(0.0)),
        (refuse("no dilation"), refuse("out of luck")),
        (refuse("no dilation"), Crash("lib+0x1")),
        (Crash("lib+0x1"), Hang),
        (Decline, Off(1.0)),
    ] {
        let store = compare([bug("dilated axis", before)], [bug("dilated axis", after)]).feed(&[DILATED]);
        assert_eq!((store.count(Status::New), store.count(Status::Fixed)), (1, 0), "{:?}", told(&store));
    }
}

#[test]
fn a_bug_that_spreads_is_worse_and_is_shrunk_to_where_it_is_new() {
    let store = compare([bug("dilated axis; Indices", Off(1.0))], [bug("dilated axis", Off(1.0))]).fuzz(300, 0);
    assert!(!store.findings.is_empty());
    assert!(store.findings.iter().all(|finding| finding.status == Status::New && !finding.case.node.indices));
}

#[test]
fn a_case_that_is_no_longer_run_is_worse_and_cannot_be_listed() {
    let no_conv = || when(|subject| subject.case.op() == Op::Conv, Decline);
    let store = compare([], [no_conv()]).feed(&[DILATED, BIASED]);
    assert_eq!(told(&store), ["new unsupported: no kernel"]);
    let folder = tempfile::tempdir().unwrap();
    assert!(convict::store::accept(&folder.path().join("k.toml"), &[&store.findings[0]], None).is_err());
    assert_eq!(told(&compare([no_conv()], []).feed(&[BIASED])), ["fixed unsupported: no kernel"]);
}

#[test]
fn failures_by_chance_are_worse_only_if_the_baseline_is_spared() {
    let new = |store: Store| store.count(Status::New);
    for seed in 0..3 {
        let flaky = |seed| [by_chance("dilated axis; bias", 2, seed)];
        assert_eq!(new(compare(flaky(seed), flaky(seed + 10)).fuzz(600, seed)), 0, "seed {seed}");
    }
    assert!(new(compare([], [by_chance("dilated axis; bias", 2, 0)]).fuzz(600, 0)) > 0);
    assert!(new(compare([], [by_chance("float32", 100, 0)]).fuzz(1500, 0)) > 0);
}

#[test]
fn a_wrong_answer_that_becomes_a_fair_alternative_is_no_worse() {
    let line = "MaxPool x=1x1x1 kernel_shape=1 data=nan";
    let [fair, wrong] = [f64::NEG_INFINITY, 7.0].map(|value| Fake::new([bug("NaN", Fill(value))]));
    let worse = |new: &Fake, base: &Fake| {
        Run { baseline: Some(base.clone()), ..Run::of(new) }.feed(&[line]).count(convict::store::Status::New)
    };
    assert_eq!([worse(&fair, &wrong), worse(&wrong, &fair)], [0, 1]);
}

//! The exit status comes from running: what each backend is held to, and what is worse.

use crate::fake::{Bug, Effect::*, Fake, Run, accepted, bug, has, refuse, reports, told, when};
use convict::campaign::opening;
use convict::finding::Status;
use convict::generate::{Generator, Tier};
use convict::report::rank;
use convict::signature::Change;
use convict::store::Store;
use convict_backends::{Origin, Spec};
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
    // What a gate runs first is counted too.
    let first = opening(&Fake::new([]).backend().target, &Generator::new(&Op::CORE, Tier::Small), 0).unwrap();
    let cases = 300 + first.len().min(300) as u64;
    assert_eq!(labels, [("ort", cases), ("ort (baseline)", cases)]);
}

#[test]
fn what_got_worse_and_better_is_in_every_report_with_both_builds() {
    let store = compare([bug("bias", Crash("lib+0x1"))], [bug("dilated axis", Off(1.0))]).feed(&[DILATED, BIASED]);
    assert_eq!(told(&store), ["fixed crashes: bias", "new wrong: dilated axis"]);
    for text in &reports(&store)[..3] {
        let words = text.replace(':', "");
        for part in [
            "Got worse",
            "worked before",
            "Got better",
            "ort 2.0 wrong",
            "(baseline) 2.0 agrees",
            "(baseline) 2.0 crashes",
        ] {
            assert!(words.contains(part), "no `{part}` in {text}");
        }
    }
}

#[test]
fn the_table_of_what_is_worse() {
    let (no, lowest) = (|| Some(refuse("no dilation")), || Some(Fill(f64::from(f32::MIN))));
    for (before, after, change) in [
        (None, Some(Off(1.0)), Some(Change::Broke)),
        (None, no(), Some(Change::Broke)),
        (None, Some(Decline), Some(Change::Broke)),
        (None, Some(Hang), Some(Change::Broke)),
        (Some(Decline), Some(Off(1.0)), Some(Change::NewlySupported)),
        (no(), Some(Off(1.0)), Some(Change::NewlySupported)),
        (no(), Some(Crash("lib+0x1")), Some(Change::NewlySupported)),
        (lowest(), Some(Fill(0.0)), Some(Change::Different)),
        (Some(Off(1.0)), Some(Off(2.0)), Some(Change::Different)),
        (Some(Off(1.0)), Some(Longer), Some(Change::Different)),
        (Some(Crash("lib+0x1")), Some(Hang), Some(Change::Different)),
        (no(), Some(refuse("out of luck")), None),
        (no(), Some(Decline), None),
        (Some(Decline), no(), None),
        (Some(Off(1.0)), no(), None),
        (Some(Off(1.0)), Some(Off(1.0)), None),
        (Some(Crash("lib+0x1")), Some(Crash("lib+0x2")), None),
    ] {
        let [before, after] = [before, after].map(|effect| effect.map(|effect| bug("dilated axis", effect)));
        let by_path = Run::of_build(Fake::new(after.clone()), Fake::new(before.clone()));
        for store in [compare(before, after).feed(&[DILATED]), by_path.feed(&[DILATED])] {
            let failing: Vec<_> =
                store.findings.iter().filter(|own| own.fails_the_run()).map(|own| own.worse).collect();
            assert_eq!(failing, Vec::from_iter(change.map(Some)), "{:?}", told(&store));
        }
    }
}

#[test]
fn an_invalid_node_that_was_refused_and_now_crashes_is_worse() {
    let build = Fake::new([when(|one| one.oracle.is_err(), Crash("lib+0x1"))]);
    let store = Run::of_build(build, Fake::new([])).feed(&["MaxPool x=1x1x3 kernel_shape=2 strides=0"]);
    assert_eq!(store.findings[0].worse, Some(Change::WasRefused));
}

#[test]
fn what_worked_before_comes_first() {
    let changed = [bug("bias", Off(1.0)), bug("dilated axis", refuse("no"))];
    let store = compare([bug("bias", Decline)], changed).feed(&[BIASED, DILATED]);
    let order: Vec<_> = rank::causes(&store).iter().map(|cause| cause[0].worse.unwrap()).collect();
    assert_eq!(order, [Change::Broke, Change::NewlySupported]);
    reports(&store).iter().for_each(|text| assert!(text.contains("newly supported, but wrong"), "{text}"));
}

#[test]
fn each_kind_of_backend_has_its_baseline() {
    for (spec, version, origin) in [
        ("ort:opt=off", "1.32.0", Origin::Pinned),
        ("ort:ep=webgpu", "1.32.0", Origin::Pinned),
        ("ort@latest", "1.32.0", Origin::Pinned),
        ("mnn", "3.6.1", Origin::Pinned),
        ("ort@1.26.0", "1.26.0", Origin::Build),
        ("ort@./own.so", "1.32.0", Origin::Build),
        ("ort:ep=./plugin.so", "1.32.0", Origin::User),
        ("kernel@pool.c", "local", Origin::User),
        ("python:module=own", "local", Origin::User),
        ("cuda-host", "0.2.0", Origin::Convict),
        ("cuda", "0.2.0", Origin::Convict),
    ] {
        assert_eq!(spec.parse::<Spec>().unwrap().origin(version), origin, "{spec}");
    }
}

#[test]
fn a_stock_bug_fails_only_a_hunt_and_a_bug_with_no_baseline_fails_any_run() {
    let failing = |spec, effect, is_hunt| {
        let fake = Fake::new([bug("NaN", effect)]).named(spec, "2.0");
        let store = Run { is_hunt, ..Run::of(&fake) }.feed(&["MaxPool x=1x1x1 kernel_shape=1 data=nan"]);
        let junit = &reports(&store)[2];
        assert!(store.count(Status::New) == 1 && junit.contains(&format!("failures=\"{}\"", store.count_failing())));
        store.count_failing()
    };
    let (wrong, fair) = (|| Fill(7.0), || Fill(f64::NEG_INFINITY));
    assert_eq!([failing("ort", wrong(), false), failing("ort", wrong(), true)], [0, 1]);
    assert_eq!([failing("kernel@k.c", wrong(), false), failing("kernel@k.c", fair(), false)], [1, 1]);
    assert_eq!([failing("cuda-host", wrong(), false), failing("cuda-host", fair(), false)], [1, 0]);
}

#[test]
fn a_build_reports_the_bugs_that_it_shares_with_the_pinned_release_and_passes() {
    let bugs = || Fake::new([bug("dilated axis", Off(1.0))]);
    let store = Run::of_build(bugs(), bugs()).feed(&[DILATED]);
    assert_eq!((told(&store), store.count_failing()), (vec!["new wrong: dilated axis".into()], 0));
    assert_eq!(Run { is_hunt: true, ..Run::of_build(bugs(), bugs()) }.feed(&[DILATED]).count_failing(), 1);
}

#[test]
fn a_bug_that_spreads_is_worse_and_is_shrunk_to_where_it_is_new() {
    let store = compare([bug("dilated axis; Indices", Off(1.0))], [bug("dilated axis", Off(1.0))]).fuzz(300, 0);
    assert!(!store.findings.is_empty());
    assert!(store.findings.iter().all(|finding| finding.status == Status::New && !finding.case.node.indices));
}

#[test]
fn a_case_that_is_no_longer_run_is_worse_until_it_is_accepted() {
    let no_conv = || when(|subject| subject.case.op() == Op::Conv, Decline);
    let store = compare([], [no_conv()]).feed(&[DILATED, BIASED]);
    assert_eq!(told(&store), ["new unsupported: no kernel"]);
    let run = Run::of_build(Fake::new([no_conv()]), Fake::new([])).known(&accepted("", &store));
    assert_eq!(told(&run.feed(&[BIASED])), ["known unsupported: no kernel"]);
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
    let worse =
        |new: &Fake, base: &Fake| Run { baseline: Some(base.clone()), ..Run::of(new) }.feed(&[line]).count(Status::New);
    assert_eq!([worse(&fair, &wrong), worse(&wrong, &fair)], [0, 1]);
}

//! No failure is dropped: not one that needs company, not one that does not repeat, and not one that time ran out on.

use crate::common::case;
use crate::fake::{Bug, Effect::*, Fake, Run, bug, refuse, reports, told, when};
use convict::judge::{Subject, Verdict};
use convict::run::{Repro, RunSettings};
use convict_core::{Case, Op};
use std::sync::atomic::{AtomicU64, Ordering};

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";

#[test]
fn a_failure_that_needs_four_nodes_is_one_finding_with_four_plain_nodes() {
    for effect in [Crash("lib+0x1"), Hang, refuse("too many nodes"), refuse("NODE is one too many"), Off(1.0)] {
        let build = Fake::new([]).in_models(|cases| cases.len() >= 4, effect);
        let store = Run::of_build(build.clone(), Fake::new([])).fuzz(200, 0);
        let [finding] = &store.findings[..] else { panic!("{:?}", told(&store)) };
        assert!(finding.fails_the_run() && !finding.flaky, "{finding:?}");
        assert_eq!(finding.company.len(), 3, "{finding:?}");
        assert!(finding.model().iter().all(|case| convict_core::volume(&case.x) == 1), "{finding:?}");
        let again = build.backend().executor().run_one(&finding.repro(), RunSettings::FRESH).unwrap();
        assert_eq!(again.judgement.verdict, finding.verdict);
        assert_eq!(Run::of_build(build.clone(), build).fuzz(200, 0).count_failing(), 0);
    }
}

#[test]
fn a_shared_model_shrinks_to_the_two_nodes_that_clash() {
    let clash = |cases: &[&Case]| {
        cases.iter().any(|one| one.node.bias.is_some()) && cases.iter().any(|one| one.op() == Op::AveragePool)
    };
    let store = Run::of(&Fake::new([]).in_models(clash, Crash("lib+0x1"))).fuzz(200, 0);
    let [finding] = &store.findings[..] else { panic!("{:?}", told(&store)) };
    assert!(finding.company.len() == 1 && clash(&finding.model()), "{finding:?}");
}

#[test]
fn late_crashes_are_told_apart_by_their_triggers() {
    let fake = Fake::new([bug("dilated axis; bias", Spoil("lib+0x1")), bug("ceil_mode; Indices", Spoil("lib+0x2"))]);
    let store = Run { packing: false, ..Run::of(&fake) }.fuzz(400, 0);
    assert_eq!(
        told(&store),
        [
            "new crashes: crashes in the next model; bias; dilated axis",
            "new crashes: crashes in the next model; ceil_mode; Indices"
        ]
    );
    assert_eq!(store.backends[0].verdicts[&Verdict::Crashes], 0);
}

#[test]
fn a_repro_that_is_fed_keeps_its_second_case() {
    let repro = Repro::new(case(DILATED), Some(case("Conv x=1x1x1 w=1x1x1")));
    let store = Run::of(&Fake::new([bug("dilated axis", Spoil("lib+0x1"))])).repros([repro]);
    assert_eq!(told(&store), ["new crashes: crashes in the next model; dilated axis"]);
}

#[test]
fn an_empty_answer_is_followed_by_a_harmless_model() {
    let fake = Fake::new([bug("dilated axis; dynamic shape", SwallowAndSpoil("lib+0x1"))]);
    assert_eq!(
        told(&Run::of(&fake).feed(&[&format!("{DILATED} dynamic=batch")])),
        [
            "new crashes: crashes in the next model; dilated axis; dynamic shape",
            "new wrong: dilated axis; dynamic shape"
        ]
    );
}

fn is_ordinary(one: &Subject) -> bool {
    let has_outputs = one.oracle.as_ref().is_ok_and(|own| !own.node.plan.is_empty() && !own.has_undefined);
    has_outputs && one.case.opset > 6 && one.case.to_string().contains("data=ints")
}

/// It strikes run number `nth` of an ordinary case, and no other.
fn once(nth: u64, effect: crate::fake::Effect) -> Bug {
    let count = AtomicU64::new(0);
    when(move |one| is_ordinary(one) && count.fetch_add(1, Ordering::Relaxed) == nth, effect)
}

#[test]
fn one_failure_that_does_not_repeat_is_a_flaky_finding() {
    for (effect, verdict) in
        [(Off(1e9), "wrong"), (Crash("lib+0x1"), "crashes"), (Hang, "hangs"), (refuse("no"), "refuses-valid")]
    {
        for packing in [true, false] {
            let store = Run { packing, ..Run::of(&Fake::unheld([once(20, effect.clone())])) }.fuzz(200, 0);
            assert_eq!(told(&store), [format!("new {verdict}: does not repeat")], "packing: {packing}");
            assert!(store.findings[0].flaky && store.count_failing() == 1);
        }
    }
}

#[test]
fn one_crash_that_does_not_repeat_is_worse_only_where_the_baseline_works() {
    let failing = |stock: Vec<Bug>| {
        let build = Fake::new([vec![once(0, Crash("lib+0x1"))], stock.clone()].concat());
        let store = Run::of_build(build, Fake::new(stock)).feed(&[&format!("{DILATED} data=ints:1")]);
        assert!(told(&store).contains(&"new crashes: does not repeat".into()), "{:?}", told(&store));
        store.count_failing()
    };
    assert_eq!([failing(vec![]), failing(vec![bug("dilated axis", Off(1.0))])], [1, 0]);
}

#[test]
fn a_worker_that_goes_on_refusing_is_one_cheap_finding_and_is_replaced() {
    let fake = Fake::new([once(0, Jam)]);
    let store = Run::of(&fake).fuzz(3000, 0);
    // Some of its cases may be refused.
    assert_eq!(told(&store), ["new ambiguous: does not repeat", "new refuses-valid: does not repeat"]);
    let fresh = fake.requests.lock().unwrap().iter().filter(|request| request.fresh).count();
    assert!(store.findings[0].hits > 20 && fresh < 40, "{} hits took {fresh} workers", store.findings[0].hits);
    assert!(store.backends[0].verdicts[&Verdict::Agrees] > 2000);
}

#[test]
fn a_run_that_is_cut_off_after_a_failure_reports_it_whenever_that_is() {
    let bugs = || [bug("dilated axis", Crash("lib+0x1"))];
    let whole = Fake::unheld(bugs());
    Run::of(&whole).fuzz(64, 0);
    let requests = whole.requests.lock().unwrap();
    let fails = |case: &Case| crate::fake::has(&Subject::new(case.clone()), "dilated axis");
    let first = requests.iter().position(|request| request.cases.iter().any(fails)).unwrap();
    let mut were_shrunk = Vec::new();
    for patience in (first + 1..requests.len() + 5).step_by(5) {
        let store = Run::of(&Fake::unheld(bugs()).cancelled_after(patience)).fuzz(64, 0);
        assert!(store.count_failing() > 0 && !reports(&store)[0].contains("No findings"), "after {patience}");
        were_shrunk.push(!store.findings[0].unshrunk);
    }
    assert!(were_shrunk.contains(&true) && were_shrunk.contains(&false));
}

#[test]
fn a_failure_is_on_disk_while_it_is_shrunk() {
    let folder = std::sync::Arc::new(tempfile::tempdir().unwrap());
    let (seen, path) = (std::sync::Arc::new(AtomicU64::new(0)), folder.path().to_owned());
    let (counter, watched) = (seen.clone(), path.clone());
    let watch = move |one: &Subject| {
        let stored = convict::store::Store::open(&watched).unwrap().findings;
        counter.fetch_add(stored.iter().filter(|own| own.unshrunk).count() as u64, Ordering::Relaxed);
        crate::fake::has(one, "dilated axis")
    };
    let store = Run { reports: Some(path), ..Run::of(&Fake::new([when(watch, Off(1.0))])) }.feed(&[DILATED]);
    assert!(seen.load(Ordering::Relaxed) > 5 && store.findings.len() == 1 && !store.findings[0].unshrunk);
}

#[test]
fn an_adapter_s_error_is_unchecked_and_in_every_report() {
    let store = Run::of(&Fake::new([bug("dilated axis", Break)])).fuzz(100, 0);
    assert!(store.findings.is_empty() && store.backends[0].verdicts[&Verdict::Unchecked] > 0);
    reports(&store).iter().for_each(|text| assert!(text.contains("the adapter failed"), "{text}"));
    assert!(reports(&store)[2].contains("errors=\"1\""));
}

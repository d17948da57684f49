//! The catalogue names the bugs of the pinned releases, and excuses nothing else.

use crate::common::{Sandbox, case, checkout};
use crate::fake::{Effect::*, Fake, Run, accepted, bug, refuse, reports, told, when};
use convict::finding::{Finding, Status};
use convict::run::Cpu;
use convict::store::Known;
use std::collections::BTreeSet;

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";

fn entry(when: &[&str]) -> String {
    format!(
        "[[finding]]\nid = 'cause'\nbackend = 'ort'\nverdict = 'wrong'\ntrigger = []\nwhen = {when:?}\ncase = '{DILATED}'\n"
    )
}

/// Whether an entry with this predicate names the failure of `line`.
fn names(fake: &Fake, when: &[&str], line: &str) -> bool {
    Run::of(fake).known(&entry(when)).feed(&[line]).count(Status::New) == 0
}

#[test]
fn all_clauses_must_hold_each_by_one_of_its_terms() {
    let fake = Fake::new([bug("dilated axis", refuse("no dilation here"))]);
    for (when, holds) in [
        (&["MaxPool | Conv", "dilated axis", "one spatial axis"][..], true),
        (&["wrong | error: no dilation", "not bias", "optimiser on"], true),
        (&["Conv", "dilated axis"], false),
        (&["error: no stride"], false),
        (&["wrong", "dilated axis"], false),
        (&["not dilated axis"], false),
    ] {
        assert_eq!(names(&fake, when, DILATED), holds, "{when:?}");
    }
}

#[test]
fn a_pad_is_a_pad_wherever_it_comes_from() {
    let fake = Fake::new([bug("bias", Off(1.0))]);
    for (words, holds) in
        [("pads=1,0", true), ("auto_pad=SAME_LOWER", true), ("before=Pad:1,0", true), ("before=Relu", false)]
    {
        assert_eq!(names(&fake, &["begin pad"], &format!("Conv x=1x1x5 w=1x1x2 b=1 {words}")), holds, "{words}");
    }
}

#[test]
fn the_instruction_set_is_the_one_that_really_runs() {
    let holds = |spec, cpu, isa: &str| {
        let fake = Fake::new([bug("dilated axis", Off(1.0))]).named(spec, "2.0").on(cpu);
        let list = entry(&["at most AVX2"]).replace("'ort'", &format!("'{spec}'"));
        Run::of(&fake).known(&list).feed(&[&format!("{DILATED} {isa}")]).count(Status::Known) == 1
    };
    assert!(holds("openvino", Cpu::Avx2, "") && holds("openvino", Cpu::Avx512, "isa=sse41"));
    assert!(!holds("openvino", Cpu::Avx512, "") && !holds("ort", Cpu::Avx512, "isa=sse41"));
}

#[test]
fn it_never_excuses_a_build_that_is_worse_or_has_no_baseline() {
    let (stock, garbage) = (Fake::new([bug("dilated axis", Off(1.0))]), Fake::new([bug("dilated axis", Off(1000.0))]));
    let failing = |run: Run| run.known(&entry(&["dilated axis"])).feed(&[DILATED]).count_failing();
    assert_eq!(failing(Run { is_hunt: true, ..Run::of_build(stock.clone(), stock.clone()) }), 0);
    assert_eq!(failing(Run::of_build(garbage.clone(), stock)), 1);
    assert_eq!(failing(Run::of(&garbage.named("ort@./build", "2.0"))), 1);
}

#[test]
fn nothing_is_replayed_until_a_failure_fits_and_then_only_its_case() {
    let requests = |line| {
        let fake = Fake::new([bug("dilated axis", Off(1.0))]);
        Run::of(&fake).known(&entry(&["dilated axis"])).feed(&[line]);
        fake.requests.lock().unwrap().iter().map(|request| request.cases[0].to_string()).collect::<Vec<_>>()
    };
    let (passing, failing) = ("MaxPool x=1x1x9 kernel_shape=2", "MaxPool x=1x2x8 kernel_shape=2 dilations=3");
    assert_eq!(requests(passing), [case(passing).to_string()]);
    assert_eq!(requests(failing), [failing, DILATED].map(|line| case(line).to_string()));
}

#[test]
fn a_sample_of_its_hits_is_tested_and_uncovers_a_second_bug() {
    let fake = Fake::new([bug("dilated axis", Off(1.0)), bug("batch > 1", Off(1.0))]);
    let hits = (9..99).map(|size| case(&format!("MaxPool x=2x1x{size} kernel_shape=2 dilations=2")).into());
    let store = Run::of(&fake).known(&entry(&["dilated axis"])).repros(hits);
    assert!(told(&store).contains(&"new wrong: batch > 1".into()), "{:?}", told(&store));
}

#[test]
fn accepting_a_catalogued_finding_copies_its_entry() {
    let text = std::fs::read_to_string(checkout("corpus/known.toml")).unwrap();
    let run = || Run::of(&Fake::new([bug("SAME padding; dilated axis", Off(1.0))]));
    let lines = [
        format!("{DILATED} auto_pad=SAME_UPPER"),
        "LpPool x=1x1x9 kernel_shape=2 dilations=2 auto_pad=SAME_LOWER".into(),
    ];
    let list = accepted("", &run().known(&text).feed(&[&lines[0]]));
    assert_eq!(told(&run().known(&list).feed(&[&lines[1]])), ["known wrong: SAME padding; dilated axis"]);
}

#[test]
fn it_is_short_and_each_id_names_one_entry() {
    assert!(std::fs::read_to_string(checkout("corpus/known.toml")).unwrap().lines().count() <= 2500);
    let (mut ids, mut notes) = (BTreeSet::new(), BTreeSet::new());
    for entry in Known::catalogue().unwrap().entries {
        assert!(entry.symptom.is_none() && !entry.when.is_empty(), "{} would excuse", entry.id);
        assert!(entry.note.is_empty() || notes.insert((entry.backend, entry.note)), "{} repeats a cause", entry.id);
        [entry.id].into_iter().chain(entry.aliases).for_each(|id| assert!(ids.insert(id.clone()), "{id}"));
    }
}

#[test]
fn it_holds_no_case_of_a_crash_on_an_invalid_model() {
    let catalogue = Known::catalogue().unwrap();
    let with_cases = catalogue.entries.iter().filter(|entry| entry.case.is_some());
    with_cases.map(Finding::listed).for_each(|own| assert!(!own.is_security_matter(), "{}", own.id));
    let shown = Sandbox::new().convict("show ort-crashes-03e106d3").expect(0).out;
    assert!(shown.contains("group below 1") && !shown.contains("x="), "{shown}");
    Sandbox::new().convict("export ort-crashes-03e106d3 --to out").expect_error("security matter");
}

#[test]
fn nor_does_a_report_that_gets_published() {
    let fake = Fake::unheld([when(|one| one.oracle.is_err(), Crash("lib+0x1"))]);
    let store = Run::of(&fake).feed(&["MaxPool x=1x1x3 kernel_shape=2 strides=0"]);
    assert!(store.findings[0].case.to_string().contains("strides=0"));
    for text in &reports(&store)[1..] {
        assert!(text.contains("stride below 1") && !text.contains("strides=0") && !text.contains("lib+0x1"), "{text}");
    }
}

#[test]
fn a_build_is_compared_on_the_cases_of_entries_that_its_run_never_met() {
    let (stock, garbage) = (Fake::new([bug("dilated axis", Off(1.0))]), Fake::new([bug("dilated axis", Off(1000.0))]));
    let failing = |build: &Fake| {
        let run = Run::of_build(build.clone(), stock.clone()).known(&entry(&["dilated axis"]));
        run.feed(&["MaxPool x=1x1x2 kernel_shape=2"]).count_failing()
    };
    assert_eq!([failing(&stock), failing(&garbage)], [0, 1]);
}

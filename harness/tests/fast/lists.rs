//! A user's own list: what `accept` writes, and what an entry excuses.

use crate::common::Sandbox;
use crate::fake::{Bug, Effect::*, Fake, Run, accepted, bug, has, misreading, refuse, told, when};
use convict::finding::Status;
use convict::run::Cpu;
use convict::store::{Known, Store};
use convict_core::{Attr, Op};

const PLAIN: &str = "MaxPool x=1x1x9 kernel_shape=2";
const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";
const DILATED_BATCH: &str = "MaxPool x=3x2x9x5 kernel_shape=2,2 dilations=2,1 pads=1,0,0,1 data=ints:4";

fn run(bugs: impl IntoIterator<Item = Bug>, list: &str) -> Run {
    Run::of(&Fake::unheld(bugs)).known(list)
}

fn new(store: &Store) -> Vec<String> {
    told(store).into_iter().filter(|line| line.starts_with("new")).collect()
}

/// What is new on `after`, with the list accepted from `before`.
fn regression(before: Vec<Bug>, after: Vec<Bug>, listed: &[&str], fed: &[&str]) -> Vec<String> {
    let list = accepted("", &run(before.clone(), "").feed(listed));
    assert_eq!(new(&run(before, &list).feed(&[listed, fed].concat())), [""; 0]);
    new(&run(after, &list).feed(fed))
}

fn ignores_the_dilation() -> Bug {
    misreading("dilated axis", |case| drop(case.node.attrs.remove(&Attr::Dilations)))
}

#[test]
fn accepting_all_makes_the_same_run_green() {
    let rare = when(|one| has(one, "stride > 1") && one.case.x[2] % 5 == 3, Off(1.0));
    let bugs =
        [bug("bias; groups", Crash("lib+0x1")), ignores_the_dilation(), bug("ceil overhang", refuse("no")), rare];
    for (seed, spec) in (0..10).zip(["ort", "python:module=own"].into_iter().cycle()) {
        let hunt = || Run { is_hunt: true, ..Run::of(&Fake::new(bugs.clone()).named(spec, "2.0")) };
        let first = hunt().fuzz(500, seed);
        assert!(first.count_failing() >= 4);
        let again = hunt().known(&accepted("", &first)).fuzz(500, seed);
        assert_eq!((new(&again), again.count(Status::Fixed)), (vec![], 0), "seed {seed}");
    }
}

#[test]
fn a_known_text_on_a_case_without_the_known_trigger_is_new() {
    let refuses = |words| vec![bug(words, refuse("pad too wide"))];
    let (wide, narrow) = ("Conv x=1x1x5 w=1x1x2 pads=2,2", "Conv x=1x1x5 w=1x1x3 pads=1,1");
    assert_eq!(
        regression(refuses("pad >= kernel"), refuses("padding"), &[wide], &[narrow]),
        ["new refuses-valid: pad too wide; padding"]
    );
}

#[test]
fn a_known_bug_that_spreads_past_what_its_trigger_rules_out_is_new() {
    let crashes = |words| vec![bug(words, Crash("lib+0x1"))];
    let found =
        regression(crashes("dilated axis; one spatial axis"), crashes("dilated axis"), &[DILATED], &[DILATED_BATCH]);
    assert_eq!(found, ["new crashes: dilated axis"]);
}

#[test]
fn a_known_bug_that_spreads_to_another_operator_is_new() {
    let of_pools = when(|one| one.case.op() == Op::MaxPool && has(one, "dilated axis"), refuse("no dilation"));
    let of_all = bug("dilated axis", refuse("no dilation"));
    let found = regression(vec![of_pools], vec![of_all], &[DILATED], &[&DILATED.replace("Max", "Average")]);
    assert_eq!(found, ["new refuses-valid: no dilation; dilated axis"]);
}

#[test]
fn in_another_build_a_known_site_is_where_the_entry_s_case_crashes() {
    let rebuilt = vec![bug("dilated axis; batch > 1", Crash("lib+0x9")), bug("dilated axis", Crash("lib+0x5"))];
    let found = regression(vec![bug("dilated axis", Crash("lib+0x1"))], rebuilt, &[DILATED], &[DILATED, DILATED_BATCH]);
    assert_eq!(found, ["new crashes: batch > 1; dilated axis"]);
}

#[test]
fn another_output_under_a_known_trigger_is_new() {
    let line = "MaxPool x=2x1x9 kernel_shape=2 dilations=2";
    for (known, other) in [
        (ignores_the_dilation(), Longer),
        (ignores_the_dilation(), Off(3.0)),
        (bug("dilated axis", Off(1.0)), Fill(0.0)),
    ] {
        let after = vec![bug("dilated axis; batch > 1", other), known.clone()];
        assert_eq!(regression(vec![known], after, &[DILATED], &[line]).len(), 1);
    }
}

#[test]
fn an_entry_whose_case_fails_in_another_way_excuses_nothing() {
    let line = "MaxPool x=1x1x3 kernel_shape=2 data=neg-inf";
    for (before, after) in [
        (Fill(f32::MIN.into()), Fill(0.0)),
        (Fill(12345.0), Fill(0.0)),
        (Fill(12345.0), Fill(1000.0)),
        (refuse("no infinity"), refuse("out of order")),
        (Crash("lib+0x1"), Hang),
    ] {
        // Where no case is fed that fails, the entry's own is enough.
        for fed in [line, DILATED] {
            let found =
                regression(vec![bug("-inf", before.clone())], vec![bug("-inf", after.clone())], &[line], &[fed]);
            assert_eq!(found.len(), 1, "{found:?}");
        }
    }
}

#[test]
fn a_stock_bug_that_was_accepted_excuses_no_regression_inside_its_trigger() {
    let stock = when(|one| has(one, "dilated axis") && one.case.x[0] == 1, Off(1.0));
    let list = accepted("", &Run::of(&Fake::new([stock.clone()])).feed(&[DILATED])).replace(", \"batch of 1\"", "");
    let run = Run::of_build(Fake::new([bug("dilated axis", Off(1.0))]), Fake::new([stock])).known(&list);
    assert_eq!([DILATED, DILATED_BATCH].map(|line| run.feed(&[line]).count_failing()), [0, 1]);
}

#[test]
fn a_regression_that_was_accepted_is_excused() {
    let run = Run::of_build(Fake::new([bug("dilated axis", Off(1.0))]), Fake::new([]));
    let list = accepted("", &run.feed(&[DILATED]));
    assert_eq!(told(&run.known(&list).feed(&[DILATED_BATCH])), ["known wrong: dilated axis"]);
}

#[test]
fn a_case_that_passes_is_a_fix_only_on_a_cpu_that_had_the_bug_and_in_a_later_build() {
    let list = accepted("", &Run::of(&Fake::new([bug("dilated axis", Off(1.0))])).feed(&[DILATED]));
    let found = |fake: Fake| told(&Run::of(&fake).known(&list).feed(&[PLAIN]));
    for (spec, version) in [("ort", "2.1"), ("ort@./own.so", "2.0")] {
        assert_eq!(found(Fake::new([]).named(spec, version)), ["fixed wrong: dilated axis"]);
        assert_eq!(found(Fake::new([]).named(spec, version).on(Cpu::Avx512)), [""; 0]);
    }
    assert_eq!([found(Fake::new([])), found(Fake::new([]).named("ort", "1.9"))], [[""; 0]; 2]);
}

#[test]
fn what_is_left_of_a_fixed_bug_is_new_and_can_be_accepted() {
    let list = accepted("", &run([bug("dilated axis", Off(1.0))], "").feed(&[DILATED]));
    let mended = || [bug("dilated axis; batch > 1", Off(1.0))];
    let store = run(mended(), &list).feed(&[DILATED_BATCH]);
    assert_eq!(told(&store), ["fixed wrong: dilated axis", "new wrong: batch > 1; dilated axis"]);
    assert_eq!(new(&run(mended(), &accepted(&list, &store)).feed(&[DILATED_BATCH])), [""; 0]);
}

#[test]
fn a_bug_of_the_optimiser_is_new_once_it_happens_without_it() {
    let buggy = Fake::new([bug("dilated axis", Off(1.0))]);
    let run =
        |plain: &Fake| Run { fakes: vec![buggy.clone(), plain.clone().named("ort:opt=off", "2.0")], ..Run::of(&buggy) };
    let store = run(&Fake::new([])).feed(&[DILATED]);
    assert!(store.findings[0].needs_optimiser);
    let list = accepted("", &store);
    assert_eq!(run(&Fake::new([])).known(&list).feed(&[DILATED]).count(Status::New), 0);
    assert_eq!(run(&buggy).known(&list).feed(&[DILATED]).count(Status::New), 1);
}

const FORMAT_1: &str = "# Mine.
format = 1

[[finding]]
id = 'old-refusal'
note = 'Kept.' # and this
backend = 'python:module=own'
verdict = 'refuses-valid'
trigger = ['pad N is too wide']
case = 'Conv x=1x1x1 w=1x1x1 pads=1,1'
control = 'Conv x=1x1x1 w=1x1x2 pads=1,1'
";

#[test]
fn an_entry_of_format_1_is_held_to_its_text_and_its_control() {
    let found = |words, text| {
        let store = run([bug(words, refuse(text))], FORMAT_1)
            .feed(&["Conv x=2x1x5 w=1x1x2 pads=3,0", "Conv x=1x1x5 w=1x1x3 pads=1,1"]);
        [Status::Known, Status::New].map(|status| store.count(status))
    };
    assert_eq!(found("pad >= kernel", "pad 3 is too wide"), [1, 0]);
    assert_eq!(found("pad >= kernel", "out of order"), [0, 1]);
    assert_eq!(found("padding", "pad 3 is too wide")[1], 1);
}

#[test]
fn accepting_into_an_old_list_keeps_what_people_wrote_and_twice_changes_nothing() {
    let bugs = || [bug("pad >= kernel", refuse("pad 3 is too wide")), bug("dilated axis", Off(1.0))];
    let found = |list: &str| run(bugs(), list).feed(&["Conv x=2x1x5 w=1x1x2 pads=3,0", DILATED]);
    let list = accepted(FORMAT_1, &found(FORMAT_1));
    assert!(["# Mine.\nformat = 3", "'Kept.' # and this"].iter().all(|part| list.contains(part)), "{list}");
    assert_eq!(Known::parse(&list).unwrap().causes().count(), 2, "{list}");
    assert_eq!(new(&found(&list)), [""; 0]);
    assert_eq!(accepted(&list, &found(&list)), list);
}

#[test]
fn a_list_that_cannot_be_trusted_is_refused_by_name() {
    let list = accepted("", &run([bug("bias", Crash("lib+0x1"))], "").feed(&["Conv x=1x1x3 w=1x1x1 b=1 strides=2"]));
    let sandbox = Sandbox::new();
    for (from, to, cause) in [
        ("format = 3", "format = 4", "use a newer convict"),
        ("signal =", "signals =", "unknown field `signals`"),
        ("\"avx2\"", "\"avx3\"", "avx512"),
        ("\nverdict = \"crashes\"", "\nverdict = \"wrong\"", "another verdict"),
        ("\nverdict = \"crashes\"", "", "has no verdict"),
        ("\ncase =", "\n# case =", "has no case"),
        ("\ncase =", "\nwhen = ['bias | diluted axis']\ncase =", "`diluted axis` is no word"),
        (" b=1", " c=1", "line"),
    ] {
        assert!(list.contains(from), "{list}");
        sandbox.write("k.toml", list.replace(from, to));
        sandbox.convict("fuzz --known k.toml").expect_error(cause);
    }
}

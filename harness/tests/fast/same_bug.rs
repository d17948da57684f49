//! When two failures are one bug: the rules of docs/findings.md, on the fake.

use crate::cases::generated;
use crate::common::case;
use crate::fake::{Bug, Effect::*, Fake, Run, accepted, bug, has, misreading, refuse, told, when};
use convict::features::Feature;
use convict::generate::Tier;
use convict::judge::{Subject, Verdict};
use convict::run::{Cpu, Repro, RunSettings, TimeLimit};
use convict::shrink::without;
use convict::signature::Trigger;
use convict::store::{Status, Store};
use convict_core::random::mix;
use convict_core::{Attr, Op};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";
const DILATED_BATCH: &str = "MaxPool x=3x2x9x5 kernel_shape=2,2 dilations=2,1 pads=1,0,0,1 data=ints:4";

fn feed(bugs: impl IntoIterator<Item = Bug>, lines: &[&str]) -> Store {
    Run::of(&Fake::new(bugs)).feed(lines)
}

fn ids(store: &Store) -> BTreeSet<&str> {
    store.findings.iter().map(|finding| &*finding.id).collect()
}

// Rule 1: contradicting evidence separates.

#[test]
fn two_crash_sites_are_two_findings_and_two_causes() {
    let bugs = [bug("dilated axis; batch > 1", Crash("lib+0x1")), bug("dilated axis", Crash("lib+0x2"))];
    let store = feed(bugs, &[DILATED, DILATED_BATCH]);
    assert_eq!(told(&store), ["new crashes: batch > 1; dilated axis", "new crashes: dilated axis"]);
    assert_eq!(store.count_causes(), 2);
}

#[test]
fn two_refusal_texts_are_two_findings() {
    let bugs = [bug("dilated axis; batch > 1", refuse("no room")), bug("dilated axis", refuse("no dilation"))];
    assert_eq!(
        told(&feed(bugs, &[DILATED, DILATED_BATCH])),
        ["new refuses-valid: no dilation; dilated axis", "new refuses-valid: no room; batch > 1; dilated axis"]
    );
}

#[test]
fn two_misreadings_are_two_findings() {
    let bugs = [
        misreading("count_include_pad; batch > 1", |case| drop(case.node.attrs.remove(&Attr::Pads))),
        misreading("count_include_pad", |case| drop(case.node.attrs.remove(&Attr::CountIncludePad))),
    ];
    let lines = ["1x1x6", "2x1x6"].map(|x| format!("AveragePool x={x} kernel_shape=3 pads=1,1 count_include_pad=1"));
    let store = feed(bugs, &[&lines[0], &lines[1]]);
    let misreadings: Vec<_> = store.findings.iter().map(|finding| &finding.misreadings).collect();
    assert_eq!(misreadings.len(), 2, "{:?}", told(&store));
    for wanted in ["count_include_pad is ignored", "the pads are ignored"] {
        assert_eq!(misreadings.iter().filter(|own| own.contains(&wanted.into())).count(), 1, "{misreadings:?}");
    }
}

#[test]
fn missing_evidence_joins_nothing() {
    let bugs = [bug("dilated axis", Crash("")), bug("stride > 1", Crash(""))];
    let store = feed(bugs, &[DILATED, "MaxPool x=1x1x9 kernel_shape=2 strides=2"]);
    assert_eq!((store.findings.len(), store.count_causes()), (2, 2));
}

/// The text names the node, the kind and the name of what feeds it, its type and its shape.
fn quoting_refusal() -> Bug {
    Arc::new(|subject: &Subject| {
        let case = &subject.case;
        let feeder =
            case.before.last().map_or("opset1::Parameter x".into(), |one| format!("opset1::{} neighbour0", one.kind()));
        let name = if case.after.is_empty() { "y" } else { "node" };
        let dimension =
            |extent: &i64| if has(subject, "dynamic shape") { format!("?,{extent}..") } else { extent.to_string() };
        let shape = convict_core::join(case.x.iter().map(dimension), ",");
        let text = format!(
            "evaluate() is not implemented for op: opset8::MaxPool {name} ({feeder}[0]:{}[{shape}])",
            case.dtype
        );
        has(subject, "Indices; 16-bit float").then_some(Refuse(text))
    })
}

const QUOTED: [&str; 4] = [
    "MaxPool bfloat16 x=1x1x3x3 kernel_shape=1,1 indices before=Pad:0,1,0,0 dynamic=all",
    "MaxPool float16 x=2x1x3 kernel_shape=2 indices after=Relu",
    "MaxPool bfloat16 x=1x1x2x2x2 kernel_shape=1,1,1 indices before=Mul:scalar dynamic=batch",
    "MaxPool bfloat16 x=1x1x1 kernel_shape=1 indices",
];

#[test]
fn a_text_is_compared_without_what_it_quotes_from_the_model() {
    let store = feed([quoting_refusal()], &QUOTED);
    assert_eq!((store.findings.len(), store.findings[0].hits), (1, 4), "{:?}", told(&store));
    assert_eq!(store.findings[0].trigger[1..], ["Indices", "16-bit float"]);
}

// Rule 2: shrinking keeps the symptom.

#[test]
fn a_wrong_value_does_not_shrink_into_a_wrong_shape_which_is_filed_too() {
    let bugs = [bug("one spatial axis", Longer), bug("output_shape", Off(1.0))];
    let store = feed(bugs, &["ConvTranspose x=1x1x2x2 w=1x1x3x3 strides=2,2 output_shape=4,4"]);
    assert_eq!(told(&store), ["new wrong: 2 or more axes; output_shape", "new wrong: one spatial axis"]);
    assert!(store.findings.iter().any(|finding| finding.case.node.attrs.contains_key(&Attr::OutputShape)));
}

#[test]
fn accidents_of_the_data_and_of_the_neighbours_shrink_away() {
    let minimal = |bug: Bug, lines: &[&str]| {
        feed([bug], lines).findings.iter().map(|finding| finding.case.to_string()).collect::<Vec<_>>()
    };
    let weights = ["Conv bfloat16 x=1x2x1 w=7x2x1 data=inf:123", "Conv bfloat16 x=1x1x3x3 w=1x1x3x3 data=inf:31"];
    assert_eq!(
        minimal(bug("bfloat16; non-finite weights", Fill(1.0)), &weights),
        ["Conv opset=22 bfloat16 x=1x1x1 w=1x1x1 data=[0.5][inf]"]
    );
    assert_eq!(
        minimal(
            bug("stride > 1; Add before", Off(1.0)),
            &["Conv x=1x2x9 w=3x2x2 strides=2 before=Add:D+Pad:0,1 after=Relu"]
        ),
        ["Conv opset=22 float32 x=1x1x1 w=1x1x1 strides=2 before=Add:scalar data=ramp"]
    );
}

#[test]
fn an_unclear_value_is_filed_under_the_bug_that_it_also_has() {
    let store = feed([bug("dilated axis", Off(5.0))], &["Conv x=1x1x5 w=1x1x2 dilations=2 data=subnormal"]);
    assert_eq!(told(&store), ["new wrong: dilated axis"]);
}

#[test]
fn an_invalid_node_that_crashes_like_a_valid_one_is_no_second_finding() {
    let crashes = when(|subject| subject.case.node.bias.is_some(), Crash("lib+0x1"));
    let store = feed([crashes], &["Conv x=1x1x3 w=1x1x1 b=1 group=-1", "Conv x=1x1x3 w=1x1x1 b=1"]);
    assert_eq!((told(&store), store.findings[0].hits), (vec!["new crashes: bias".into()], 2));
}

#[test]
fn a_chain_is_filed_under_the_wrong_shape_of_its_node() {
    let bugs = [bug("dilated axis; Add after", refuse("cannot broadcast")), bug("dilated axis", Longer)];
    assert_eq!(told(&feed(bugs, &[&format!("{DILATED} after=Add:D")])), ["new wrong: dilated axis"]);
}

// Rule 3: every word of a trigger is tested.

#[test]
fn a_trigger_has_the_words_that_matter_and_no_others() {
    let conv = "Conv x=1x6x9 w=5x6x3 b=5 dilations=2 pads=1,2 fed=w data=ints:3";
    for (words, line) in [
        ("dilated axis; one spatial axis", conv),
        ("padding", conv),
        ("bias; Mul or Add before", "Conv x=1x2x3 w=2x2x1 b=2 before=Mul:Cx1 after=Relu"),
        ("bias; strides absent", conv),
        ("channels >= 4; channels not a multiple of 4", conv),
        ("filters >= 4; filters not a multiple of 4", conv),
        ("dilated axis; no Indices; float32", DILATED_BATCH),
        ("non-finite values", "MaxPool x=1x1x4 kernel_shape=2 data=neg-inf:4"),
        ("16-bit float", "MaxPool bfloat16 x=1x3x4 kernel_shape=2"),
    ] {
        assert_eq!(told(&feed([bug(words, Fill(12345.0))], &[line])), [format!("new wrong: {words}")]);
    }
}

#[test]
fn two_ways_to_one_site_leave_only_the_words_that_both_need() {
    let bugs = ["channels > 1; dilated axis", "channels > 1; stride > 1"].map(|words| bug(words, Crash("lib+0x1")));
    let store = feed(bugs, &[DILATED_BATCH, "AveragePool x=1x2x4 kernel_shape=1 strides=2"]);
    assert_eq!(told(&store), ["new crashes: channels > 1"]);
}

// Rule 4: a finding explains only what has its trigger, and stops failing without it.

#[test]
fn a_case_with_one_bug_s_trigger_does_not_hide_a_second_bug_that_looks_the_same() {
    let bugs = [bug("dilated axis", Off(1.0)), bug("batch > 1", Off(1.0))];
    assert_eq!(told(&feed(bugs, &[DILATED, DILATED_BATCH])), ["new wrong: batch > 1", "new wrong: dilated axis"]);
}

/// What is found on `after`, with the list accepted from `before`.
fn regression(before: Vec<Bug>, after: Vec<Bug>, listed: &[&str], fed: &[&str]) -> Vec<String> {
    let list = accepted("", &feed(before.clone(), listed));
    assert_eq!(Run::of(&Fake::new(before)).known(&list).feed(&[listed, fed].concat()).count(Status::New), 0);
    told(&Run::of(&Fake::new(after)).known(&list).feed(fed))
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
    let found = regression(
        vec![of_pools],
        vec![bug("dilated axis", refuse("no dilation"))],
        &[DILATED],
        &[&DILATED.replace("Max", "Average")],
    );
    assert_eq!(found, ["new refuses-valid: no dilation; dilated axis"]);
}

#[test]
fn a_crash_at_another_site_is_new_although_it_has_a_known_trigger() {
    let known = bug("dilated axis", Crash("lib+0x1"));
    let after = vec![bug("dilated axis; batch > 1", Crash("lib+0x2")), known.clone()];
    assert_eq!(regression(vec![known], after, &[DILATED], &[DILATED_BATCH]), ["new crashes: batch > 1; dilated axis"]);
}

#[test]
fn another_output_under_a_known_trigger_is_new() {
    let known = misreading("dilated axis", |case| drop(case.node.attrs.remove(&Attr::Dilations)));
    let after = vec![bug("dilated axis; batch > 1", Off(3.0)), known.clone()];
    assert_eq!(regression(vec![known], after, &[DILATED], &[DILATED_BATCH]), ["new wrong: batch > 1; dilated axis"]);
}

#[test]
fn a_rare_bug_takes_in_its_other_forms_but_not_a_reliable_bug_that_has_its_trigger() {
    let rare = when(|one| has(one, "dilated axis") && one.case.x[2] % 6 == 3, Off(1.0));
    let after = vec![rare.clone(), bug("dilated axis; channels-last", Off(1.0))];
    let beside = "MaxPool x=1x1x8 kernel_shape=2 dilations=2 channels_last";
    assert_eq!(
        regression(vec![rare], after, &[DILATED], &[DILATED_BATCH, beside]),
        ["known wrong: dilated axis", "new wrong: dilated axis; channels-last"]
    );
}

#[test]
fn a_reliable_trigger_is_taken_out_of_some_failures_but_not_of_all() {
    let runs = |count: usize| {
        let fake = Fake::new([bug("dilated axis", refuse("no dilation"))]);
        Run::of(&fake).repros((0..count).map(|nth| case(&DILATED.replace("x9", &format!("x{}", 9 + nth))).into()));
        fake.runs_alone() - count
    };
    let checks = runs(330) - runs(10);
    assert!((5..=32).contains(&checks), "{checks}");
}

// Rule 5: a known entry stores its symptom and its CPUs.

#[test]
fn an_entry_whose_case_fails_in_another_way_explains_nothing() {
    let line = "MaxPool x=1x1x3 kernel_shape=2 data=neg-inf";
    for (before, after) in [
        (Fill(f32::MIN.into()), Fill(0.0)),
        (Fill(f32::MIN.into()), Fill(12345.0)),
        (Fill(12345.0), Fill(0.0)),
        (refuse("no infinity"), refuse("out of order")),
        (Crash("lib+0x1"), Crash("lib+0x2")),
        (Crash("lib+0x1"), Hang),
    ] {
        // No case is fed that fails: the entry's own is enough.
        let found = regression(vec![bug("-inf", before)], vec![bug("-inf", after)], &[line], &[DILATED]);
        assert!(found.len() == 1 && found[0].starts_with("new"), "{found:?}");
    }
}

#[test]
fn a_case_that_passes_is_a_fix_only_on_a_cpu_and_a_release_that_had_the_bug() {
    let list = accepted("", &feed([bug("dilated axis", Off(1.0))], &[DILATED]));
    let found = |fake: Fake| told(&Run::of(&fake).known(&list).feed(&[DILATED]));
    assert_eq!(found(Fake::new([])), ["fixed wrong: dilated axis"]);
    assert_eq!(found(Fake::new([]).named("ort", "2.1")), ["fixed wrong: dilated axis"]);
    assert_eq!(found(Fake::new([]).on(Cpu::Avx512)), [""; 0]);
    assert_eq!(found(Fake::new([]).named("ort", "1.9")), [""; 0]);
}

#[test]
fn what_is_left_of_a_fixed_bug_is_new_and_can_be_accepted() {
    let list = accepted("", &feed([bug("dilated axis", Off(1.0))], &[DILATED]));
    let mended = Fake::new([bug("dilated axis; batch > 1", Off(1.0))]);
    let store = Run::of(&mended).known(&list).feed(&[DILATED_BATCH]);
    assert_eq!(told(&store), ["fixed wrong: dilated axis", "new wrong: batch > 1; dilated axis"]);
    assert_eq!(Run::of(&mended).known(&accepted(&list, &store)).feed(&[DILATED_BATCH]).count(Status::New), 0);
}

#[test]
fn in_another_build_a_known_site_is_where_the_entry_s_case_crashes() {
    let list = accepted("", &feed([bug("dilated axis", Crash("lib+0x1"))], &[DILATED]));
    let rebuilt = Fake::new([bug("dilated axis; batch > 1", Crash("lib+0x9")), bug("dilated axis", Crash("lib+0x5"))]);
    assert_eq!(
        told(&Run::of(&rebuilt.named("ort@./build", "2.0")).known(&list).feed(&[DILATED, DILATED_BATCH])),
        ["known crashes: dilated axis", "new crashes: batch > 1; dilated axis"]
    );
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

// Rule 6: a failure that does not repeat still happened.

fn once_in(runs: u64) -> Bug {
    let count = AtomicU64::new(0);
    when(move |_| count.fetch_add(1, Ordering::Relaxed) % runs == runs - 1, Off(12345.0))
}

#[test]
fn several_failures_that_do_not_repeat_are_one_flaky_finding() {
    let store = Run::of(&Fake::new([once_in(300)])).fuzz(2500, 0);
    assert!(told(&store).contains(&"new wrong: does not repeat".into()), "{:?}", told(&store));
    assert!(
        store
            .findings
            .iter()
            .all(|finding| finding.flaky && finding.hits >= 3 || finding.verdict == Verdict::Ambiguous)
    );
}

#[test]
fn a_single_one_is_only_recorded() {
    let store = feed([first_run_only()], &[DILATED]);
    assert_eq!((store.findings.len(), &store.runs[0].backends[0].unconfirmed[..]), (0, &[case(DILATED)][..]));
}

fn first_run_only() -> Bug {
    let count = AtomicU64::new(0);
    when(move |_| count.fetch_add(1, Ordering::Relaxed) == 0, Off(1.0))
}

// Rule 7: related findings keep their ids and their status, under one cause.

/// Any non-finite input spreads as NaN, by a route for each operator and layout.
fn nan_spreading() -> Bug {
    let routes = ["kernel > 1", "stride > 1", "channels-last"];
    let spreads = move |one: &Subject| {
        let special = has(one, "bfloat16; non-finite values") || has(one, "bfloat16; non-finite weights");
        special && one.case.node.weights.is_some() && routes.iter().any(|route| has(one, route))
    };
    when(spreads, Fill(f64::NAN))
}

const SPREADING: [&str; 6] = [
    "Conv bfloat16 x=1x1x2 w=1x1x2 data=inf",
    "Conv bfloat16 x=1x1x3 w=1x1x1 strides=2 data=neg-inf",
    "Conv bfloat16 x=1x1x7 w=1x1x1 strides=2 data=nan:173",
    "Conv bfloat16 x=1x2x2 w=4x1x2 group=2 data=inf:71",
    "ConvTranspose bfloat16 x=1x2x1 w=2x2x1 group=2 channels_last data=inf",
    "ConvTranspose bfloat16 x=1x1x2 w=1x1x2 channels_last data=neg-inf",
];

#[test]
fn a_related_finding_is_new_beside_a_known_one() {
    let list = accepted("", &feed([nan_spreading()], &SPREADING[..1]));
    let store = Run::of(&Fake::new([nan_spreading()])).known(&list).feed(&[SPREADING[0], SPREADING[4]]);
    assert_eq!((store.count(Status::Known), store.count(Status::New), store.count_causes()), (1, 1, 1));
    let shown = convict::report::summary(&store, "reports".as_ref());
    assert!(shown.contains("1 related finding") && shown.contains("1 cause."), "{shown}");
    let listed = convict::report::text::list(&store, |_| true);
    assert!(store.findings.iter().any(|one| listed.contains(&format!("\n  {}", one.id))), "{listed}");
}

#[test]
fn a_second_kind_of_cpu_gives_three_causes_and_no_fix() {
    let sigfpe = |block: i64| {
        let holds =
            move |one: &Subject| has(one, "2 or more axes; kernel larger than the input") && one.case.x[1] % block == 0;
        when(move |one| holds(one) && one.case.node.weights.is_none(), Crash("lib+0x1"))
    };
    let pool = |op: &str, channels: i64| format!("{op} x=1x{channels}x1x2 kernel_shape=2,1 pads=1,0,0,0");
    let list = accepted("", &feed([sigfpe(8)], &[&pool("MaxPool", 8), &pool("AveragePool", 8)]));

    let avx512 = Fake::new([sigfpe(16), quoting_refusal(), nan_spreading()]).on(Cpu::Avx512);
    let crashing = [pool("AveragePool", 16), pool("MaxPool", 32)];
    let lines = [&QUOTED[..], &SPREADING, &[&crashing[0], &crashing[1]]].concat();
    let store = Run::of(&avx512).known(&list).feed(&lines);
    assert_eq!((store.count_causes(), store.count(Status::Fixed)), (3, 0), "{:#?}", told(&store));
    let crashes: Vec<_> = store.findings.iter().filter(|finding| finding.verdict == Verdict::Crashes).collect();
    assert!(crashes.len() == 1 && crashes[0].status == Status::Known && crashes[0].hits == 2, "{:#?}", told(&store));
    assert!(convict::report::summary(&store, "reports".as_ref()).contains("never seen this kind of CPU (avx512)"));

    let again = Run::of(&avx512).known(&accepted(&list, &store)).feed(&lines);
    assert!(again.count(Status::New) == 0 && again.runs[0].unlisted_cpu.is_none(), "{:#?}", told(&again));
}

// Failures that need history.

#[test]
fn late_crashes_are_told_apart_by_site_and_trigger() {
    let fake = Fake::new([bug("dilated axis; bias", Spoil("lib+0x1")), bug("ceil_mode; Indices", Spoil("lib+0x2"))]);
    let store = Run { packing: false, ..Run::of(&fake) }.fuzz(400, 0);
    assert_eq!(
        told(&store),
        [
            "new crashes: SIGSEGV in the next model; bias; dilated axis",
            "new crashes: SIGSEGV in the next model; ceil_mode; Indices"
        ]
    );
    assert_eq!((ids(&store).len(), store.backends[0].verdicts[&Verdict::Crashes]), (2, 0));
}

#[test]
fn a_repro_that_is_fed_keeps_its_second_case() {
    let repro = Repro::new(case(DILATED), Some(case("Conv x=1x1x1 w=1x1x1")));
    let store = Run::of(&Fake::new([bug("dilated axis", Spoil("lib+0x1"))])).repros([repro]);
    assert_eq!(told(&store), ["new crashes: SIGSEGV in the next model; dilated axis"]);
}

#[test]
fn a_hang_is_shrunk_under_a_short_time_limit() {
    let fake = Fake::new([bug("dilated axis", Hang)]);
    assert_eq!(told(&Run::of(&fake).feed(&[DILATED_BATCH])), ["new hangs: dilated axis"]);
    let requests = fake.requests.lock().unwrap();
    let hangs = |cases: &[convict_core::Case]| has(&Subject::new(cases[0].clone()), "dilated axis");
    let waited = requests.iter().filter(|request| request.time == TimeLimit::Full && hangs(&request.cases)).count();
    assert!(waited <= 3, "{waited}");
}

#[test]
fn an_invalid_node_like_one_that_has_hung_is_run_once_and_briefly() {
    let fake = Fake::new([when(|one| one.oracle.is_err(), Hang)]);
    let lines = ["Conv x=1x1x3 w=1x1x0", "MaxPool x=1x1x3 kernel_shape=1", "Conv x=1x1x7 w=1x1x0 data=ints:5"];
    let results = fake.backend().executor().run(&lines.map(|line| case(line).into()), RunSettings::HURRIED).unwrap();
    assert_eq!(results[2].judgement.verdict, Verdict::Hangs);
    let requests = fake.requests.lock().unwrap();
    let mut own = requests.iter().filter(|request| request.cases == [case(lines[2])]);
    assert!(own.next().is_some_and(|request| request.time == TimeLimit::Least) && own.next().is_none());
}

#[test]
fn a_hang_in_a_shared_model_costs_at_most_fifteen_time_limits() {
    let words = "3 axes; dilated axis; groups";
    let fake = Fake::new([bug(words, Hang)]);
    let store = Run::of(&fake).fuzz(600, 0);
    let requests = fake.requests.lock().unwrap();
    let hung = requests.iter().filter(|one| one.cases.iter().any(|case| has(&Subject::new(case.clone()), words)));
    let limits: f64 = hung.map(|request| if request.time == TimeLimit::Full { 1.0 } else { 0.05 }).sum();
    assert_eq!(told(&store).len(), 1);
    assert!(limits <= 15.0 * store.findings[0].hits as f64, "{limits}");
}

#[test]
fn an_entry_whose_answer_has_become_a_fair_one_stays_known() {
    let line = "ConvTranspose x=1x1x1 w=1x1x1 strides=2 auto_pad=SAME_UPPER";
    let list = format!("[[finding]]\nid = 'old'\nbackend = 'ort'\nverdict = 'wrong'\ntrigger = []\ncase = '{line}'\n");
    let fake = Fake::new([misreading("negative SAME pad", |case| drop(case.node.attrs.remove(&Attr::AutoPad)))]);
    let store = Run { ops: vec![Op::ConvTranspose], ..Run::of(&fake).known(&list) }.feed(&[line]);
    assert_eq!(told(&store), ["known ambiguous: SAME with a negative total pad"]);
}

#[test]
fn a_swallowed_error_is_one_cause_with_the_refusal_that_it_hides() {
    let bugs =
        [bug("dilated axis; batch > 1; dynamic shape", Swallow), bug("dilated axis; batch > 1", refuse("no room"))];
    let store = feed(bugs, &[&format!("{DILATED_BATCH} dynamic=all")]);
    assert_eq!((store.findings.len(), store.count_causes()), (2, 1), "{:?}", told(&store));
}

// All the rules together.

/// Words that a case can have in any combination.
const WORDS: [&str; 7] =
    ["2 or more axes", "batch > 1", "bias", "stride > 1", "dilated axis", "dynamic shape", "channels-last"];

/// Two to six bugs. Each shares a word with an earlier one, and no trigger is part of another.
fn plant(seed: u64) -> Vec<(String, Bug)> {
    let mut rolls = (0..).map(|nth| mix(seed, nth) as usize);
    let mut roll = |below: usize| rolls.next().unwrap() % below;
    let mut triggers: Vec<BTreeSet<usize>> = Vec::new();
    let count = 2 + roll(5);
    while triggers.len() < count {
        let shared =
            triggers.get(roll(6)).or(triggers.first()).and_then(|earlier| earlier.iter().nth(roll(2)).copied());
        let trigger: BTreeSet<usize> =
            [shared.unwrap_or(roll(7)), roll(7), roll(7)].into_iter().take(2 + roll(2)).collect();
        if trigger.len() > 1 && triggers.iter().all(|other| !other.is_subset(&trigger) && !trigger.is_subset(other)) {
            triggers.push(trigger);
        }
    }
    let planted = |(nth, trigger): (usize, BTreeSet<usize>)| {
        let site = ["lib+0x1", "lib+0x2", "lib+0x3", "lib+0x4", "lib+0x5", "lib+0x6"][nth];
        let text = refuse(["red", "green", "blue", "cyan", "pink", "grey"][nth]);
        let effect = [Off(12345.0), Off(12345.0), Fill(0.0), Longer, Crash(site), Crash(""), text][roll(7)].clone();
        let words = convict_core::join(trigger.iter().map(|&word| WORDS[word]), "; ");
        (words.clone(), bug(&words, effect))
    };
    triggers.into_iter().enumerate().map(planted).collect()
}

#[test]
fn each_planted_bug_gets_one_finding_in_any_order_of_cases() {
    let generator = convict::generate::Generator::new(&[Op::Conv], convict::generate::Tier::Small);
    let plain = |repro: &Repro| {
        !repro.subject.profile.all.has_special_values()
            && repro.subject.oracle.as_ref().is_ok_and(|oracle| oracle.plan.outputs() < 200)
    };
    // Far apart, so that each has a swarm of its own.
    let cases: Vec<Repro> = (0..).map(|nth| generator.nth(0, nth << 10).into()).filter(plain).take(300).collect();
    for seed in 0..24 {
        let (triggers, bugs): (Vec<String>, Vec<Bug>) = plant(seed).into_iter().unzip();
        // An earlier bug can hide a later one in every generated case, so each also gets a case of its own.
        let own = |words: &String| {
            let has = |word: &str| words.contains(word);
            let (axes, batch) = (if has("axes") { "x3" } else { "" }, if has("batch") { 2 } else { 1 });
            let pair = |value| if has("axes") { format!("{value},1") } else { format!("{value}") };
            let mut line = format!("Conv x={batch}x2x9{axes} w=3x2x2{axes}");
            let options = [
                ("bias", "b=3".into()),
                ("stride", format!("strides={}", pair(2))),
                ("dilated", format!("dilations={}", pair(3))),
                ("dynamic", "dynamic=batch".into()),
                ("last", "channels_last".into()),
            ];
            options.iter().filter(|(word, _)| has(word)).for_each(|(_, text)| line += &format!(" {text}"));
            Repro::from(case(&line))
        };
        let mut repros: Vec<(u64, Repro)> = (0..).zip(cases.iter().cloned().chain(triggers.iter().map(own))).collect();
        let mut id_sets = BTreeSet::new();
        for order in 0..2 {
            repros.sort_by_key(|(nth, _)| mix(seed ^ order << 32, *nth));
            let store = Run::of(&Fake::new(bugs.clone())).repros(repros.iter().map(|(_, repro)| repro.clone()));
            let cause = |finding: &convict::store::Finding| {
                bugs.iter().position(|bug| bug(&Subject::new(finding.case.clone())).is_some())
            };
            let mut causes: Vec<_> = store.findings.iter().map(cause).collect();
            causes.sort();
            assert_eq!(
                causes,
                (0..bugs.len()).map(Some).collect::<Vec<_>>(),
                "seed {seed}: {triggers:#?} gave {:#?}",
                told(&store)
            );
            id_sets.insert(convict_core::join(ids(&store), " "));
        }
        assert_eq!(id_sets.len(), 1, "seed {seed}: {id_sets:#?}");
    }
}

#[test]
fn a_failure_with_an_extreme_attribute_is_shrunk_and_filed_without_overflow() {
    let is_extreme = |one: &Subject| one.profile.all.has(Feature::HugeAttribute);
    let all = generated(Tier::Small, 6000)
        .chain([case("ConvTranspose x=1x1x1 w=1x1x2 strides=9223372036854775807")])
        .map(Subject::new);
    let extreme: Vec<Subject> = all.filter(is_extreme).collect();
    assert!(extreme.iter().filter(|one| one.oracle.is_ok()).count() > 10);
    for subject in extreme {
        let trigger = Trigger::of(&subject);
        let varied = trigger.words().flat_map(|word| without(&subject, word, &trigger, 2));
        varied.for_each(|case| case.check_limits().unwrap());
        // Every feature is needed, so the shrink stays among extreme cases.
        let (features, line) = (subject.profile.all, subject.case.to_string());
        let like_it = when(move |one| (features - one.profile.all).len() < 3 && is_extreme(one), Crash("lib+0x1"));
        let is_run = !subject.oracle.as_ref().is_ok_and(|oracle| oracle.has_undefined() || oracle.plan.is_large());
        assert_eq!(feed([like_it], &[&line]).findings.len(), usize::from(is_run), "{line}");
    }
}

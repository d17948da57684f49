//! When two failures are one bug: the rules of docs/findings.md, on the fake.

use crate::cases::generated;
use crate::common::case;
use crate::fake::{Bug, Effect::*, Fake, Run, bug, has, misreading, refuse, told, when};
use convict::features::Feature;
use convict::generate::Tier;
use convict::judge::{Subject, Verdict};
use convict::run::{Repro, RunSettings, TimeLimit};
use convict::shrink::without;
use convict::signature::Trigger;
use convict::store::Store;
use convict_core::random::mix;
use convict_core::{Attr, Op};
use std::collections::BTreeSet;
use std::sync::Arc;

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";
const DILATED_BATCH: &str = "MaxPool x=3x2x9x5 kernel_shape=2,2 dilations=2,1 pads=1,0,0,1 data=ints:4";

fn feed(bugs: impl IntoIterator<Item = Bug>, lines: &[&str]) -> Store {
    Run::of(&Fake::new(bugs)).feed(lines)
}

fn ids(store: &Store) -> BTreeSet<&str> {
    store.findings.iter().map(|finding| &*finding.id).collect()
}

// Hard evidence separates.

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
fn a_misreading_describes_each_of_two_triggers() {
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

// Shrinking keeps the symptom.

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
fn a_shrink_keeps_its_operator() {
    let store = feed([bug("dilated axis", refuse("no dilation"))], &[&DILATED.replace("Max", "Average")]);
    assert_eq!(store.findings[0].case.op(), Op::AveragePool);
}

#[test]
fn a_shrink_keeps_the_pass_that_cures_it_and_that_is_its_key() {
    let [fusion, kernel] = [bug("dilated axis; batch > 1", Off(1.0)), bug("dilated axis; batch of 1", Off(1.0))];
    let other = bug("stride > 1", Off(1.0));
    let mut fake = Fake::new([fusion, other, kernel.clone()]);
    fake.cured = Some(("ConvBNFusion", vec![kernel]));
    let store = Run::of(&fake).feed(&[DILATED_BATCH, "AveragePool x=1x1x4 kernel_shape=1 strides=2"]);
    let cured: Vec<_> = store.findings.iter().filter(|own| own.pass.as_deref() == Some("ConvBNFusion")).collect();
    assert_eq!((cured.len(), cured[0].case.x[0], cured[0].hits), (1, 2, 2), "{:?}", told(&store));
}

#[test]
fn another_failure_that_a_shrink_meets_is_filed_after_it() {
    let bugs = [bug("dilated axis; Add after", refuse("cannot broadcast")), bug("dilated axis", Longer)];
    assert_eq!(
        told(&feed(bugs, &[&format!("{DILATED} after=Add:D")])),
        ["new refuses-valid: cannot broadcast; dilated axis; Add after", "new wrong: dilated axis"]
    );
}

// Every word of a trigger is tested.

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
fn two_ways_to_one_site_are_one_finding_with_a_variant() {
    let bugs = ["channels > 1; dilated axis", "channels > 1; stride > 1"].map(|words| bug(words, Crash("lib+0x1")));
    let store = feed(bugs, &[DILATED_BATCH, "AveragePool x=1x2x4 kernel_shape=1 strides=2"]);
    assert_eq!(told(&store), ["new crashes: channels > 1; dilated axis"]);
    assert_eq!(store.findings[0].variants[0].trigger, ["channels > 1", "stride > 1"]);
}

// A finding owns only what has its trigger, and stops failing without it.

#[test]
fn a_case_with_one_bug_s_trigger_does_not_hide_a_second_bug_that_looks_the_same() {
    let fake = Fake::unheld([bug("dilated axis", Off(1.0)), bug("batch > 1", Off(1.0))]);
    assert_eq!(
        told(&Run::of(&fake).feed(&[DILATED, DILATED_BATCH])),
        ["new wrong: batch > 1", "new wrong: dilated axis"]
    );
}

#[test]
fn the_trigger_of_a_stock_bug_is_taken_out_of_some_failures_but_not_of_all() {
    let runs = |count: usize| {
        let fake = Fake::new([bug("dilated axis", refuse("no dilation"))]);
        Run::of(&fake).repros((0..count).map(|nth| case(&DILATED.replace("x9", &format!("x{}", 9 + nth))).into()));
        fake.runs_alone() - count
    };
    let checks = runs(330) - runs(10);
    assert!((5..=32).contains(&checks), "{checks}");
}

// Hangs.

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
fn each_planted_bug_is_found_in_any_order_of_cases_and_seldom_twice() {
    let generator = convict::generate::Generator::new(&[Op::Conv], convict::generate::Tier::Small);
    let plain = |repro: &Repro| {
        !["lowest value", "highest value", "non-finite values", "subnormal values", "non-finite weights"]
            .iter()
            .any(|word| has(&repro.subject, word))
            && repro.subject.oracle.as_ref().is_ok_and(|oracle| oracle.outputs() < 200)
    };
    // Far apart, so that each has a swarm of its own.
    let cases: Vec<Repro> = (0..).map(|nth| generator.nth(0, nth << 10).into()).filter(plain).take(300).collect();
    let mut with_duplicates = BTreeSet::new();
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
            let cause = |finding: &convict::finding::Finding| {
                bugs.iter().position(|bug| bug(&Subject::new(finding.case.clone())).is_some())
            };
            let causes: BTreeSet<_> = store.findings.iter().map(cause).collect();
            let all = (0..bugs.len()).map(Some).collect();
            assert_eq!(causes, all, "seed {seed}: {triggers:#?} gave {:#?}", told(&store));
            with_duplicates.extend((store.findings.len() > bugs.len()).then_some(seed));
            id_sets.insert(convict_core::join(ids(&store), " "));
        }
        assert!(id_sets.len() == 1 || with_duplicates.contains(&seed), "seed {seed}: {id_sets:#?}");
    }
    assert!(with_duplicates.len() <= 1, "{with_duplicates:?}");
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
        let is_run = !subject.oracle.as_ref().is_ok_and(|oracle| oracle.has_undefined || oracle.is_large());
        assert_eq!(feed([like_it], &[&line]).findings.len(), usize::from(is_run), "{line}");
    }
}

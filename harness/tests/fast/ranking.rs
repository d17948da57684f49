//! Which findings come first, and the page of each runtime.

use crate::common::Sandbox;
use crate::fake::Effect::{Crash, Fill, Off};
use crate::fake::{Bug, Fake, Run, accepted, bug, has, refuse, reports, when};
use convict::finding::Status;
use convict::judge::Subject;
use convict::report::{overview, page, rank};
use convict::store::Store;
use convict_core::volume;

const DILATED: &str = "MaxPool x=1x1x4 kernel_shape=2 dilations=2";
const STRIDED: &str = "MaxPool x=1x1x4 kernel_shape=2 strides=2";
const BATCH: &str = "MaxPool x=2x1x1 kernel_shape=1";

fn order(store: &Store) -> Vec<String> {
    rank::causes(store).iter().map(|cause| cause[0].trigger.last().unwrap().clone()).collect()
}

/// A bug that no real layer has.
fn tiny(words: &'static str, effect: crate::fake::Effect) -> Bug {
    when(move |one| has(one, words) && volume(&one.case.x) < 500, effect)
}

#[test]
fn what_fails_at_a_real_size_comes_first_and_an_odd_node_last() {
    let fake = Fake::new([
        bug("-inf", Fill(0.0)),
        tiny("batch > 1", Off(500.0)),
        bug("stride > 1", refuse("no strides")),
        bug("dilated axis", Off(1.0)),
        tiny("bias", Crash("lib+0x1")),
    ]);
    let lines = ["MaxPool x=1x1x1 kernel_shape=1 data=neg-inf", "Conv x=1x1x1 w=1x1x1 b=1", BATCH, STRIDED, DILATED];
    let store = Run::of(&fake).feed(&lines);
    assert_eq!(order(&store), ["dilated axis", "stride > 1", "batch > 1", "bias", "-inf"]);
    let grown = rank::causes(&store).iter().map(|cause| cause[0].real_case.is_some()).collect::<Vec<_>>();
    assert_eq!(grown, [true, true, false, false, false]);
}

#[test]
fn the_larger_error_comes_first_whichever_is_new() {
    for (dilated, batch, first) in [(1.0, 200.0, "batch > 1"), (200.0, 1.0, "dilated axis")] {
        let run = || Run::of(&Fake::new([bug("dilated axis", Off(dilated)), bug("batch > 1", Off(batch))]));
        let list = accepted("", &run().feed(&[DILATED]));
        let store = run().known(&list).feed(&[DILATED, BATCH]);
        assert_eq!([store.count(Status::New), store.count(Status::Known)], [1, 1]);
        assert_eq!(order(&store)[0], first);
    }
}

#[test]
fn a_grown_case_is_a_layer_as_tools_write_it_and_every_report_shows_it() {
    let fake = Fake::new([bug("weights quantised for each filter", Off(1.0))]);
    let store = Run::of(&fake).feed(&["QLinearConv uint8 x=1x1x1 w=2x1x1 qx=1:0 qw=int8:[1,2]:[0] qy=uint8:1:0"]);
    let real = store.findings[0].real_case.clone().unwrap();
    let line = real.case.to_string();
    assert!(line.contains("x=1x32x14x14 w=32x32x3x3 pads=1,1,1,1") && (1..20).contains(&real.error), "{real:?}");
    let oracle = Subject::new(real.case).oracle.unwrap();
    let saturated = (0..oracle.outputs()).filter(|&at| oracle.at(at).value() == Some(255.0)).count();
    assert_eq!(saturated, 0);
    let [terminal, summary, _, html] = reports(&store);
    assert!(html.contains(&line) && [terminal, summary].iter().all(|text| text.contains("fails at a real size")));
}

#[test]
fn another_bug_s_failure_is_no_grown_case() {
    let fake = Fake::new([tiny("dilated axis", Off(1.0)), bug("channels >= 16", Off(1.0))]);
    let store = Run::of(&fake).feed(&["MaxPool x=1x16x1 kernel_shape=1", DILATED]);
    let grew = |word: &str| store.findings.iter().find(|own| own.trigger == [word]).unwrap().real_case.is_some();
    assert!(grew("channels >= 16") && !grew("dilated axis"));
}

#[test]
fn what_a_list_says_of_a_real_size_and_a_pass_is_tested_here() {
    let mut everywhere = Fake::new([bug("dilated axis", Off(1.0))]);
    everywhere.cured = Some(("ConvAddFusion", vec![]));
    let list = accepted("", &Run::of(&everywhere).feed(&[DILATED]));
    let claims = |fake: &Fake| {
        let finding = Run::of(fake).known(&list).feed(&[DILATED]).findings.remove(0);
        (finding.status, finding.real_case.is_some(), finding.pass.is_some())
    };
    assert_eq!(claims(&everywhere), (Status::Known, true, true));
    assert_eq!(claims(&Fake::new([tiny("dilated axis", Off(1.0))])), (Status::Known, false, false));
}

#[test]
fn the_scoreboard_counts_only_ordinary_valid_cases() {
    let fake = Fake::new([bug("dilated axis", Off(1.0)), bug("-inf", Fill(0.0))]);
    let odd = ["MaxPool x=1x1x1 kernel_shape=1 data=neg-inf", "MaxPool x=1x1x1 kernel_shape=1 strides=0"];
    let store = Run::of(&fake).feed(&[DILATED, STRIDED, BATCH, odd[0], odd[1], "Conv x=1x1x1 w=1x1x1"]);
    let text = overview(&store).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.starts_with("ordinary cases right ort MaxPool 66.6% Conv 100% "), "{text}");
    let [_, summary, _, html] = reports(&store);
    assert!(summary.contains("| MaxPool | 66.6% |") && html.contains("66.6% <small>of 3</small>"));
}

#[test]
fn each_runtime_has_one_page_which_counts_what_it_does_not_name() {
    let bugs = [bug("dilated axis", Off(1.0)), bug("stride > 1", refuse("no")), bug("batch > 1", Crash("lib+0x1"))];
    let (ort, openvino) = (Fake::new(bugs.clone()), Fake::new([bugs[0].clone()]).named("openvino", "3.0"));
    let fakes = vec![ort.clone(), Fake::new(bugs).named("ort:opt=off", "2.0"), openvino];
    let store = Run { fakes, ..Run::of(&ort) }.feed(&[DILATED, STRIDED, BATCH]);
    let pages = Vec::from_iter(page::all(&store, 2).into_iter().map(|own| (own.title, own.causes.len(), own.rest)));
    let rest = Some("And 1 more cause: 1 refuses-valid.".to_owned());
    assert_eq!(pages, [("ort 2.0".to_owned(), 2, rest), ("openvino 3.0".to_owned(), 1, None)]);
}

#[test]
fn the_catalogue_opens_on_bugs_of_real_layers() {
    let first = |backend: &str| {
        let shown = Sandbox::new().convict(&format!("show --known-list -b {backend}")).expect(0).out;
        assert!(shown.lines().count() < 60, "{shown}");
        let named = shown.lines().filter_map(|line| line.trim().split_once(": known"));
        Vec::from_iter(named.map(|(id, facts)| (id.to_owned(), facts.contains("fails at a real size"))))
    };
    let (openvino, ort) = (first("openvino"), first("ort"));
    assert!(openvino.len() == 10 && openvino.iter().all(|(id, is_real)| *is_real && !id.contains("refuses")));
    let has = |ids: &[(String, bool)], id: &str| ids.contains(&(id.into(), true));
    assert!(has(&openvino, "openvino-wrong-fe386209") && has(&openvino, "openvino-wrong-9f89f787"), "{openvino:?}");
    assert!(has(&ort[..5], "ort-wrong-8d121201") && ort[..5].iter().all(|own| own.1), "{ort:?}");
}

#[test]
fn the_published_report_can_be_shown_and_holds_no_security_matter() {
    let folder = crate::common::checkout("reports/pinned");
    assert!(!Store::open(&folder).unwrap().findings.iter().any(|own| own.is_security_matter()));
    let shown = Sandbox::new().convict_with("show --reports", &[folder.to_str().unwrap()]).expect(0).out;
    assert!(shown.starts_with("ordinary cases right") && shown.contains("\nopenvino 20"), "{shown}");
}

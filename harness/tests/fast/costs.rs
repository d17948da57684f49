//! What a run spends on what it knows already, counted in the fake's requests.

use crate::common::case;
use crate::fake::{Effect::*, Fake, Run, accepted, bug, refuse, told, when};
use convict::run::{Cpu, Repro, RunSettings, TimeLimit};
use convict::store::{Known, Status};
use convict_core::DType;

const PLAIN: &str = "MaxPool x=1x1x9 kernel_shape=2";
const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";

fn sparing(fake: &Fake, list: &str) -> Run {
    Run { spares_same_release: true, ..Run::of(fake).known(list) }
}

#[test]
fn an_entry_of_the_same_release_is_replayed_only_when_a_failure_fits_it() {
    let buggy = || Fake::new([bug("dilated axis", Off(1.0))]);
    let list = accepted("", &Run::of(&buggy()).feed(&[DILATED]));
    let listed = Known::parse(&list).unwrap().entries.remove(0).case;
    let replays = |line| {
        let fake = buggy();
        let store = sparing(&fake, &list).feed(&[line]);
        (fake.requests.lock().unwrap().iter().any(|request| request.cases == [listed.clone()]), told(&store))
    };
    assert_eq!(replays(PLAIN), (false, vec![]));
    assert_eq!(replays(DILATED), (true, vec!["known wrong: dilated axis".into()]));
}

#[test]
fn another_release_and_one_s_own_build_still_show_what_is_fixed() {
    let list = accepted("", &Run::of(&Fake::new([bug("dilated axis", Off(1.0))])).feed(&[DILATED]));
    for (spec, version) in [("ort", "2.1"), ("ort@./own.so", "2.0")] {
        let store = sparing(&Fake::new([]).named(spec, version), &list).feed(&[PLAIN]);
        assert_eq!(told(&store), ["fixed wrong: dilated axis"], "{spec}");
    }
}

#[test]
fn what_depends_on_the_heap_is_fixed_only_by_another_release() {
    let invalid = "MaxPool x=1x1x9 kernel_shape=2 strides=0";
    let crashing = Fake::new([when(|subject| subject.oracle.is_err(), Crash("lib+0x1"))]);
    let list = accepted("", &Run::of(&crashing).feed(&[invalid]));
    let fixed =
        |version| Run::of(&Fake::new([]).named("ort", version)).known(&list).feed(&[PLAIN]).count(Status::Fixed);
    assert_eq!(["2.0", "2.1"].map(fixed), [0, 1]);
}

#[test]
fn a_listed_case_that_hangs_on_another_cpu_is_not_waited_for_if_its_like_is_known_to() {
    let invalid = "MaxPool x=1x1x9 kernel_shape=2 strides=0";
    let fake = |effect| Fake::new([when(|subject| subject.oracle.is_err(), effect)]);
    let crash = accepted("", &Run::of(&fake(Crash("lib+0x1"))).feed(&[invalid]));
    let (list, hanging) = (accepted(&crash, &Run::of(&fake(Hang)).feed(&[invalid])), fake(Hang).on(Cpu::Avx512));
    Run::of(&hanging).known(&list).feed(&[PLAIN]);
    let requests = hanging.requests.lock().unwrap();
    let limits = Vec::from_iter(requests.iter().filter(|own| own.cases[0].plan().is_err()).map(|own| own.time));
    assert!(limits.len() >= 2 && !limits.contains(&TimeLimit::Full));
}

#[test]
fn a_known_swallowed_error_that_now_crashes_the_next_model_is_new() {
    let (line, fake) =
        (format!("{DILATED} dynamic=batch"), |effect| Fake::new([bug("dilated axis; dynamic shape", effect)]));
    let list = accepted("", &Run::of(&fake(Swallow)).feed(&[&line]));
    let new = |effect| sparing(&fake(effect), &list).feed(&[&line]).count(Status::New);
    assert_eq!([new(Swallow), new(SwallowAndSpoil("lib+0x1"))], [0, 1]);
}

#[test]
fn a_listed_late_crash_whose_site_or_signal_has_moved_with_the_heap_is_known() {
    let line = format!("{DILATED} dynamic=batch");
    let fake = |site| Fake::new([bug("dilated axis; dynamic shape", SwallowAndSpoil(site))]);
    let list = accepted("", &Run::of(&fake("lib+0x1")).feed(&[&line]));
    assert!(list.contains("SIGSEGV"));
    for list in [list.replace("SIGSEGV", "SIGABRT"), list] {
        let store = sparing(&fake("lib+0x4"), &list).feed(&[&line]);
        assert_eq!([Status::Known, Status::New].map(|status| store.count(status)), [2, 0]);
    }
}

#[test]
fn a_node_that_is_refused_past_a_documented_limit_stops_spoiling_shared_models() {
    let fake = Fake::new([when(|subject| subject.case.dtype == DType::F16, refuse("NODE is too old"))]);
    let line = |nth: usize| format!("MaxPool opset=6 {} x=1x1x9 kernel_shape=2", ["float16", "float32"][nth % 2]);
    let repros: Vec<Repro> = (0..200).map(|nth| case(&line(nth)).into()).collect();
    fake.backend().executor().run(&repros, RunSettings::PACKED).unwrap();
    let requests = fake.requests.lock().unwrap();
    let shared = requests.iter().filter(|request| request.cases.len() > 1);
    let spoilt = shared.filter(|request| request.cases.iter().any(|case| case.dtype == DType::F16)).count();
    assert!((1..20).contains(&spoilt), "{spoilt}");
}

//! What a run spends, above all on what it knows already, counted in the fake's requests.

use crate::common::case;
use crate::fake::{Effect::*, Fake, Run, bug, has, refuse, told, when};
use convict::run::{Repro, RunSettings, TimeLimit};
use convict_core::DType;

#[test]
fn an_invalid_node_that_is_catalogued_as_hanging_is_never_waited_for_and_any_other_is() {
    let waits = |list: &str| {
        let fake = Fake::new([when(|subject| subject.oracle.is_err(), Hang)]);
        let store = Run::of(&fake).known(list).fuzz(200, 0);
        assert!(!told(&store).is_empty());
        let requests = fake.requests.lock().unwrap();
        requests.iter().any(|own| own.cases[0].plan().is_err() && own.time == TimeLimit::Full)
    };
    let list = "[[finding]]\nid = 'cause'\nbackend = 'ort'\nverdict = 'hangs'\nwhen = ['hangs', 'invalid node']";
    assert_eq!([waits(list), waits("")], [false, true]);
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

#[test]
fn every_request_for_generated_cases_is_in_one_row_of_the_costs() {
    let costs = |fake: &Fake| serde_json::to_value(&Run::of(fake).fuzz(600, 0).runs[0].backends[0].costs).unwrap();
    let right = Fake::new([]);
    let rows = costs(&right);
    let times = |row: &str| rows[row]["times"].as_u64().unwrap_or(0) as usize;
    assert_eq!(times("models of one case"), right.runs_alone());
    let shared = times("shared models") + times("shared models that fail");
    assert_eq!(shared + right.runs_alone(), right.requests.lock().unwrap().len());
    assert!(shared > 0 && times("hangs") == 0 && times("the oracle") > 0);

    let rows = costs(&Fake::new([bug("bias; stride > 1", Crash("lib+0x1")), bug("ceil overhang", Hang)]));
    assert!(rows["shared models that fail"]["times"].as_u64() > Some(0) && rows["hangs"]["times"].as_u64() > Some(0));
}

#[test]
fn a_build_that_hangs_often_is_waited_for_only_until_the_hang_is_filed() {
    let (words, build) = ("bias; stride > 1", Fake::new([bug("bias; stride > 1", Hang)]));
    let store = Run { baseline: Some(Fake::new([])), ..Run::of(&build) }.fuzz(2500, 0);
    assert!(told(&store).iter().all(|own| own.starts_with("new hangs")) && store.findings[0].hits > 100);
    let hangs =
        |case: &convict_core::Case| case.plan().is_ok() && has(&convict::judge::Subject::new(case.clone()), words);
    let requests = build.requests.lock().unwrap();
    let waits = requests.iter().filter(|own| own.time == TimeLimit::Full && own.cases.iter().any(hangs)).count();
    assert!(waits < 25, "{waits}");
}

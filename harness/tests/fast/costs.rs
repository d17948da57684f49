//! What a run spends on what it knows already, counted in the fake's requests.

use crate::common::case;
use crate::fake::{Effect::*, Fake, Run, refuse, told, when};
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

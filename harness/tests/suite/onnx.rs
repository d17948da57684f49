//! convict against ONNX's own checker and node tests.

use crate::support::{ONNX, Sandbox, python, run, script, shared, text};
use convict::generate::{Generator, Tier};
use convict_core::oracle::Plan;
use convict_core::{Case, Op, onnx};

fn is_hostile(case: &Case) -> bool {
    convict::explain::hostile_objection(case).is_some()
}

#[test]
fn valid_models_pass_onnx_s_checker() {
    let sandbox = Sandbox::new();
    let generator = Generator::new(Op::ALL, Tier::Small).with_neighbours();
    let valid = (0..2500)
        .map(|nth| generator.nth(1, nth))
        .filter(|case| Plan::new(case).is_ok() && !convict::explain::is_shortened(case) && !is_hostile(case));
    valid
        .take(2000)
        .enumerate()
        .for_each(|(nth, case)| sandbox.write(&format!("{nth}/model.onnx"), onnx::model(&[&case])));
    let checked = run(python(&[ONNX]).arg(script("check_models.py")).arg(sandbox.path(""))).expect(0);
    assert_eq!(checked.out.trim(), "2000 checked");
}

#[test]
fn the_oracle_agrees_with_onnx_s_own_node_tests() {
    let Some(folder) = shared("onnx-node-tests") else { return };
    let lines = Sandbox::new().convict_with("run --json -b cuda-host", &[&folder]).expect(1).json();
    let stored: Vec<_> = lines.iter().filter(|line| line["backend"] == "stored").collect();
    assert_eq!(stored.len(), 70);
    for line in stored {
        // docs/verdicts.md shows why that one contradicts the text.
        let contradicts = text(line, "source").ends_with("maxunpool_export_with_output_shape");
        assert_eq!(line["verdict"], if contradicts { "ambiguous" } else { "agrees" }, "{}", line["source"]);
    }
}

#[test]
fn a_listed_case_passes_onnx_s_checker_or_its_draft_says_why_not() {
    let (sandbox, known) = (Sandbox::new(), convict::store::Known::catalogue().unwrap());
    let unexplained = |case: &Case| case.plan().is_ok() && convict::explain::checker_objection(case).is_none();
    let listed: Vec<_> = known.entries.iter().filter_map(|entry| Some((entry, entry.case.as_ref()?))).collect();
    let plain: Vec<_> = listed.iter().filter(|(_, case)| case.is_onnx() && unexplained(case)).collect();
    plain.iter().for_each(|(entry, case)| sandbox.write(&format!("{}/model.onnx", entry.id), onnx::model(&[case])));
    let checked = run(python(&[ONNX]).arg(script("check_models.py")).arg(sandbox.path(""))).expect(0);
    assert_eq!(checked.out.trim(), format!("{} checked", plain.len()));
    let mut wrong = listed.iter().filter(|(entry, _)| entry.verdict() == convict::judge::Verdict::Wrong);
    assert!(wrong.clone().count() > 30 && wrong.all(|(_, case)| unexplained(case) || is_hostile(case)));
}

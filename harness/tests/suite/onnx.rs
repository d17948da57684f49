//! convict against ONNX's own checker and node tests.

use crate::support::{ONNX, Sandbox, python, run, script, shared, text};
use convict::generate::{Generator, Tier};
use convict_core::oracle::Plan;
use convict_core::{Attr, Case, Op, onnx};

#[test]
fn valid_models_pass_onnx_s_checker() {
    let sandbox = Sandbox::new();
    // ONNX's shape inference gives up half-way on a ConvTranspose whose output_shape is shorter than its input.
    let shortened = |case: &Case| {
        case.node.ints(Attr::OutputShape).is_some_and(|out| out.iter().zip(&case.x[2..]).any(|(out, size)| out < size))
    };
    let generator = Generator::new(Op::ALL, Tier::Small).with_neighbours();
    let valid = (0..2500).map(|nth| generator.nth(1, nth)).filter(|case| Plan::new(case).is_ok() && !shortened(case));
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

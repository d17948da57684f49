//! Which findings come first.

use crate::fake::Effect::{Crash, Off};
use crate::fake::{Fake, Run, bug, refuse};
use convict::report::rank;

#[test]
fn a_silent_wrong_value_on_an_ordinary_node_comes_before_a_regression_a_crash_and_the_rest() {
    let bugs = [
        bug("-inf", crate::fake::Effect::Fill(0.0)),
        bug("batch > 1", Crash("lib+0x1")),
        bug("stride > 1", refuse("no strides")),
        bug("dilated axis", Off(1.0)),
    ];
    let (new, old) = (Fake::new(bugs.clone()), Fake::new([0, 1, 3].map(|nth| bugs[nth].clone())).named("ort", "1.0"));
    let store = Run { fakes: vec![new.clone(), old], ..Run::of(&new) }.feed(&[
        "MaxPool x=1x1x1 kernel_shape=1 data=neg-inf",
        "MaxPool x=2x1x1 kernel_shape=1",
        "MaxPool x=1x1x4 kernel_shape=2 strides=2",
        "MaxPool x=1x1x4 kernel_shape=2 dilations=2",
    ]);
    let order: Vec<_> = rank::causes(&store).iter().map(|cause| cause[0].trigger.last().unwrap().clone()).collect();
    assert_eq!(order, ["dilated axis", "stride > 1", "batch > 1", "-inf"]);
}

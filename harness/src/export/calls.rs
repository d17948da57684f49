//! What a script needs to judge a backward pass, or a quantised node whose runtime loads no model.

use super::checks::{tolerance, widest};
use crate::finding::Finding;
use convict_core::Case;
use convict_core::oracle::{Expected, Oracle};
use convict_core::quantisation::Quantiser;
use convict_core::schema::Reduce;
use convict_core::tensor::Quantised;
use minijinja::{Value, context};

/// How far each element of a gradient may be from what the script works out. That has the range of a tie itself.
fn tolerances(finding: &Finding, oracle: &Oracle) -> Vec<f64> {
    let of = |at: i64| match oracle.at(at) {
        Expected::Between { low, high, .. } => Some(4.0 * oracle.output_type.ulp(low.abs().max(high.abs()))),
        _ => tolerance(finding, oracle, at),
    };
    (0..oracle.outputs()).filter_map(of).collect()
}

/// Each gradient that is asked for, and for a max pool how closely the sum of its gradient is known.
pub fn gradients(finding: &Finding, oracle: Option<&Oracle>) -> Value {
    let each = oracle.filter(|own| own.adjoint().is_some()).map_or(vec![], Oracle::of_each_output);
    let one =
        |own: &Oracle| Some(context!(name => own.adjoint()?.gradient, tolerance => widest(tolerances(finding, own))));
    let of_a_maximum = each.first().filter(|own| own.node.reduce == Reduce::Max);
    context! {
        gradients => Vec::from_iter(each.iter().filter_map(one)),
        sum_tolerance => of_a_maximum.map(|own| widest([tolerances(finding, own).iter().sum()])),
    }
}

/// What the integers of each operand stand for, and how the output is rounded. A Relu is the lowest of its integers.
pub fn quantisation(case: &Case) -> Value {
    let (all, is_output) = (case.quantised(), |own: &&Quantised| own.name == "y");
    let operand = |own: &Quantised| {
        let channels = if own.quantiser.per_channel { own.channels() } else { 1 };
        let list =
            |number: fn(&Quantiser, i64) -> f64| Vec::from_iter((0..channels).map(|nth| number(&own.quantiser, nth)));
        let shape = Vec::from_iter((0..own.shape.len()).map(|axis| if axis == own.axis { channels } else { 1 }));
        context!(name => own.name, scales => list(Quantiser::scale), zero_points => list(Quantiser::zero_point), shape)
    };
    let output = |Quantised { quantiser: y, .. }: &Quantised| {
        let lowest = if case.after.is_empty() { y.dtype.lowest() } else { y.zero_point(0) };
        context!(scale => y.scale(0), zero_point => y.zero_point(0), lowest, highest => y.dtype.highest())
    };
    context! {
        dequantised => Vec::from_iter(all.iter().filter(|own| !is_output(own)).map(operand)),
        requantised => all.iter().find(is_output).map(output),
    }
}

//! Reads a failing cut as a chain: one window node with its neighbours. Misreadings and most entries are about those.

use super::check::Checker;
use super::or_gap;
use super::ruling::Ruling;
use super::values::elements;
use crate::judge::Subject;
use anyhow::Result;
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::{Outcome, onnx};

/// `ruling` on the `guilty` nodes, for the chain that they are. A runtime may need a QuantizeLinear before the chain and
/// a DequantizeLinear after it to choose the faulty kernel. Those are left out.
pub fn as_chain(checker: &mut Checker, guilty: &[usize], ruling: &Ruling) -> Result<Option<Ruling>> {
    let (network, mut outcome) = (checker.subject.network, ruling.observed.outcome.clone());
    let mut inner = guilty;
    if let [first, rest @ ..] = inner
        && network.node(*first).op_type == QUANTIZE
    {
        inner = rest;
    }
    if let [rest @ .., last] = inner
        && network.node(*last).op_type == DEQUANTIZE
    {
        let setting =
            |slot: usize| elements(network.stored.get(network.node(*last).input.get(slot)?)?).first().copied();
        let (scale, zero_point) = (setting(1).unwrap_or(1.0), setting(2).unwrap_or(0.0));
        if let Outcome::Answered(answers) = &mut outcome {
            let values = answers.iter_mut().flat_map(|answer| &mut answer.values);
            values.for_each(|value| *value = (*value / scale).round() + zero_point);
        }
        inner = rest;
    }
    let Ok(cut) = or_gap(checker.cut(inner))? else { return Ok(None) };
    let chain = onnx::cut_from(&cut.graph, &cut.inputs, network.opset()).ok().and_then(|case| onnx::as_chain(&case));
    let own = chain.map(|chain| Ruling::of(Subject::probed(chain), outcome, &checker.backend.target));
    Ok(own.filter(|own| own.failure.is_some()))
}

//! Writes rewrites into a user's model.

use super::network::{Member, Network};
use super::rewrite::{Change, Rewrite};
use super::sizes::Size;
use super::values::{declaration, elements, filled};
use anyhow::{Context, Result};
use convict_core::onnx::proto::{Message, Model, Node, Tensor};
use convict_core::onnx::{Part, Parts, attribute, part, raw_tensor};
use convict_core::quantisation::DEQUANTIZE;
use convict_core::tensor::Role;
use convict_core::{Case, DType, Dynamic};
use std::collections::{BTreeMap, HashMap};

/// For some window nodes, a rewrite and what it makes of the node.
pub type Cures = BTreeMap<usize, (Rewrite, Case)>;

/// The `model` of `network` with these `cures`. One that needs a static shape fixes the inputs to `size`.
pub fn rewritten(network: &Network, model: &[u8], cures: &Cures, size: &Size) -> Result<Vec<u8>> {
    let mut parts = Parts::of(model)?;
    if cures.values().any(|(rewrite, _)| rewrite.is_static) {
        for raw in &mut parts.inputs {
            let name = convict_core::onnx::proto::ValueInfo::decode(&raw[..])?.name;
            let Some(nth) = network.inputs.iter().position(|input| input.name == name) else { continue };
            let Some(data_type) = network.inputs[nth].tensor_type().map(|own| own.elem_type) else { continue };
            let header = Tensor { name, data_type, dims: size.shapes[nth].clone(), ..Tensor::default() };
            *raw = part(&declaration(&header, Dynamic::None));
        }
    }
    // From the last, so that a node which is put in moves none that is still to come.
    for (&nth, (rewrite, new)) in cures.iter().rev() {
        rewrite.change.iter().try_for_each(|&change| edit(network, &mut parts, &network.members[nth], change, new))?;
    }
    Ok(parts.encode())
}

/// Makes `member` what `new` is.
fn edit(network: &Network, parts: &mut Parts, member: &Member, change: Change, new: &Case) -> Result<()> {
    let nth = member.place.context("only a node of the model's own graph can be rewritten")?;
    let node = &Node::decode(&parts.nodes[nth][..])?;
    let (mut inputs, mut pad) = (node.input.clone(), None);
    match change {
        Change::ExposeInput | Change::ExposeOutput => {
            let side = |node: &Node| if change == Change::ExposeInput { &node.input } else { &node.output }[0].clone();
            let (data_type, dims) = (new.node_type().onnx(), new.x.clone());
            let header = Tensor { name: side(node), data_type, dims, ..Tensor::default() };
            let output = part(&declaration(&header, Dynamic::Axes(u8::MAX)));
            if !parts.outputs.contains(&output) && !network.outputs.contains(&side(&member.node)) {
                parts.outputs.push(output);
            }
            return Ok(());
        }
        Change::SeparatePad => pad = Some(pad_before(network, parts, node, new, &mut inputs[0])),
        Change::ExplicitPads => {}
    }
    parts.rewire(nth, inputs, new.node.attrs.iter().map(|(attr, value)| attribute(attr.name(), value)).collect())?;
    parts.nodes.splice(nth..nth, pad);
    Ok(())
}

/// The Pad that `new` has before it. `input` becomes that one's output.
fn pad_before(network: &Network, parts: &mut Parts, node: &Node, new: &Case, input: &mut String) -> Part<'static> {
    let fresh = |what: &str| {
        (0..)
            .map(|nth| format!("{}_{what}{nth}", node.output[0]))
            .find(|name| !network.is_taken(name))
            .unwrap_or_default()
    };
    let mut pad = Node { name: fresh("pad"), op_type: "Pad".into(), output: vec![fresh("padded")], ..Node::default() };
    pad.input.push(std::mem::replace(input, pad.output[0].clone()));
    for setting in new.settings_of(new.before.len() - 1) {
        let (name, Role::Setting(elements)) = (fresh(&setting.name), &setting.role) else { continue };
        parts.initializers.push(part(&raw_tensor(
            name.clone(),
            setting.dtype.onnx(),
            &setting.shape,
            setting.dtype.encode(elements),
        )));
        pad.input.push(name);
    }
    part(&pad)
}

/// `model` with 7-bit weights in each int8 convolution, which is what a quantiser's `reduce_range` gives.
pub fn with_seven_bits(network: &Network, model: &Model) -> Vec<u8> {
    let factors: HashMap<&String, f64> = network.windows.iter().flat_map(|&nth| halving(network, nth)).collect();
    let mut model = model.clone();
    for tensor in model.graph.iter_mut().flat_map(|graph| &mut graph.initializer) {
        let Some(factor) = factors.get(&tensor.name) else { continue };
        let (own, is_float) = (elements(tensor), tensor.layout().is_some_and(DType::is_float));
        let scaled = |at: i64| own.get(at as usize).map_or(0.0, |value| value * factor);
        let new = filled(tensor, |at| if is_float { scaled(at) } else { scaled(at).round_ties_even() });
        new.into_iter().for_each(|new| *tensor = new);
    }
    model.tensors_mut().into_iter().for_each(|tensor| tensor.external_data.clear());
    model.encode_to_vec()
}

/// What each tensor of window node `nth` is multiplied by, if its weights are int8 and lose a bit.
pub fn halving(network: &Network, nth: usize) -> Vec<(&String, f64)> {
    let node = network.node(nth);
    let dequantised = |slot: usize| {
        let writer = node.input.get(slot).and_then(|name| network.writer(name)).map(|nth| network.node(nth));
        writer.filter(|own| own.op_type == DEQUANTIZE).map_or(&[][..], |own| &own.input)
    };
    let (weights, bias) = match &node.input[..] {
        [_, _, _, rest @ ..] if node.is("QLinearConv") => (rest.get(..3).unwrap_or(&[]), rest.get(5..).unwrap_or(&[])),
        _ => (dequantised(1), dequantised(2)),
    };
    let is_int8 = weights.first().and_then(|name| network.stored.get(name)?.layout()) == Some(DType::I8);
    [weights, bias].into_iter().filter(|_| is_int8).flat_map(|names| names.iter().zip([0.5, 2.0, 0.5])).collect()
}

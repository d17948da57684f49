//! Reads ONNX nodes as neighbours.

use super::found::{Finder, Found, Skipped};
use super::proto;
use crate::abridge;
use crate::neighbour::{Extent, Fill, Kind, Neighbour, Number, Other};
use anyhow::Result;

pub struct Read<'a> {
    pub neighbour: Neighbour,
    /// What fills its [`crate::Case::constants_of`].
    pub constants: Vec<Found<'a>>,
    /// Whether each of its other inputs is a graph input. Empty for a binary node, which says so itself.
    pub fed: Vec<bool>,
}

/// `flowing` is the tensor that the node before it wrote, and `shape` is its shape, which this brings up to date.
/// `widening` gives the extent of a constant that widens an axis to this number.
pub fn read<'a>(
    finder: &Finder<'a>,
    node: &proto::Node,
    flowing: &str,
    shape: &mut [i64],
    widening: fn(i64) -> Extent,
) -> Result<Read<'a>> {
    let name = abridge(&node.op_type, 60);
    let is_it = |kind: &Kind| kind.name() == node.op_type && node.is_standard() && *kind != Kind::Output;
    let kind = Kind::ALL.iter().copied().find(is_it).ok_or(Skipped(format!("convict has no oracle for {name}")))?;
    let unusual = || Skipped(format!("this {name} is not in a form that a case can have"));
    let place = node.input.iter().take(if Kind::BINARY.contains(&kind) { 2 } else { 1 }).position(|one| one == flowing);
    let place = place.ok_or(Skipped(format!("the model is not one chain of nodes, at {name}")))?;
    let others = (0..node.input.len()).filter(|&nth| nth != place).map(|nth| finder.input(node, nth));
    let others: Vec<Option<Found>> = others.collect::<Result<_>>()?;
    let given = |nth: usize| others.get(nth).and_then(Option::as_ref);
    let number = |nth: usize| {
        let read = |found: &Found| match found.values()?[..] {
            [value] if f64::from(value as f32) == value => Ok(Number::new(value as f32)),
            _ => Err(anyhow::Error::from(unusual())),
        };
        given(nth).map(read).transpose()
    };
    let float = |name: &str, default| Number::new(node.find(name).and_then(|attribute| attribute.f).unwrap_or(default));
    let neighbour = match kind {
        Kind::Pad if given(2).is_none() => {
            let pads = pad(&given(0).ok_or_else(unusual)?.values()?, shape).ok_or_else(unusual)?;
            let fill = match node.text("mode").as_deref() {
                None | Some("constant") => Fill::Constant(number(1)?),
                Some("edge") => Fill::Edge,
                Some("reflect") => Fill::Reflect,
                Some(_) => return Err(unusual().into()),
            };
            Neighbour::Pad { pads, fill }
        }
        _ if Kind::BINARY.contains(&kind) => {
            let operand = &given(0).ok_or_else(unusual)?.operand;
            let axes = broadcast(&operand.shape, shape, widening).ok_or_else(unusual)?;
            Neighbour::Binary(kind, Other { axes, input: operand.fed.then_some(operand.dynamic), first: place == 1 })
        }
        _ if Kind::UNARY.contains(&kind) => Neighbour::Unary(kind),
        Kind::BatchNormalization if node.int("training_mode").unwrap_or(0) == 0 => {
            Neighbour::BatchNormalization { epsilon: float("epsilon", 1e-5) }
        }
        Kind::LeakyRelu => Neighbour::LeakyRelu { alpha: float("alpha", 0.01) },
        Kind::Clip => Neighbour::Clip { min: number(0)?, max: number(1)? },
        _ => return Err(unusual().into()),
    };
    let others = others.into_iter().flatten();
    let fed = others.clone().filter(|_| neighbour.other().is_none()).map(|found| found.operand.fed).collect();
    Ok(Read { constants: others.filter(|_| neighbour.is_arithmetic()).collect(), neighbour, fed })
}

/// The spatial ones of `all` pads, which are added to `shape`. `None` if another axis has one.
fn pad(all: &[f64], shape: &mut [i64]) -> Option<Vec<i64>> {
    let all: Vec<i64> = all.iter().map(|&pad| pad as i64).collect();
    let ([0, 0, begins @ ..], [0, 0, ends @ ..]) = all.split_at(all.len() / 2) else { return None };
    for ((size, begin), end) in shape.iter_mut().skip(2).zip(begins).zip(ends) {
        *size = size.saturating_add(*begin).saturating_add(*end);
    }
    Some([begins, ends].concat())
}

/// The extents of a constant of shape `own`, which widens `shape`. `None` if it has more axes.
fn broadcast(own: &[i64], shape: &mut [i64], widening: fn(i64) -> Extent) -> Option<Vec<Extent>> {
    let first = shape.len().checked_sub(own.len())?;
    let extent = |(&own, flowing): (&i64, &mut i64)| match (own, *flowing) {
        (1, _) => Extent::One,
        (_, 1) => {
            *flowing = own;
            widening(own)
        }
        _ => Extent::Full,
    };
    Some(own.iter().zip(&mut shape[first..]).map(extent).collect())
}

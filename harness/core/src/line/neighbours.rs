//! Neighbours in the one-line form, such as `Pad:1,0:edge+Mul:Cx1`.

use super::numbers;
use crate::neighbour::{Extent, Fill, Kind, Neighbour, Number, Other};
use crate::{DType, Dynamic, abridge, join};
use anyhow::{Context, Result, bail};

/// `rank` is that of the tensors between the nodes.
pub fn write(neighbours: &[Neighbour], rank: usize) -> String {
    let one = |neighbour: &Neighbour| {
        let details = match neighbour {
            Neighbour::Pad { pads, fill } => match fill {
                Fill::Constant(None) => join(pads, ","),
                Fill::Constant(Some(value)) => format!("{}:{}", join(pads, ","), show(value)),
                Fill::Edge => join(pads, ",") + ":edge",
                Fill::Reflect => join(pads, ",") + ":reflect",
            },
            Neighbour::Binary(_, other) => write_other(other, rank),
            Neighbour::BatchNormalization { epsilon: number } | Neighbour::LeakyRelu { alpha: number } => show(number),
            Neighbour::Unary(_) | Neighbour::Output => return neighbour.kind().to_string(),
            Neighbour::Clip { min, max } => {
                join([min, max].map(|bound| bound.as_ref().map_or("none".into(), show)), ",")
            }
            Neighbour::MaxPool { dilations } => join(dilations, ","),
        };
        format!("{}:{details}", neighbour.kind())
    };
    join(neighbours.iter().map(one), "+")
}

pub fn show(number: &Number) -> String {
    DType::F32.show(number.get())
}

fn write_other(other: &Other, rank: usize) -> String {
    let letter = |(axis, extent): (usize, Extent)| match extent {
        Extent::One => "1".into(),
        Extent::Full => ["N", "C", "D"][axis.min(2)].into(),
        Extent::Widens => "W".into(),
        Extent::WidensTo(extent) => extent.to_string(),
    };
    let shape = if other.axes.is_empty() { "scalar".into() } else { join(other.lined_up(rank).map(letter), "x") };
    let dynamic = other.input.filter(|&dynamic| dynamic != Dynamic::None).map(|dynamic| dynamic.to_string());
    let words = [Some(shape), other.first.then(|| "first".into()), other.input.map(|_| "input".into()), dynamic];
    join(words.into_iter().flatten(), ":")
}

/// Reads `SHAPE[:first][:input[:DYNAMIC]]`.
fn read_other(text: &str) -> Result<Other> {
    let extent = |text: &str| match (text, text.parse()) {
        ("1", _) => Ok(Extent::One),
        ("n" | "c" | "d", _) => Ok(Extent::Full),
        ("w", _) => Ok(Extent::Widens),
        (_, Ok(extent)) => Ok(Extent::WidensTo(extent)),
        _ => bail!("a constant's shape is `scalar`, or made of N, C, D, W and numbers, such as Cx1x1"),
    };
    let (shape, words) = text.split_once(':').unwrap_or((text, ""));
    let mut other = Other::constant(shape.split('x').filter(|_| shape != "scalar").map(extent).collect::<Result<_>>()?);
    for word in words.split_terminator(':') {
        match (word, other.input) {
            ("first", _) => other.first = true,
            ("input", None) => other.input = Some(Dynamic::None),
            (_, Some(Dynamic::None)) => other.input = Some(word.parse()?),
            _ => bail!("after a constant's shape come `first` and `input`, not `{}`", abridge(word, 30)),
        }
    }
    Ok(other)
}

/// `text` is in lower case.
pub fn read(text: &str) -> Result<Vec<Neighbour>> {
    text.split('+').map(read_one).collect()
}

pub fn number(text: &str) -> Result<Number> {
    text.parse().map(Number::new).ok().with_context(|| format!("`{}` is not a number", abridge(text, 30)))
}

fn read_one(text: &str) -> Result<Neighbour> {
    let (kind, details) = text.split_once(':').unwrap_or((text, ""));
    let kind: Kind = kind.parse()?;
    Ok(match kind {
        Kind::Pad => {
            let (pads, fill) = match details.split_once(':') {
                None => (details, Fill::Constant(None)),
                Some((pads, "edge")) => (pads, Fill::Edge),
                Some((pads, "reflect")) => (pads, Fill::Reflect),
                Some((pads, value)) => (pads, Fill::Constant(Some(number(value)?))),
            };
            Neighbour::Pad { pads: numbers(pads, "none")?, fill }
        }
        Kind::Mul | Kind::Add | Kind::Sub | Kind::Div => Neighbour::Binary(kind, read_other(details)?),
        Kind::LeakyRelu => Neighbour::LeakyRelu { alpha: number(if details.is_empty() { "0.01" } else { details })? },
        Kind::BatchNormalization => {
            Neighbour::BatchNormalization { epsilon: number(if details.is_empty() { "1e-5" } else { details })? }
        }
        Kind::Relu | Kind::Abs | Kind::Neg | Kind::Output if !details.is_empty() => bail!("{kind} takes no numbers"),
        Kind::Relu | Kind::Abs | Kind::Neg => Neighbour::Unary(kind),
        Kind::Output => Neighbour::Output,
        Kind::Clip => {
            let (min, max) =
                details.split_once(',').context("Clip needs two bounds, such as Clip:0,6 or Clip:none,6")?;
            let bound = |text| (text != "none").then(|| number(text)).transpose();
            Neighbour::Clip { min: bound(min)?, max: bound(max)? }
        }
        Kind::MaxPool => Neighbour::MaxPool { dilations: numbers(details, "none")? },
    })
}

//! Neighbours in the one-line form, such as `Pad:1,0:edge+Mul:Cx1`.

use super::numbers;
use crate::neighbour::{Broadcast, Fill, Kind, Neighbour, Number};
use crate::{DType, abridge, join};
use anyhow::{Context, Result, bail};

/// `rank` is that of the tensors between the nodes.
pub fn write(neighbours: &[Neighbour], rank: usize) -> String {
    let show = |number: &Number| DType::F32.show(number.get());
    let one = |neighbour: &Neighbour| {
        let details = match neighbour {
            Neighbour::Pad { pads, fill } => match fill {
                Fill::Constant(None) => join(pads, ","),
                Fill::Constant(Some(value)) => format!("{}:{}", join(pads, ","), show(value)),
                Fill::Edge => join(pads, ",") + ":edge",
                Fill::Reflect => join(pads, ",") + ":reflect",
            },
            Neighbour::Mul(Broadcast(axes)) | Neighbour::Add(Broadcast(axes)) => {
                let letter = |nth: usize| ["N", "C", "D"][(rank.saturating_sub(axes.len()) + nth).min(2)];
                let extents = axes.iter().enumerate().map(|(nth, &full)| if full { letter(nth) } else { "1" });
                if axes.is_empty() { "scalar".into() } else { join(extents, "x") }
            }
            Neighbour::BatchNormalization { epsilon } => show(epsilon),
            Neighbour::Relu => return "Relu".into(),
            Neighbour::Clip { min, max } => {
                join([min, max].map(|bound| bound.as_ref().map_or("none".into(), show)), ",")
            }
            Neighbour::MaxPool { dilations } => join(dilations, ","),
        };
        format!("{}:{details}", neighbour.kind())
    };
    join(neighbours.iter().map(one), "+")
}

/// `text` is in lower case.
pub fn read(text: &str) -> Result<Vec<Neighbour>> {
    text.split('+').map(read_one).collect()
}

fn number(text: &str) -> Result<Number> {
    text.parse().map(Number::new).ok().with_context(|| format!("`{}` is not a number", abridge(text, 30)))
}

fn read_one(text: &str) -> Result<Neighbour> {
    let (kind, details) = text.split_once(':').unwrap_or((text, ""));
    let broadcast = || {
        let axis = |extent| match extent {
            "1" => Ok(false),
            "n" | "c" | "d" => Ok(true),
            _ => bail!("a constant's shape is `scalar`, or made of 1, N, C and D, such as Cx1x1"),
        };
        details.split('x').filter(|_| details != "scalar").map(axis).collect::<Result<_>>().map(Broadcast)
    };
    Ok(match kind.parse()? {
        Kind::Pad => {
            let (pads, fill) = match details.split_once(':') {
                None => (details, Fill::Constant(None)),
                Some((pads, "edge")) => (pads, Fill::Edge),
                Some((pads, "reflect")) => (pads, Fill::Reflect),
                Some((pads, value)) => (pads, Fill::Constant(Some(number(value)?))),
            };
            Neighbour::Pad { pads: numbers(pads, "none")?, fill }
        }
        Kind::Mul => Neighbour::Mul(broadcast()?),
        Kind::Add => Neighbour::Add(broadcast()?),
        Kind::BatchNormalization => {
            Neighbour::BatchNormalization { epsilon: number(if details.is_empty() { "1e-5" } else { details })? }
        }
        Kind::Relu if details.is_empty() => Neighbour::Relu,
        Kind::Relu => bail!("Relu takes no numbers"),
        Kind::Clip => {
            let (min, max) =
                details.split_once(',').context("Clip needs two bounds, such as Clip:0,6 or Clip:none,6")?;
            let bound = |text| (text != "none").then(|| number(text)).transpose();
            Neighbour::Clip { min: bound(min)?, max: bound(max)? }
        }
        Kind::MaxPool => Neighbour::MaxPool { dilations: numbers(details, "none")? },
    })
}

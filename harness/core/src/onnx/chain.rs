//! Neighbours to and from ONNX nodes.

use super::export::{Writer, attribute};
use super::proto::{self, Attribute};
use crate::case::Value;
use crate::neighbour::{Broadcast, Fill, Kind, Neighbour, Number};
use crate::{DType, abridge};

impl Writer<'_> {
    /// The inputs that follow the first, and the attributes, of neighbour `nth`.
    pub fn operands_of(&mut self, nth: usize, neighbour: &Neighbour) -> (Vec<String>, Vec<Attribute>) {
        let constants = neighbour.constants(nth, &[]).into_iter().map(|tensor| self.name(tensor.name)).collect();
        match neighbour {
            Neighbour::Pad { pads, fill } => {
                let (begins, ends) = pads.split_at(pads.len() / 2);
                let mut inputs = vec![self.integers(&format!("pads{nth}"), &[&[0, 0], begins, &[0, 0], ends].concat())];
                let mode = match fill {
                    Fill::Constant(value) => {
                        inputs.extend(value.map(|value| self.scalar(&format!("value{nth}"), value)));
                        None
                    }
                    Fill::Edge => Some("edge"),
                    Fill::Reflect => Some("reflect"),
                };
                (inputs, mode.map(|mode| attribute("mode", &Value::from(mode))).into_iter().collect())
            }
            Neighbour::BatchNormalization { epsilon } => {
                let f = Some(epsilon.get() as f32);
                (
                    constants,
                    vec![Attribute { name: "epsilon".into(), r#type: Attribute::FLOAT, f, ..Attribute::default() }],
                )
            }
            Neighbour::Clip { min, max } => {
                let min = min.map(|min| self.scalar(&format!("min{nth}"), min)).or(max.map(|_| String::new()));
                (min.into_iter().chain(max.map(|max| self.scalar(&format!("max{nth}"), max))).collect(), vec![])
            }
            _ => (constants, vec![]),
        }
    }
}

/// A neighbour, and the names of its [`Neighbour::constants`]. `flowing` is the tensor that the node before it wrote.
pub(super) fn read<'a>(
    node: &'a proto::Node,
    flowing: &str,
    constant: &dyn Fn(&str) -> Option<&'a proto::Tensor>,
) -> Result<(Neighbour, Vec<&'a String>), String> {
    let name = abridge(&node.op_type, 60);
    let kind = Kind::ALL.iter().copied().find(|kind| kind.name() == node.op_type && node.is_standard());
    let kind = kind.ok_or_else(|| format!("convict has no oracle for {name}"))?;
    let unusual = || format!("this {name} is not in a form that a case can have");
    let commutes = matches!(kind, Kind::Mul | Kind::Add) && node.input.get(1).is_some_and(|input| input == flowing);
    let mut others: Vec<&String> = node.input.iter().collect();
    if others.is_empty() || others.remove(usize::from(commutes)) != flowing {
        return Err(format!("the model is not one chain of nodes, at {name}"));
    }
    let given =
        |nth: usize| others.get(nth).filter(|name| !name.is_empty()).map(|name| constant(name).ok_or_else(unusual));
    let number = |nth: usize| {
        let read = |tensor: &proto::Tensor| {
            let value = *tensor.values(DType::from_onnx(tensor.data_type)?).ok()?.first()?;
            Some(Number::new(value as f32)).filter(|number| number.get() == value)
        };
        given(nth).map(|tensor| read(tensor?).ok_or_else(unusual)).transpose()
    };
    let broadcast =
        || Ok::<_, String>(Broadcast(given(0).ok_or_else(unusual)??.dims.iter().map(|&n| n != 1).collect()));
    let neighbour = match kind {
        Kind::Pad if given(2).is_none() => {
            let all = given(0).ok_or_else(unusual)??.integers().map_err(|_| unusual())?;
            let ([0, 0, begins @ ..], [0, 0, ends @ ..]) = all.split_at(all.len() / 2) else { return Err(unusual()) };
            let fill = match node.text("mode").as_deref() {
                None | Some("constant") => Fill::Constant(number(1)?),
                Some("edge") => Fill::Edge,
                Some("reflect") => Fill::Reflect,
                Some(_) => return Err(unusual()),
            };
            Neighbour::Pad { pads: [begins, ends].concat(), fill }
        }
        Kind::Mul => Neighbour::Mul(broadcast()?),
        Kind::Add => Neighbour::Add(broadcast()?),
        Kind::BatchNormalization if node.int("training_mode").unwrap_or(0) == 0 => {
            let epsilon = node.find("epsilon").and_then(|epsilon| epsilon.f).unwrap_or(1e-5);
            Neighbour::BatchNormalization { epsilon: Number::new(epsilon) }
        }
        Kind::Relu => Neighbour::Relu,
        Kind::Clip => Neighbour::Clip { min: number(0)?, max: number(1)? },
        _ => return Err(unusual()),
    };
    others.truncate(neighbour.constants(0, &[]).len());
    Ok((neighbour, others))
}

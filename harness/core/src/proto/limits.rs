//! Counts the parts of a model before it is decoded. Two bytes can stand for a node that takes hundreds in memory.

use anyhow::{Result, ensure};
use prost::encoding::{self, DecodeContext, WireType};

/// Nodes, attributes, names, tensors and dimensions together. A model of 2,500 nodes has about 50,000.
const MOST_PARTS: usize = 1_000_000;
/// prost refuses messages that nest deeper.
const DEEPEST: usize = 100;

#[derive(Clone, Copy)]
enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    ValueInfo,
    Type,
    TensorType,
    /// A message with no field that holds further lists.
    Flat,
}

impl Kind {
    /// The message in field `tag`, as onnx.proto has it.
    fn of_field(self, tag: u32) -> Option<Self> {
        Some(match (self, tag) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Function, 7) | (Self::Graph, 1) => Self::Node,
            (Self::Function, 11) | (Self::Node, 5) => Self::Attribute,
            (Self::Graph, 11..=13) => Self::ValueInfo,
            (Self::ValueInfo, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::Graph | Self::Attribute, 5) | (Self::TensorType, 2) => Self::Flat,
            _ => return None,
        })
    }
}

/// Refuses a `model` of too many parts. What is malformed is left for the decoder to name.
pub fn check_parts(model: &[u8]) -> Result<()> {
    let mut parts = 0;
    count(model, Kind::Model, 0, &mut parts);
    ensure!(parts <= MOST_PARTS, "it has more than {MOST_PARTS} nodes, attributes, names and tensors");
    Ok(())
}

fn count(mut message: &[u8], kind: Kind, depth: usize, parts: &mut usize) -> Option<()> {
    while !message.is_empty() && *parts <= MOST_PARTS && depth <= DEEPEST {
        let (tag, wire) = encoding::decode_key(&mut message).ok()?;
        if wire != WireType::LengthDelimited {
            encoding::skip_field(wire, tag, &mut message, DecodeContext::default()).ok()?;
            continue;
        }
        let length = encoding::decode_varint(&mut message).ok()?;
        let field = message.split_off(..length.try_into().ok()?)?;
        *parts += 1;
        if let Some(inner) = kind.of_field(tag) {
            count(field, inner, depth + 1, parts)?;
        }
    }
    Some(())
}

//! Edits a user's model. Whatever is not replaced keeps its bytes, the fields that convict does not know included.

use super::proto::{self, Message};
use anyhow::Result;
use prost::encoding::{self, DecodeContext};
use std::borrow::Cow;

/// The numbers of fields in onnx.proto.
const GRAPH: u32 = 7;
const LISTS: [u32; 5] = [1, 5, 11, 12, 13];
const INPUTS_AND_ATTRIBUTES: [u32; 2] = [1, 5];

/// One encoded message.
pub type Part<'a> = Cow<'a, [u8]>;

/// The lists of a graph are in the order of those in [`proto::Graph`].
#[derive(Clone, Default)]
pub struct Parts<'a> {
    rest_of_model: Vec<u8>,
    rest_of_graph: Vec<u8>,
    pub nodes: Vec<Part<'a>>,
    pub initializers: Vec<Part<'a>>,
    pub inputs: Vec<Part<'a>>,
    pub outputs: Vec<Part<'a>>,
    pub value_info: Vec<Part<'a>>,
}

pub fn part(message: &impl Message) -> Part<'static> {
    message.encode_to_vec().into()
}

/// The contents of the fields of `message` that have these `tags`. The others are added to `rest`.
fn take<'a>(mut message: &'a [u8], tags: &[u32], rest: &mut Vec<u8>) -> Result<Vec<(u32, &'a [u8])>> {
    let mut taken = Vec::new();
    while !message.is_empty() {
        let field = message;
        let (tag, wire) = encoding::decode_key(&mut message)?;
        let value = message;
        encoding::skip_field(wire, tag, &mut message, DecodeContext::default())?;
        if tags.contains(&tag) {
            let mut contents = &value[..value.len() - message.len()];
            encoding::decode_varint(&mut contents)?;
            taken.push((tag, contents));
        } else {
            rest.extend(&field[..field.len() - message.len()]);
        }
    }
    Ok(taken)
}

fn append(tag: u32, contents: &[u8], to: &mut Vec<u8>) {
    encoding::encode_key(tag, encoding::WireType::LengthDelimited, to);
    encoding::encode_varint(contents.len() as u64, to);
    to.extend(contents);
}

impl<'a> Parts<'a> {
    pub fn of(model: &'a [u8]) -> Result<Self> {
        let mut parts = Self::default();
        for (_, graph) in take(model, &[GRAPH], &mut parts.rest_of_model)? {
            for (tag, contents) in take(graph, &LISTS, &mut parts.rest_of_graph)? {
                parts.lists().filter(|(own, _)| *own == tag).for_each(|(_, list)| list.push(contents.into()));
            }
        }
        Ok(parts)
    }

    fn lists(&mut self) -> impl Iterator<Item = (u32, &mut Vec<Part<'a>>)> {
        let Self { nodes, initializers, inputs, outputs, value_info, .. } = self;
        LISTS.into_iter().zip([nodes, initializers, inputs, outputs, value_info])
    }

    /// The same model with an empty graph.
    pub fn emptied(&self) -> Self {
        Self { rest_of_model: self.rest_of_model.clone(), rest_of_graph: self.rest_of_graph.clone(), ..Self::default() }
    }

    /// Gives node `nth` other inputs and attributes.
    pub fn rewire(&mut self, nth: usize, input: Vec<String>, attribute: Vec<proto::Attribute>) -> Result<()> {
        let mut node = proto::Node { input, attribute, ..proto::Node::default() }.encode_to_vec();
        take(&self.nodes[nth], &INPUTS_AND_ATTRIBUTES, &mut node)?;
        self.nodes[nth] = node.into();
        Ok(())
    }

    pub fn encode(mut self) -> Vec<u8> {
        let mut graph = std::mem::take(&mut self.rest_of_graph);
        self.lists().for_each(|(tag, list)| list.iter().for_each(|contents| append(tag, contents, &mut graph)));
        append(GRAPH, &graph, &mut self.rest_of_model);
        self.rest_of_model
    }
}

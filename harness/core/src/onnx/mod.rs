//! Cases to and from ONNX's protobuf encoding.

mod chain;
mod export;
mod found;
mod import;
mod neighbours;
mod network;
mod parts;
mod quantisers;

pub use crate::lower::{attribute, integer_inputs};
pub use crate::proto;
pub use export::{graph, ir_version, model, prefix, raw_tensor, tensor};
pub use import::{
    Imported, Unsupported, as_chain, case_from, cut_from, output_order, read_model, read_tensor, with_file,
};
pub use parts::{Part, Parts, part};

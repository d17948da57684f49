//! Cases to and from ONNX's protobuf encoding.

mod chain;
mod constants;
mod export;
mod found;
mod import;
mod neighbours;
mod parts;
pub mod proto;
mod quantisers;
mod wire;

pub use export::{attribute, graph, integer_inputs, ir_version, model, prefix, raw_tensor, tensor};
pub use import::{Imported, Unsupported, case_from, outline_from, output_order, read_model, read_tensor};
pub use parts::{Part, Parts, part};

//! Cases to and from ONNX's protobuf encoding.

mod chain;
mod export;
mod found;
mod import;
mod neighbours;
pub mod proto;
mod quantisers;

pub use export::{graph, ir_version, model, prefix, tensor};
pub use import::{Imported, Unsupported, case_from, output_order, read_model, read_tensor};

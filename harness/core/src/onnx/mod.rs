//! Cases to and from ONNX's protobuf encoding.

mod chain;
mod export;
mod import;
pub mod proto;

pub use export::{graph, ir_version, model, prefix, tensor};
pub use import::{Imported, Unsupported, case_from, read_model, read_tensor};

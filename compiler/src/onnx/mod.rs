//! Reads and writes ONNX files.

mod file;
mod import;
mod operators;
pub mod proto;
mod site;
mod tensors;
mod upgrade;
pub mod write;

pub use file::read;
pub use import::{Trace, import, import_traced, node_name, opset};
pub use operators::operator_names;
pub use upgrade::add_upgraded;

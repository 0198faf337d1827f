//! Reads and writes ONNX files.

mod file;
mod import;
mod operators;
pub mod proto;
mod site;
mod tensors;
pub mod write;

pub use file::read;
pub use import::import;
pub use operators::operator_names;

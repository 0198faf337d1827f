//! ONNX in, a planned [`design::Design`] out. Knows nothing of Verilog.
//!
//! This crate is internal to hwgen: its items may change in any release.

pub mod chain;
pub mod compress;
pub mod design;
pub mod device;
pub mod energy;
pub mod engine;
mod error;
pub mod formula;
pub mod host;
pub mod index_map;
pub mod integer;
pub mod limits;
pub mod lower;
pub mod model;
pub mod onnx;
pub mod optimizer;
pub mod plan;
mod range;
pub mod systolic;
pub mod tensor;
pub mod train;

pub use error::{Context, Error, Result};
pub use range::Range;

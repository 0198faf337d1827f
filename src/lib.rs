//! Compiles neural networks to verified, portable Verilog.
//!
//! Load a [`Model`], compile it to a [`Design`], and simulate that or emit it. The `hwgen` command does the rest, such
//! as verifying a design folder, and building hardware that trains.
//!
//! ```
//! # fn main() -> Result<(), hwgen::Error> {
//! let model = hwgen::Model::load("models/tiny-mlp.onnx")?;
//! let mut options = hwgen::Options::default();
//! options.multipliers = Some(4);
//! let design = model.compile(&options)?;
//!
//! let run = design.simulate(&[vec![vec![0.5; 8]]])?;
//! assert_eq!(run.outputs[0][0].len(), 3);
//! assert_eq!(run.frame_done_cycles, [design.latency_cycles()]);
//! # Ok(())
//! # }
//! ```
//!
//! The items on this page stay compatible. Hidden modules serve the command and its tests, and may change in any release.

#[warn(missing_docs)]
mod api;
mod atomic;
#[doc(hidden)]
pub mod commands;
#[doc(hidden)]
pub mod compile;
mod config;
#[doc(hidden)]
pub mod data;
mod driver;
mod energy;
#[doc(hidden)]
pub mod engines;
mod explore;
#[doc(hidden)]
pub mod folder;
mod page;
#[doc(hidden)]
pub mod reload;
mod report;
#[doc(hidden)]
pub mod stimulus;
mod streamed;
mod svg;
#[doc(hidden)]
pub mod systolic;
#[doc(hidden)]
pub mod tables;
mod text;
mod toml_file;
#[doc(hidden)]
pub mod training;
mod verify;
mod waveform;

pub use api::{Design, Error, Frame, Model, Options, Simulation, Tensor};

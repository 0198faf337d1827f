//! The cycle simulator: a design's values, and the cycle of every handshake.
//!
//! Timing never depends on data, so the two are simulated apart. [`timing`] follows every beat through buffers of the
//! real depth and jumps from event to event. [`values`] follows the same walks over the packed weights, a frame at a
//! time on every core.
//!
//! This crate is internal to hwgen: its items may change in any release.

pub mod engine;
mod formula;
mod script;
pub mod sizing;
pub mod systolic;
pub mod timing;
pub mod update;
pub mod values;
pub mod waves;

//! The streaming machine.
//!
//! Timing never depends on data, so the two are simulated apart. [`timing`] follows every beat through buffers of the
//! real depth and jumps from event to event. [`values`] follows the same walks over the packed weights, a frame at a
//! time on every core.

mod accesses;
mod pattern;
mod ring;
mod runner;
pub mod sizing;
pub mod timing;
pub mod update;
pub mod values;
mod walker;
pub mod waves;

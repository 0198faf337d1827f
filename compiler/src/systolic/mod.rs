//! Compiles the integer graph to a program for the systolic engine: layers, then a schedule, then an image.

mod design;
pub(crate) mod dump;
pub mod engine;
mod image;
pub mod isa;
mod lower;
mod lowered;
mod network;
pub mod packing;
mod program;
mod schedule;
mod sweep;
mod verify;

pub use crate::target::bus::Bus;
pub use design::{Design, LayerNote, MOST_BATCH, Port};
pub use engine::{Engine, EngineRequest};
pub use lower::{Storage, gains_from_a_wide_engine, wants_a_wide_engine};
pub use lowered::Lowered;
pub use schedule::Options;

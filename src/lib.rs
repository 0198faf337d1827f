//! The library behind the `hwgen` command. It has no stable API yet: use the command.
#![doc(hidden)]

mod atomic;
pub mod commands;
pub mod compile;
mod config;
pub mod data;
mod energy;
pub mod engines;
pub mod folder;
mod report;
pub mod stimulus;
mod streamed;
pub mod systolic;
pub mod tables;
pub mod training;
mod verify;

//! Learning as a static program of tensor operations: the forward pass, its gradients, and the updates.
//!
//! A [`Program`] fixes every bit, whatever engine runs it. [`Machine`] interprets it, and is the reference.

mod agent;
mod backward;
mod chip;
mod crop;
mod curve;
mod dump;
mod formats;
mod forward;
mod frames;
mod interpret;
mod layers;
mod losses;
mod marks;
mod network;
mod normalize;
mod operations;
mod register_file;
mod registers;
mod stages;
mod supervised;
mod tape;
mod view;
mod words;
mod workload;

pub use agent::{Agent, AgentRequest, AgentSettings, AgentWorkload, Spaces, StepType};
pub use chip::{Area, Chip, Exchange, Timing};
pub use frames::{Feed, Head, Sample, Supervised, stretches};
pub use interpret::Machine;
pub use losses::Loss;
pub use marks::Freeze;
pub use network::{Network, export};
pub use operations::*;
pub use register_file::Registers;
pub use registers::{Register, Setting};
pub use supervised::{SupervisedRequest, SupervisedWorkload};
pub use words::*;
pub use workload::{Workload, port_code};

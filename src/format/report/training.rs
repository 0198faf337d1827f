//! What only the report of a training engine or a DDPG agent has.

use super::optimizer::OptimizerReport;
use crate::format::design::target::Resources;
use crate::format::design::training::{AgentSettings, Array, Loss};
use serde::Serialize;

#[derive(Serialize)]
pub struct Details {
    pub ports: [Port; 2],
    pub array: Array,
    pub batch: usize,
    pub samples_at_once: usize,
    pub cycles_per_update: u64,
    pub macs_per_update: u64,
    pub multiplier_use: f64,
    pub updates_per_second: f64,
    pub parameters: usize,
    pub bytes_moved_per_update: u64,
    pub update_unit: Option<Resources>,
    pub external_memory: Option<ExternalMemory>,
    #[serde(flatten)]
    pub optimizer: OptimizerReport,
    #[serde(flatten)]
    pub task: TaskReport,
    pub registers: Vec<RegisterReport>,
    pub tensors: Vec<TensorReport>,
    /// The running means and variances of BatchNorms that learn.
    pub statistics: Vec<TensorReport>,
    /// In the order of their counts of saturations.
    pub sites: Vec<String>,
}

#[derive(Serialize)]
pub struct ExternalMemory {
    pub bytes: usize,
    pub port_bits: usize,
    pub bytes_per_cycle: u64,
    pub latency_cycles: u64,
    /// The file that it must start with, if the parameters are there.
    pub image: Option<&'static str>,
    pub replay: Option<ReplaySlots>,
    pub bytes_per_update: Traffic,
}

/// In bytes: where the first entry is from the base, and how far apart they are.
#[derive(Serialize)]
pub struct ReplaySlots {
    pub address: usize,
    pub stride: usize,
}

#[derive(Serialize)]
pub struct Traffic {
    pub activations: u64,
    pub weights: u64,
    pub moments: u64,
    pub targets: u64,
    pub replay: u64,
    pub total: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum TaskReport {
    Supervised { loss: Loss, cycles_per_sample: f64 },
    Agent { ddpg: AgentSettings, action_latency_cycles: u64, acceptance_cycles: u64, control_rate_hz: f64 },
}

#[derive(Serialize)]
pub struct Port {
    pub name: &'static str,
    pub direction: &'static str,
    pub width: usize,
    pub beats: usize,
    pub lane_bits: u32,
    pub learning: Vec<Field>,
    pub inference: Vec<Field>,
}

/// So many elements of a frame, each `code * scale`.
#[derive(Clone, Serialize)]
pub struct Field {
    pub name: &'static str,
    /// The model's input or output that it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    pub elements: usize,
    pub scale: f64,
    #[serde(skip)]
    pub shape: Vec<usize>,
    /// If it is a whole number: how many it can be, from 0.
    #[serde(skip)]
    pub choices: Option<usize>,
}

#[derive(Serialize)]
pub struct RegisterReport {
    pub name: &'static str,
    pub offset: usize,
    pub reset: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
}

#[derive(Serialize)]
pub struct TensorReport {
    pub name: String,
    pub shape: Vec<usize>,
    /// `None` in external memory, where `address` counts 32-bit words from the base.
    pub space: Option<usize>,
    pub address: usize,
    /// Loops of `[count, stride]`, outermost first, that give the addresses of the elements in row-major order.
    pub order: Option<Vec<[i64; 2]>>,
    pub scale: f64,
}

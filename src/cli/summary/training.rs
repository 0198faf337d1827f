//! What is printed of a design that learns alone.

use super::optimizer;
use crate::format::report::Header;
use crate::format::report::training::{Details, TaskReport};
use crate::tables::count;

pub fn lines(header: &Header, report: &Details) -> Vec<String> {
    let array = report.array;
    let shape = format!("{} x {} multipliers, {} update lanes", array.rows, array.columns, array.update_lanes);
    let batch = count(report.batch as u64);
    let mut lines = vec![format!("Engine     {shape}; {} of a batch of {batch} at once", report.samples_at_once)];
    lines.extend(optimizer::lines(&report.optimizer));
    lines.push(format!(
        "Update     {} cycles for {} parameters, with {:.1}% of multiplier cycles used",
        count(report.cycles_per_update),
        count(report.parameters as u64),
        100.0 * report.multiplier_use
    ));
    lines.extend(report.external_memory.iter().map(|memory| {
        let traffic = &memory.bytes_per_update;
        let kinds = [
            (traffic.activations, "activations"),
            (traffic.weights, "weights"),
            (traffic.moments, "moments"),
            (traffic.targets, "targets"),
            (traffic.replay, "the replay buffer"),
        ];
        let kinds = kinds
            .into_iter()
            .filter(|(bytes, _)| *bytes > 0)
            .map(|(bytes, kind)| format!("{} of {kind}", count(bytes)));
        format!(
            "External   {} bytes; an update moves {}",
            count(memory.bytes as u64),
            kinds.collect::<Vec<_>>().join(", ")
        )
    }));
    match report.task {
        TaskReport::Supervised { cycles_per_sample, .. } => {
            lines.push(format!("Sample     {} cycles while learning", count(cycles_per_sample.round() as u64)));
        }
        TaskReport::Agent { action_latency_cycles: cycles, control_rate_hz, .. } => lines.extend([
            format!("Action     {} cycles while learning: {:.2} us", count(cycles), cycles as f64 / header.clock_mhz),
            format!("Control    up to {} steps per second while learning", count(control_rate_hz as u64)),
        ]),
    }
    lines
}

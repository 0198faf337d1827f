//! What `build` and `sim` print for a systolic engine.

use super::report::{LayerReport, Report};
use crate::energy;
use crate::tables::{count, label, table};

pub fn layers(layers: &[LayerReport]) -> String {
    let rows = layers.iter().map(|layer| {
        [
            label(&layer.name),
            layer.kind.clone(),
            layer.limit.into(),
            layer.group.to_string(),
            layer.bands.to_string(),
            count(layer.cycles),
            format!("{:.0}%", 100.0 * layer.array_use),
            count(layer.bytes_read),
            count(layer.bytes_written),
        ]
    });
    table(["layer", "kind", "limit", "group", "bands", "cycles", "array use", "bytes read", "bytes written"], 3, rows)
}

pub fn build(report: &Report) -> String {
    let Report { array: [rows, columns], memory, region_bytes: regions, clock_mhz, .. } = report;
    let share = 100.0 * report.macs as f64 / (report.multipliers * report.interval_cycles) as f64;
    let [program, input, output, work] =
        [regions.program, regions.input, regions.output, regions.work].map(|bytes| count(bytes as u64));
    let mut lines = vec![
        layers(&report.layers),
        String::new(),
        format!(
            "Engine     {rows}x{columns} multipliers, and {} bytes of scratchpad in {}",
            count(report.scratchpad_bytes as u64),
            if report.resources.uram > 0 { format!("{} UltraRAMs", report.resources.uram) } else { "block RAM".into() }
        ),
        format!(
            "Interval   {} cycles: {:.1} frames per second at {clock_mhz} MHz",
            count(report.interval_cycles),
            report.frames_per_second
        ),
        format!(
            "Latency    {} cycles: {:.2} us for a batch of {}",
            count(report.latency_cycles),
            report.latency_cycles as f64 / clock_mhz,
            report.batch
        ),
        format!("Work       {} multiply-accumulates: {share:.1}% of all multiplier cycles", count(report.macs)),
        format!(
            "Traffic    {} bytes per frame, at {} bytes per cycle and a latency of {} cycles",
            count(report.bytes_per_frame),
            memory.bytes_per_cycle,
            memory.latency
        ),
        format!("External   bytes of program {program}, of input {input}, of output {output}, of work {work}"),
        energy::line(&report.energy, "frame"),
    ];
    lines.extend(report.compression.as_ref().map(|summary| {
        format!(
            "Error      {:.4} on {} held-out frames, from quantizing and pruning",
            summary.error, summary.held_out_frames
        )
    }));
    lines.join("\n")
}

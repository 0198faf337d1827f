//! What a streaming design does for one frame. Its ports count as free, since it cannot know what is behind them.

use super::Activity;
use crate::Range;
use crate::design::{Design, Kernel, Purpose, ScanOp, Stage};
use crate::integer::{Combine, Step};

/// Leaves out the arithmetic of an update unit's rule.
pub fn of_streaming(design: &Design) -> Activity {
    design.stages.iter().map(|stage| kernel(design, stage) + maps(stage) + memories(design, stage)).sum()
}

fn kernel(design: &Design, stage: &Stage) -> Activity {
    let input_bits = |index: usize| design.stages[stage.inputs[index].source].range().bits();
    let (elements, sum_bits) = (stage.layout.elements as u64, stage.kernel_range.bits());
    match (&stage.kernel, stage.weights()) {
        (_, Some(weights)) => {
            let products = stage.steps() * stage.multipliers();
            Activity::multiplies(products, input_bits(0), weights.range.bits()) + Activity::adds(products, sum_bits)
        }
        (Kernel::Scan(scan), _) if matches!(scan.op, ScanOp::Sum | ScanOp::Max) => {
            Activity::adds(stage.steps() * (scan.groups * scan.simd * stage.read_ports()) as u64, sum_bits)
        }
        (Kernel::Join(join), _) if join.combine == Combine::Mul => {
            Activity::multiplies(elements, input_bits(0), input_bits(1))
        }
        (Kernel::Join(join), _) => {
            let gains = (0..2).map(|side| scaling(elements, input_bits(side), [join.gains[side]]));
            gains.sum::<Activity>() + Activity::adds(elements, sum_bits)
        }
        _ => Activity::default(),
    }
}

/// One power of two is only wiring.
fn scaling(count: u64, bits: u32, factors: impl IntoIterator<Item = i64>) -> Activity {
    let factors = Range::spanning(factors);
    let is_shift = factors.count() == 1 && factors.low.unsigned_abs().count_ones() <= 1;
    Activity::multiplies(if is_shift { 0 } else { count }, bits, factors.bits())
}

fn maps(stage: &Stage) -> Activity {
    let (elements, mut bits) = (stage.layout.elements as u64, stage.kernel_range.bits());
    let of_step = |step: &Step| {
        let bits = std::mem::replace(&mut bits, step.range().bits());
        let search = |choices: usize| Activity::adds(elements * u64::from(choices.next_power_of_two().ilog2()), bits);
        match step {
            Step::Linear(linear) => {
                scaling(elements, bits, linear.pieces.iter().flatten().map(|piece| piece.multiplier))
                    + Activity::adds(elements, bits + linear.shift)
                    + search(linear.pieces.iter().map(Vec::len).max().unwrap_or(1))
            }
            Step::Thresholds { thresholds, .. } => search(thresholds.iter().map(Vec::len).max().unwrap_or(0) + 1),
            Step::Table { .. } | Step::LowBits(_) => Activity::default(),
        }
    };
    stage.maps.iter().map(|map| &map.step).map(of_step).sum()
}

/// Tables are read for each beat that a stage gives, and its other memories in each step.
fn memories(design: &Design, stage: &Stage) -> Activity {
    let read = stage.memories.iter().map(|memory| {
        memory.width * if memory.purpose == Purpose::Tables { stage.layout.beats() as u64 } else { stage.steps() }
    });
    let sources = stage.inputs.iter().map(|buffer| &design.stages[buffer.source]);
    let written = sources.map(|source| (source.layout.beats() * source.beat_bits() * stage.read_ports()) as u64);
    Activity::on_chip(read.chain(written).sum())
}

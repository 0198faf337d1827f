//! Sums or maxima over the steps of a result.

use super::Frame;
use crate::blocks::walker::Step;
use crate::builder::{Module, Span, Valid, Value, delay};
use hwgen_compiler::design::Purpose;
use itertools::{Itertools, izip};

/// Sums may wrap on the way: each result is in range, so it is right modulo the width.
pub fn accumulate(m: &mut Module, frame: &Frame, step: &Step, partials: &[Value], maximum: bool) -> Vec<Value> {
    let span = Span::from(frame.stage.kernel_range);
    let partials = partials.iter().map(|&partial| m.narrow("share", partial, span)).collect_vec();
    if step.starts.known() == Some(1) {
        return partials;
    }
    m.comment("The accumulators.");
    let stage = m.stage_for(&partials, delay::adder(span.bits()) + delay::LUT).max(1);
    let partials = partials.into_iter().map(|partial| m.at(partial, stage)).collect_vec();
    let (starts, early_slot, slot) = (m.at(step.starts, stage), m.at(step.slot, stage - 1), m.at(step.slot, stage));
    let stepping = Valid::new("stepping", frame.go).at(m, stage);
    m.immediate(|m| {
        let totals = partials.iter().map(|_| m.state("accumulator", span, None)).collect_vec();
        let (mut before, width) = (totals.iter().map(|total| total.value).collect_vec(), partials.len() * span.bits());
        let slots = slot.known().is_none().then(|| {
            let (ram, word) =
                m.ram("slots", Purpose::LineBuffer, [width, slot.span.high as usize + 1], early_slot, Value::ONE);
            // The newest slot may not have reached the memory yet. The accumulators still hold it.
            let newest = m.state("newest_slot", slot.span, None);
            m.update(newest, stepping, slot);
            let distance = m.subtract("slot_distance", slot, newest.value);
            let is_newest = m.equals("is_newest", distance, 0);
            for (lane, before) in before.iter_mut().enumerate() {
                let stored = m.field("stored", word, lane * span.bits(), span);
                *before = m.mux("so_far", is_newest, *before, stored);
            }
            ram
        });
        let updated = izip!(&totals, before, partials).map(|(&total, before, partial)| {
            let combined =
                if maximum { m.larger("largest", before, partial) } else { m.add("running", before, partial) };
            let combined = m.narrow("running", combined, span);
            let updated = m.mux("updated", starts, partial, combined);
            m.update(total, stepping, updated);
            updated
        });
        let updated = updated.collect_vec();
        if let Some(ram) = slots {
            let word = m.pack("slot_word", &updated, span.bits(), width);
            m.write(ram, stepping, slot, word);
        }
        totals.iter().map(|total| total.value.in_stage(stage + 1)).collect()
    })
}

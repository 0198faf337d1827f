//! A job on a replay buffer in external memory: one move for each slot, whose place is found before it starts.

use super::context::Context;
use super::replay::picked_entry;
use crate::blocks::control::assign;
use crate::blocks::sum::Sum;
use crate::builder::{Module, Role, Span, Valid, Value};
use hwgen_compiler::training::engine::External;
use hwgen_compiler::training::program::Register;

pub const SLOTS: Role = ("slots", "Finds each slot of the replay buffer that a job moves, and starts its move.");
/// From the end of a move to where the job after it would start, which is where the next slot does.
const TO_NEXT: u32 = 3;

pub struct Slots {
    pub is_chosen: Value,
    /// The base in beats, plus the slot's offset in the buffer. It holds from `starts` until the move ends.
    pub base: Value,
    pub starts: Value,
    pub is_last: Value,
    /// The random word is used up.
    pub draws: Value,
    pub latency: u32,
}

/// `ends` is set when any move does.
pub fn build(m: &mut Module, context: &Context, external: External, [base, is_store, ends]: [Value; 3]) -> Slots {
    let sequencer = &context.sequencer;
    let is_chosen = sequencer.job_field(m, "moves_slots", |word| {
        Some(context.engine.move_of(word).is_some_and(|moved| moved.slots.is_some()).into())
    });
    let in_pairs = sequencer.move_field(m, "slots_in_pairs", |moved| Some((moved.slots?.each > 1).into()));
    let last = sequencer.move_field(m, "last_slot", |moved| Some(moved.ranges() as i128 - 1));
    let slot = m.state("slot", Span::new(0, last.span.high), None);
    let next = m.add("next_slot", slot.value, Value::ONE);
    assign(m, slot, &[(sequencer.issues(), Value::ZERO), (ends, next)]);
    let has_more = m.less("has_more_slots", slot.value, last);
    let is_odd = m.low_bits("slot_is_odd", slot.value, 1);
    let is_second = m.all("slot_is_second", &[in_pairs, is_odd]);
    let ends_sample = m.mux("slot_ends_sample", in_pairs, is_odd, Value::ONE);
    let is_load = m.not("slots_are_loaded", is_store);

    let base = m.pipelined(Value::ONE, |m| {
        let picked = picked_entry(m, context, is_second);
        let entry = m.mux("slot_entry", is_store, context.registers.live(Register::Head), picked);
        let mut address = Sum::default();
        address.add_multiple(entry, external.slot_beats(&context.engine.program) as i128);
        address.add(base);
        let address = address.total(m, "slot_base");
        m.at(address, m.registered_stage(&[address]))
    });
    let goes_on = m.all("goes_on_to_next_slot", &[ends, has_more]);
    let begins = [
        m.all("first_slot_begins", &[sequencer.job_starts(), is_chosen]),
        Valid::new("slot_ended", goes_on).at(m, TO_NEXT),
    ];
    let begins = m.any("slot_begins", &begins);
    Slots {
        is_chosen,
        base: base.in_stage(0),
        starts: Valid::new("slot_nears", begins).at(m, base.stage).in_stage(0),
        is_last: m.not("is_last_slot", has_more),
        draws: m.all("draws_a_slot", &[ends, is_chosen, is_load, ends_sample]),
        latency: base.stage,
    }
}

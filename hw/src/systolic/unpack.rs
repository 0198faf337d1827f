//! Unpacks beats into words: see `hwgen_compiler::systolic::packing`. Raw data is sparse data with every byte present.

use super::mover::countdown;
use super::wires::{BYTE, CHUNK, assign, choose, delayed, digit, fields, fields_out, held, packed};
use crate::blocks::sum::tree;
use crate::builder::{Module, Span, Value};
use hwgen_compiler::systolic::Engine;
use hwgen_compiler::systolic::isa::{Command, Packing};
use hwgen_compiler::systolic::packing::MASKED_WORDS;
use itertools::Itertools;

/// From the cycle that gives a word to that word on `incoming`.
pub const LATENCY: u32 = 3;

pub struct Unpacked {
    /// This cycle needs a beat, and it gives a word.
    pub wants: Value,
    pub gives: Value,
    /// Words are left, and this is the last.
    pub words: (Value, Value),
}

fn count(m: &mut Module, flags: &[Value]) -> Value {
    tree(flags.to_vec(), |a, b| m.add("bytes_present", a, b)).unwrap_or(Value::ZERO)
}

pub fn build(
    m: &mut Module,
    engine: &Engine,
    command: &Command<Value>,
    starts: Value,
    supplied: Value,
    beat: &[Value],
) -> Unpacked {
    m.comment("Unpacking decides whether this cycle takes a beat.");
    let (lanes, gives) = (engine.word_bytes(), m.declare("unpacks_a_word"));
    let [is_sparse, is_narrow] = [Packing::Sparse, Packing::Nibbles].map(|code| {
        let flag = m.equals("has_packing", command.packing, code as i128);
        held(m, "is_packed_so", starts, flag)
    });
    let words = countdown(m, "words", starts, command.last_word, gives);
    let (index, needs_masks) =
        (m.state("word_in_group", Span::below(MASKED_WORDS), None), m.state("needs_masks", Span::BIT, None));
    let (position, masks) = (
        m.state("next_byte", Span::below(lanes), None),
        [0; MASKED_WORDS].map(|_| m.state("mask", Span::of_width(lanes, false), None)),
    );
    let (mask, bus) = (packed(m, "mask_bits", &[masks[0].value], masks[0].value.span), packed(m, "beat", beat, CHUNK));
    let (present, offered_masks) = (
        fields(m, "is_present", mask, Span::BIT, lanes),
        fields(m, "offered_mask", bus, masks[0].value.span, MASKED_WORDS),
    );
    let (needed, left) = (count(m, &present), m.subtract("bytes_to_end", Value::ZERO, position.value));
    let (left, is_odd) = (m.low_bits("bytes_left", left, lanes.ilog2()), m.low_bits("is_odd_word", index.value, 1));
    let (runs_out, is_even) = (m.less("runs_out", left, needed), m.not("is_even_word", is_odd));
    let (wants_values, reads_masks) =
        (m.mux("wants_values", is_narrow, is_even, runs_out), m.all("reads_masks", &[is_sparse, needs_masks.value]));
    let (wants, has_masks) = (m.any("needs_a_beat", &[reads_masks, wants_values]), m.not("has_masks", reads_masks));
    let sated = m.not("needs_no_beat", wants);
    let can_move = m.any("can_move", &[sated, supplied]);
    let (takes_masks, giving) =
        (m.all("takes_masks", &[words.0, reads_masks, supplied]), m.all("can_give", &[words.0, has_masks, can_move]));
    m.define(gives, giving);
    let (next_index, next_position) =
        (m.add("next_word", index.value, Value::ONE), m.add("byte_after", position.value, needed));
    let (ends_group, ones) =
        (m.equals("ends_group", index.value, MASKED_WORDS as i128 - 1), Value::constant((1 << lanes) - 1));
    assign(m, index, &[(starts, Value::ZERO), (gives, next_index)]);
    assign(m, position, &[(starts, Value::ZERO), (gives, next_position)]);
    assign(m, needs_masks, &[(starts, Value::ONE), (takes_masks, Value::ZERO), (gives, ends_group)]);
    for (word, (&mask, offered)) in masks.iter().zip(offered_masks).enumerate() {
        assign(
            m,
            mask,
            &[(starts, ones), (takes_masks, offered), (gives, masks.get(word + 1).map_or(ones, |next| next.value))],
        );
    }

    m.comment(
        "The unread bytes of the beat before and the first of the latest make one ring, from which each lane picks.",
    );
    let takes = m.all("takes_values", &[gives, wants_values]);
    let (took, start) = (delayed(m, "took_values", takes), delayed(m, "first_byte", position.value));
    let at_start = m.equals("starts_a_beat", start, 0);
    let straddles = m.not("starts_within", at_start);
    let ring = fields(m, "offered_byte", bus, BYTE, lanes).into_iter().enumerate().map(|(lane, byte)| {
        let latest = held(m, "latest_byte", takes, byte);
        let (earlier, is_unread) =
            (held(m, "earlier_byte", takes, latest), m.less("was_unread", start, Value::constant(lane as i128 + 1)));
        let is_earlier = m.all("is_earlier", &[took, straddles, is_unread]);
        let byte = m.mux("ring_choice", is_earlier, earlier, latest);
        delayed(m, "ring", byte)
    });
    let (ring, present) = (ring.collect_vec(), present.iter().map(|&flag| m.at(flag, 1)).collect_vec());
    let (is_high, is_narrow) = (m.at(is_odd, 2), m.at(is_narrow, 2));
    let bytes = (0..lanes).map(|lane| {
        let before = count(m, &present[..lane]);
        let place = m.add("ring_place", start, before);
        let place = m.low_bits("place_in_ring", place, lanes.ilog2());
        let (place, is_present) = (delayed(m, "picked_place", place), m.at(present[lane], 2));
        let halves = [0, 4].map(|low| {
            let nibble = digit(m, "nibble", ring[lane], low, 16);
            m.narrow("signed_nibble", nibble, Span::new(-8, 7))
        });
        let (nibble, picked) =
            (m.mux("own_nibble", is_high, halves[1], halves[0]), choose(m, "picked_byte", place, &ring));
        let byte = m.mux("present_byte", is_narrow, nibble, picked);
        let byte = m.mux("byte_or_zero", is_present, byte, Value::ZERO);
        delayed(m, "unpacked_byte", byte)
    });
    let bytes = bytes.collect_vec();
    fields_out(m, "incoming", &bytes, BYTE);
    Unpacked { wants, gives, words }
}

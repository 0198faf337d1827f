//! The replay buffer: its sampler, and the entry that is being written.

use super::context::Context;
use super::store::Store;
use crate::blocks::sum::Sum;
use crate::builder::{Module, Role, Span, Value};
use hwgen_compiler::target::Purpose;
use hwgen_compiler::training::engine::{Engine, Instruction};
use hwgen_compiler::training::program::{PICK_BITS, PORT, Register, SideEffect};

pub const REPLAY: Role = ("replay_buffer", "The replay buffer: its sampler, and the entry that is being written.");

fn word_address(m: &mut Module, engine: &Engine, entry: Value, words: &[Value]) -> Value {
    let mut address = Sum::default();
    address.add_multiple(entry, engine.program.replay.entry_words as i128);
    words.iter().for_each(|&word| address.add(word));
    address.total(m, "replay_address")
}

/// Adds the modulus to a value that is negative, but no further from zero than that.
fn wrapped(m: &mut Module, value: Value, modulus: usize) -> Value {
    let raised = m.add("raised", value, Value::constant(modulus as i128));
    let negative = m.less("wraps", value, Value::ZERO);
    let inside = m.mux("wrapped", negative, raised, value);
    m.narrow("wrapped", inside, Span::below(modulus))
}

/// The entry that the random word picks, or with `is_next` the one after it. No transition starts at the newest one.
pub fn picked_entry(m: &mut Module, context: &Context, is_next: Value) -> Value {
    let Context { engine, registers, .. } = context;
    let entries = engine.program.replay.entries;
    let filled = m.clamp("filled_entries", registers.live(Register::Observations), Span::new(1, entries as i128));
    let choices = m.subtract("entry_choices", filled, Value::ONE);
    let mut pick = Sum::default();
    let random = m.shift_right("random_pick", registers.live(Register::Random), 32 - PICK_BITS);
    pick.add_product(m, random, choices, engine.use_dsp);
    let pick = pick.total(m, "pick");
    let pick = m.shift_right("pick", pick, PICK_BITS);
    let back = m.mux("entries_back", is_next, Value::ONE, Value::constant(2));
    let newest = m.subtract("newest_start", registers.live(Register::Head), back);
    let entry = m.subtract("picked_entry", newest, pick);
    wrapped(m, entry, entries)
}

/// Reads `word` of the picked entry, if the buffer is on the chip.
pub fn open(m: &mut Module, context: &Context, word: Value) -> Option<(Store, Value)> {
    let engine = context.engine;
    let replay = engine.program.replay;
    let words = Some(replay.words_on_chip()).filter(|&words| words > 0)?;
    m.comment("The replay buffer.");
    let entry = picked_entry(m, context, Value::ZERO);
    let word = m.narrow("entry_word", word, Span::below(2 * replay.entry_words));
    let address = word_address(m, engine, entry, &[word, Value::constant(-(words as i128))]);
    let address = wrapped(m, address, words);
    let mut store = Store::new(m, "replay", Purpose::LineBuffer, PORT.into(), &vec![0; words], 1);
    let read = store.read(m, Value::ONE, &[address]);
    Some((store, read[0]))
}

/// `[index, code]` are in the stage of `present`. The index counts the instruction's results.
pub fn remember(m: &mut Module, context: &Context, store: &mut Store, present: Value, [index, code]: [Value; 2]) {
    m.comment("The newest entry of the replay buffer.");
    let first = |each: &Instruction| {
        if let Some(SideEffect::Remember { first }) = each.side_effect { Some(first as i128) } else { None }
    };
    let remembers = context.sequencer.flag(m, "remembers", |each| first(each).is_some());
    let first = context.sequencer.field(m, "first_remembered", first);
    let start = word_address(m, context.engine, context.registers.live(Register::Head), &[first]);
    let start = m.at(start, m.registered_stage(&[start]));
    m.immediate(|m| {
        let index = m.narrow("remembered_index", index, Span::below(context.engine.program.replay.entry_words));
        let address = m.add("remembered_address", start, index);
        let enable = m.all("remembering", &[present, remembers]);
        store.write([[enable, address, code]].into_iter());
    });
}

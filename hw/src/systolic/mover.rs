//! The AXI4 master. It fetches a command, waits for its turn, and carries it out, one command at a time.
//!
//! All the addresses of a command go out back to back, so only its first beat pays the memory's latency. After an
//! error response nothing more is written on the chip, and the run stops once the bus and the compute units are idle.

use super::unpack;
use super::wires::{CHUNK, PLACE, after, assign, choose, collect, delayed, fields_in, flag_in, module, out, record};
use crate::builder::{Module, Span, State, Valid, Value};
use hwgen_compiler::systolic::Engine;
use hwgen_compiler::systolic::isa::{Command, Transfer};

const PAGE_BYTES: usize = 4096;
const LONGEST_BURST: usize = 256;
const INCREMENTING: i128 = 1;
/// Normal memory that is not cached, and may be buffered.
const CACHE: i128 = 0b0011;

/// Set from the cycle after `starts` through the cycle of `ends`.
fn phase(m: &mut Module, name: &str) -> State {
    m.state(name, Span::BIT, Some(0))
}

fn between(m: &mut Module, phase: State, starts: Value, ends: Value) {
    assign(m, phase, &[(starts, Value::ONE), (ends, Value::ZERO)]);
}

/// Counts the steps down from `last`. Returns whether any are left, and whether this is the last.
pub fn countdown(m: &mut Module, name: &str, starts: Value, last: Value, steps: Value) -> (Value, Value) {
    let (left, pending) = (m.state(&format!("{name}_left"), PLACE, None), phase(m, &format!("has_{name}")));
    let (fewer, is_last) =
        (m.subtract("one_less", left.value, Value::ONE), m.equals(&format!("last_of_{name}"), left.value, 0));
    assign(m, left, &[(starts, last), (steps, fewer)]);
    let ends = m.all(&format!("{name}_end"), &[steps, is_last]);
    between(m, pending, starts, ends);
    (pending.value, is_last)
}

/// Whether a countdown is over by the end of this cycle.
fn over(m: &mut Module, (pending, is_last): (Value, Value), steps: Value) -> Value {
    let (none, ends) = (m.not("none_left", pending), m.all("ends_now", &[steps, is_last]));
    m.any("is_over", &[none, ends])
}

/// Words in a burst. Bursts end at multiples of this, so none crosses a page.
fn burst_words(engine: &Engine) -> usize {
    (PAGE_BYTES / engine.word_bytes()).min(LONGEST_BURST)
}

/// Sends the bursts from word `first` to word `last`. Returns whether the write address is valid, and is taken.
fn bursts(m: &mut Module, engine: &Engine, [reads, writes]: [Value; 2], [first, last]: [Value; 2]) -> [Value; 2] {
    m.comment("The address channels.");
    let (bits, starts) = (burst_words(engine).ilog2(), m.any("new_range", &[reads, writes]));
    let (word, end) = (m.state("burst_word", first.span, None), m.state("last_word_of_range", first.span, None));
    m.update(end, starts, last);
    let [page, end_page] = [word.value, end.value].map(|word| m.shift_right("page", word, bits));
    let [within, end_within] = [word.value, end.value].map(|word| m.low_bits("within_page", word, bits));
    let different = m.xor("page_difference", page, end_page);
    let is_last = m.equals("is_last_burst", different, 0);
    let upto = m.mux("burst_end", is_last, end_within, Value::constant((1 << bits) - 1));
    let (length, address) = (
        m.subtract("burst_length", upto, within),
        m.shift_left("burst_address", word.value, engine.word_bytes().ilog2()),
    );
    let [(_, read), (valid, written)] = [("ar", reads), ("aw", writes)].map(|(channel, starts)| {
        let (valid, ready) = (phase(m, &format!("offers_{channel}")), flag_in(m, &format!("m_axi_{channel}ready")));
        let taken = m.all("address_is_taken", &[valid.value, ready]);
        let ends = m.all("last_address_is_taken", &[taken, is_last]);
        between(m, valid, starts, ends);
        let fixed = [
            ("id", 0, 1),
            ("size", engine.word_bytes().ilog2().into(), 3),
            ("burst", INCREMENTING, 2),
            ("cache", CACHE, 4),
            ("prot", 0, 3),
        ];
        let fixed = fixed.map(|(name, value, width)| (name, Value::constant(value), width));
        for (name, value, width) in
            [("valid", valid.value, 1), ("addr", address, 32), ("len", length, 8)].into_iter().chain(fixed)
        {
            m.output(&format!("m_axi_{channel}{name}"), value, width);
        }
        (valid.value, taken)
    });
    let (next_page, taken) = (m.add("next_page", page, Value::ONE), m.any("burst_is_taken", &[read, written]));
    let next = m.shift_left("next_burst", next_page, bits);
    assign(m, word, &[(starts, first), (taken, next)]);
    [valid, written]
}

/// The write channels. The scratchpad's pipeline holds the data, and moves when the port does. Returns whether every
/// burst that was sent has its response, and whether one is an error.
fn stores(m: &mut Module, engine: &Engine, starts: Value, [first, place, last]: [Value; 3], sent: Value) -> [Value; 2] {
    m.comment("The write channels.");
    let (valid, ready) = ([0; 3].map(|_| phase(m, "holds_a_beat")), flag_in(m, "m_axi_wready"));
    let empty = m.not("offers_nothing", valid[2].value);
    let (advances, reads) = (m.any("advances", &[empty, ready]), m.declare("reads_a_word"));
    let (reading, is_last) = countdown(m, "stores", starts, last, reads);
    let moves = m.all("store_moves", &[reading, advances]);
    m.define(reads, moves);
    let [place, within] = [place, m.low_bits("first_within_page", first, burst_words(engine).ilog2())].map(|first| {
        let counter = m.state("store_word", first.span, None);
        let next = m.add("next_store_word", counter.value, Value::ONE);
        assign(m, counter, &[(starts, first), (reads, next)]);
        counter.value
    });
    let fills_burst = m.equals("fills_burst", within, within.span.high);
    let mut closes = m.any("closes_burst", &[is_last, fills_burst]);
    for (stage, before) in valid.into_iter().zip([reading, valid[0].value, valid[1].value]) {
        m.update(stage, advances, before);
        closes = super::wires::held(m, "closes", advances, closes);
    }
    for (name, value) in [
        ("store_reads", reads),
        ("store_advances", advances),
        ("store_place", place),
        ("m_axi_wvalid", valid[2].value),
        ("m_axi_wlast", closes),
    ] {
        out(m, name, value);
    }
    m.output("m_axi_wstrb", Value::constant(-1), engine.word_bytes());
    m.output("m_axi_bready", Value::ONE, 1);

    let (answered, open) = (flag_in(m, "m_axi_bvalid"), m.state("open_bursts", Span::below(1 << 16), Some(0)));
    let change = m.subtract("burst_change", sent, answered);
    let next = m.add("bursts_left_open", open.value, change);
    m.update(open, Value::ONE, next);
    [m.equals("all_answered", open.value, 0), is_error(m, "b", answered)]
}

fn is_error(m: &mut Module, channel: &str, taken: Value) -> Value {
    flag_in(m, &format!("m_axi_{channel}id"));
    let response = m.input(&format!("m_axi_{channel}resp"), Span::below(4));
    let bad = m.shift_right("bad_response", response, 1);
    m.all("takes_an_error", &[taken, bad])
}

pub fn build(engine: &Engine) -> Module {
    let mut module = module(engine, "mover", "The AXI4 master, which fetches commands and moves data.");
    let (m, words) = (&mut module, Span::below(1 << (32 - engine.word_bytes().ilog2())));
    let [started, compute_is_idle, offered, _] =
        ["started", "compute_is_idle", "m_axi_rvalid", "m_axi_rlast"].map(|name| flag_in(m, name));
    let bases = [0, 1, 2, 3].map(|region| m.input(&format!("base_of_region_{region}"), words));
    let data = fields_in(m, "m_axi_rdata", CHUNK, engine.word_bytes() / 8);
    let [fetching, waiting, loading, storing, failed] =
        ["fetching", "waiting", "loading", "storing", "has_failed"].map(|name| phase(m, name));
    let [takes, command_ends] = ["takes_a_beat", "command_ends"].map(|name| m.declare(name));

    m.comment("The command, and its turn.");
    let shifts = m.all("takes_command", &[takes, fetching.value]);
    let bits = collect(m, "command", &data, engine.command_words(), shifts);
    let (command, ended): (Command<Value>, _) = (record(m, bits), m.input("instructions_ended", Span::below(1 << 24)));
    let [is_store, is_end] =
        [Transfer::Store, Transfer::End].map(|code| m.equals("is_transfer", command.transfer, code as i128));
    let (is_final, early) = (m.any("is_final", &[is_end, failed.value]), m.less("too_early", ended, command.wait));
    let (goes_on, due, is_load) = (m.not("goes_on", is_final), m.not("is_due", early), m.not("is_load", is_store));
    let (goes, stops) =
        (m.all("goes", &[waiting.value, goes_on, due]), m.all("run_ends", &[waiting.value, is_final, compute_is_idle]));
    let (starts_load, starts_store) =
        (after(m, "starts_load", &[goes, is_load]), after(m, "starts_store", &[goes, is_store]));
    let follows = after(m, "next_command", &[command_ends]);
    let (fetches, following) = (m.any("fetches", &[started, follows]), m.state("following_command", words, None));
    let fetched = m.mux("fetched_word", started, bases[0], following.value);
    let next = m.add("next_command_word", fetched, Value::constant(engine.command_words() as i128));
    m.update(following, fetches, next);
    let base = choose(m, "region_base", command.region, &bases);
    let start = m.add("start_word", base, command.address);
    let start = m.narrow("start_in_range", start, words);
    let start = delayed(m, "first_word", start);
    let (first, last_beat) =
        (m.mux("first_of_range", fetches, fetched, start), Value::constant(engine.command_words() as i128 - 1));
    let last_beat = m.mux("last_beat_of_range", fetches, last_beat, command.last_beat);
    let (last, reads) = (m.add("last_of_range", first, last_beat), m.any("starts_reading", &[fetches, starts_load]));
    let [addressing, sent] = bursts(m, engine, [reads, starts_store], [first, last]);
    let [answered, write_error] = stores(m, engine, starts_store, [start, command.place, command.last_beat], sent);

    m.comment("The read channel. Packed data that is too short or too long still ends.");
    let beats = countdown(m, "beats", reads, last_beat, takes);
    let dry = m.not("no_more_beats", beats.0);
    let supplied = m.any("is_supplied", &[offered, dry]);
    let unpacked = unpack::build(m, engine, &command, starts_load, supplied, &data);
    let full = m.not("no_more_words", unpacked.words.0);
    let wants = m.any("wants_a_beat", &[unpacked.wants, full]);
    let ready = m.all("is_ready", &[beats.0, wants]);
    let taken = m.all("beat_is_taken", &[ready, offered]);
    m.define(takes, taken);
    out(m, "m_axi_rready", ready);
    let (read_error, all_read) = (is_error(m, "r", takes), over(m, beats, takes));
    let fails = m.any("fails", &[read_error, write_error]);
    assign(m, failed, &[(started, Value::ZERO), (fails, Value::ONE)]);
    let (all_given, all_sent) = (over(m, unpacked.words, unpacked.gives), m.not("all_sent", addressing));
    let (is_fetched, is_loaded) =
        (m.all("is_fetched", &[fetching.value, all_read]), m.all("is_loaded", &[loading.value, all_read, all_given]));
    let (is_stored, leaves) =
        (m.all("is_stored", &[storing.value, all_sent, answered]), m.any("stops_waiting", &[goes, stops]));
    let ends = m.any("is_carried_out", &[is_loaded, is_stored]);
    m.define(command_ends, ends);
    for (state, starts, ends) in [
        (fetching, fetches, is_fetched),
        (waiting, is_fetched, leaves),
        (loading, starts_load, is_loaded),
        (storing, starts_store, is_stored),
    ] {
        between(m, state, starts, ends);
    }
    out(m, "stops", stops);
    out(m, "failed", failed.value);

    m.comment("Each word goes to its memory.");
    let spoilt = m.any("is_spoilt", &[read_error, failed.value]);
    let sound = m.not("is_sound", spoilt);
    let sinks = [
        ("loads", Transfer::Load),
        ("fills_weights", Transfer::Weights),
        ("fills_table", Transfer::Table),
        ("issues", Transfer::Issue),
    ];
    for (name, transfer) in sinks {
        let chosen = m.equals("is_transfer", command.transfer, transfer as i128);
        let gives = m.all("gives_a_word", &[unpacked.gives, chosen, sound]);
        let writes = Valid::new(name, gives).at(m, unpack::LATENCY);
        out(m, name, writes);
    }
    let (place, written) =
        (m.state("next_place", PLACE, None), Valid::new("word_is_given", unpacked.gives).at(m, unpack::LATENCY));
    let next = m.add("place_after", place.value, Value::ONE);
    assign(m, place, &[(starts_load, command.place), (written, next)]);
    out(m, "place", place.value);
    module
}

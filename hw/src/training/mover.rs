//! The AXI4 master. A job moves one range of beats between external memory and a tensor or a field of the records.
//!
//! A beat of records has a 32-bit word for each. Of a tensor, nine beats hold eight groups of words.

use super::choice::choose;
use super::context::{Context, steady};
use super::slots::{self, Slots};
use super::store::Store;
use crate::blocks::axi_master::{Writer, bursts, is_error, stores};
use crate::blocks::control::{assign, delayed, flag_in, held};
use crate::blocks::countdown::{between, countdown, phase};
use crate::builder::{Module, Span, Valid, Value};
use hwgen_compiler::target::Purpose;
use hwgen_compiler::training::engine::{Dock, External, Move, WIDE_MEMORY};
use hwgen_compiler::training::program::{Register, WORD};
use itertools::Itertools;

const CHUNK_BITS: usize = 32;
const CHUNK: Span = Span::new(0, u32::MAX as i128);
/// The beats that hold whole groups.
const ROUND: usize = 9;
/// From the cycle in which a job's word is decoded to that in which it starts, and from there until its range is known.
const TO_START: u32 = 2;
const TO_RANGE: u32 = 2;

pub struct Moved {
    /// Of a load, of a store, and of finding a slot.
    pub latencies: [u32; 3],
    pub ends: Value,
    pub fails: Value,
    pub draws: Value,
}

impl Moved {
    pub const NOTHING: Self = Self { latencies: [0; 3], ends: Value::ZERO, fails: Value::ZERO, draws: Value::ZERO };
}

struct Job {
    external: External,
    is_tensor: Value,
    last_beat: Value,
    first_group: Value,
}

/// The beat's place in its round, from `first` on, and whether that is the last.
fn round(m: &mut Module, starts: Value, first: usize, steps: Value) -> [Value; 2] {
    let place = m.state("beat_in_round", Span::below(ROUND), None);
    let is_last = m.equals("ends_round", place.value, ROUND as i128 - 1);
    let next = m.add("next_in_round", place.value, Value::ONE);
    let next = m.mux("next_in_round", is_last, Value::ZERO, next);
    assign(m, place, &[(starts, Value::constant(first as i128)), (steps, next)]);
    [place.value, is_last]
}

fn counted(m: &mut Module, name: &str, span: Span, [starts, first, steps]: [Value; 3]) -> Value {
    let count = m.state(name, span, None);
    let next = m.add(&format!("next_{name}"), count.value, Value::ONE);
    assign(m, count, &[(starts, first), (steps, next)]);
    count.value
}

/// So many fields of a window that slides over two registers side by side, from the bit that `index` picks.
fn geared(m: &mut Module, both: &[Value], index: Value, lows: &[usize], (span, count): (Span, usize)) -> Vec<Value> {
    let bus = m.join("gear", &both.iter().map(|&value| (value, value.span.bits())).collect_vec());
    let role =
        ("gear_lane", "Picks one field of a beat or a group, which starts at another bit in each beat of a round.");
    m.lanes(role, 0..count, |m, field| {
        let options =
            lows.iter().map(|low| steady(m.field("geared_bits", bus, low + field * span.bits(), span), index));
        let options = options.collect_vec();
        m.pipelined(Value::ONE, |m| choose(m, "geared", index, &options))
    })
}

/// Each store that a move in this direction reaches, with the flag that the job's does.
fn docks<'a>(m: &mut Module, context: &'a mut Context, stores: bool) -> [Vec<(&'a mut Store, Value)>; 2] {
    let Context { sequencer, memories, records, .. } = context;
    let mut flag = |is_docked: &dyn Fn(Dock) -> bool| {
        sequencer.move_field(m, "is_docked", |moved| Some((moved.stores == stores && is_docked(moved.dock)).into()))
    };
    let holds = |dock: Dock, memory: usize| match dock {
        Dock::Memories(held) => held[memory] && !(stores && held[..memory].contains(&true)),
        Dock::Field(_) => false,
    };
    let memories = memories[..WIDE_MEMORY]
        .iter_mut()
        .enumerate()
        .map(|(at, store)| (store, flag(&|dock| holds(dock, at))))
        .collect_vec();
    let records =
        records.iter_mut().enumerate().map(|(at, store)| (store, flag(&|dock| dock == Dock::Field(at)))).collect_vec();
    [memories, records].map(|docks| docks.into_iter().filter(|(_, flag)| flag.known() != Some(0)).collect())
}

/// Returns the stage in which a beat is written, the end, and whether a beat is an error.
fn load(m: &mut Module, context: &mut Context, job: &Job, starts: Value) -> (u32, Value, Value) {
    let bytes = job.external.beat_bytes;
    let [offered, _] = ["m_axi_rvalid", "m_axi_rlast"].map(|name| flag_in(m, name));
    let data = m.input_bus("m_axi_rdata", 8 * bytes);
    let takes = m.declare("takes_a_beat");
    let (wants, is_last) = countdown(m, "loads", starts, job.last_beat, takes);
    let taken = m.all("beat_is_taken", &[wants, offered]);
    m.define(takes, taken);
    m.output("m_axi_rready", wants, 1);
    let chunks = m.split("read_chunk", data, &vec![CHUNK; 8 * bytes / CHUNK_BITS]);
    let newer = chunks.into_iter().map(|chunk| held(m, "newer_beat", takes, chunk).in_stage(1)).collect_vec();
    let older = newer.iter().map(|&chunk| held(m, "older_beat", takes, chunk)).collect_vec();
    let [place, _] = round(m, starts, ROUND - 1, takes);
    let has_come = Valid::new("beat_has_come", takes).at(m, 1);
    let opens = m.equals("opens_round", place, 0);
    let is_short = m.all("group_is_short", &[opens, job.is_tensor]);
    let is_whole = m.not("group_is_whole", is_short);
    let gives = m.all("gives_a_group", &[has_come, is_whole]);
    // The slots of one job follow each other on the chip.
    let counts = [context.sequencer.job_starts(), job.first_group, gives];
    let group = counted(m, "loaded_group", context.addresses, counts).in_stage(1);
    let index = m.low_bits("group_in_round", place, 3).in_stage(1);
    let lows = (0..ROUND - 1).map(|index| (index + ROUND - 2) % (ROUND - 1) * bytes).collect_vec();
    let words = geared(m, &[older, newer.clone()].concat(), index, &lows, (WORD.into(), job.external.group_words()));

    let stage = m.registered_stage(&words).max(2);
    let writes = Valid::new("writes_a_group", gives).at(m, stage - 1);
    let group = m.at(group, stage);
    for (docks, words) in docks(m, context, false).into_iter().zip([words, newer]) {
        let words = words.into_iter().map(|word| m.at(word, stage)).collect_vec();
        for (store, is_docked) in docks {
            let enable = m.all("loads_store", &[writes, is_docked]);
            store.write_group(m, &vec![enable; words.len()], group, &words);
        }
    }
    let ends = m.all("takes_last_beat", &[takes, is_last]);
    (stage, Valid::new("load_ends", ends).at(m, stage), is_error(m, "r", takes))
}

/// Reads ahead of the port, for as long as the FIFO has room. Returns each beat, and whether it is there.
fn read_ahead(
    m: &mut Module,
    context: &mut Context,
    job: &Job,
    [starts, has_ports, has_room]: [Value; 3],
) -> (Vec<Value>, Valid) {
    let bytes = job.external.beat_bytes;
    let steps = m.declare("reads_ahead");
    let (wants, _) = countdown(m, "beats_ahead", starts, job.last_beat, steps);
    let reads = m.all("has_room_ahead", &[wants, has_room]);
    m.define(steps, reads);
    let mut present = Valid::new("beat_is_read", steps);
    let [place, ends_round] = round(m, starts, 0, steps);
    let rests = m.all("group_rests", &[ends_round, job.is_tensor]);
    let moves_on = m.not("group_moves_on", rests);
    let moves_on = m.all("takes_next_group", &[steps, moves_on]);
    let group = counted(m, "stored_group", context.addresses, [starts, job.first_group, moves_on]);
    let counts = [job.external.group_words(), job.external.records_in_a_beat()];
    let [words, records] = docks(m, context, true)
        .into_iter()
        .zip(counts)
        .map(|(docks, count)| {
            let read = docks.into_iter().map(|(store, is_docked)| {
                let chosen = m.all("stores_store", &[has_ports, is_docked]);
                (is_docked, m.pipelined(Value::ONE, |m| store.read_group(m, chosen, group, count)))
            });
            let read = read.collect_vec();
            read.into_iter().fold(vec![Value::ZERO; count], |others, (is_docked, words)| {
                let pairs = words.into_iter().zip(others);
                pairs
                    .map(|(word, other)| {
                        m.pipelined(Value::ONE, |m| m.mux("stored_word", steady(is_docked, word), word, other))
                    })
                    .collect()
            })
        })
        .collect_array()
        .unwrap_or_default();
    let mut beat = records.into_iter().map(|record| m.narrow("record_chunk", record, CHUNK)).collect_vec();
    if job.is_tensor.known() != Some(0) {
        let stage = m.registered_stage(&words);
        let newer = words.into_iter().map(|word| m.at(word, stage)).collect_vec();
        let moves = present.at(m, stage);
        let older = newer.iter().map(|&word| held(m, "older_group", moves, word)).collect_vec();
        let place = m.at(place, stage);
        let lows = (0..ROUND).map(|index| (ROUND - index) * bytes).collect_vec();
        let chunks = geared(m, &[older, newer].concat(), place, &lows, (CHUNK, beat.len()));
        let chosen = chunks.into_iter().zip(beat).map(|(chunk, record)| {
            m.pipelined(Value::ONE, |m| m.mux("stored_chunk", steady(job.is_tensor, chunk), chunk, record))
        });
        beat = chosen.collect();
    }
    (beat, present)
}

/// `sent` is set when a burst's address is taken. Returns the cycles from `starts` until the port starts, and that flag.
fn store(
    m: &mut Module,
    context: &mut Context,
    job: &Job,
    [starts, has_ports, first, sent]: [Value; 4],
) -> (u32, Value, Writer) {
    let bytes = job.external.beat_bytes;
    let has_room = m.declare("fifo_has_room");
    let (beat, mut present) = read_ahead(m, context, job, [starts, has_ports, has_room]);
    let stage = m.registered_stage(&beat).max(TO_RANGE);
    let beat = beat.into_iter().map(|chunk| m.at(chunk, stage)).collect_vec();
    // So deep that the port never finds it empty.
    let depth = (stage as usize + 4).next_power_of_two();
    let port_starts = Valid::new("store_nears", starts).at(m, stage + 1);
    let start = m.wire("fifo_start", Value::ZERO, Span::below(depth));
    let writer = stores(m, bytes, port_starts, [first, start, job.last_beat], sent);
    let level = m.state("fifo_level", Span::new(0, depth as i128), Some(0));
    let [reads_ahead, arrives] = [0, stage].map(|stage| present.at(m, stage));
    let change = m.subtract("fifo_change", reads_ahead, writer.reads);
    let next = m.add("next_fifo_level", level.value, change);
    m.update(level, Value::ONE, next);
    let room = m.less("fifo_is_not_full", level.value, Value::constant(depth as i128));
    m.define(has_room, room);
    let head = counted(m, "fifo_head", Span::below(depth), [starts, Value::ZERO, arrives]);
    let (ram, word) = m.ram("stored_beats", Purpose::Fifo, [8 * bytes, depth], writer.place, writer.reads);
    let bus = m.pack("stored_beat", &beat, CHUNK_BITS, 8 * bytes);
    m.write(ram, arrives, head, bus);
    let chunks = m.split("written_chunk", word, &vec![CHUNK; beat.len()]);
    let chunks = (0..2).fold(chunks, |chunks, _| {
        chunks.into_iter().map(|chunk| held(m, "offered_chunk", writer.advances, chunk)).collect()
    });
    let data = m.pack("offered_beat", &chunks, CHUNK_BITS, 8 * bytes);
    m.output_bus("m_axi_wdata", data);
    (stage + 1, port_starts, writer)
}

/// The first and the last beat of the job in external memory. They hold from [`TO_RANGE`] cycles after its start.
fn range(m: &mut Module, context: &Context, job: &Job, base: Value, slots: Option<&Slots>) -> [Value; 2] {
    let sequencer = &context.sequencer;
    let External { beat_bytes, part_beats, .. } = job.external;
    let beats = Span::below(1 << (32 - beat_bytes.ilog2()));
    let offset =
        m.state("part_offset", Span::new(0, (part_beats * (context.engine.program.parts - 1)) as i128), Some(0));
    let [part_ends, is_last_part] = sequencer.part();
    let next = m.add("next_part_offset", offset.value, Value::constant(part_beats as i128));
    let next = m.mux("next_part_offset", is_last_part, Value::ZERO, next);
    m.update(offset, part_ends, next);
    let offset = held(m, "job_offset", sequencer.issues(), offset.value);
    let of_part = m.add("base_of_part", base, offset);
    let of_part = delayed(m, "part_base", of_part);
    let from = m.mux("job_base", job.is_tensor, of_part, base);
    let from = slots.map_or(from, |slots| m.mux("job_base", slots.is_chosen, slots.base, from));
    let address = sequencer.move_field(m, "moved_address", |moved| Some(moved.address as i128));
    let mut further = |name: &str, from: Value, by: Value| {
        let sum = m.add(name, from, by);
        let sum = m.narrow(name, sum, beats);
        delayed(m, name, sum)
    };
    let first = further("first_moved_beat", from, address);
    [first, further("last_moved_beat", first, job.last_beat)]
}

pub fn build(m: &mut Module, context: &mut Context, external: External) -> Moved {
    let sequencer = &context.sequencer;
    let engine = context.engine;
    let is_tensor = |moved: Move| matches!(moved.dock, Dock::Memories(_));
    let job = Job {
        external,
        is_tensor: sequencer.move_field(m, "moves_tensor", |moved| Some(is_tensor(moved).into())),
        last_beat: sequencer.move_field(m, "last_beat", |moved| Some(moved.beats as i128 - 1)),
        first_group: sequencer
            .move_field(m, "first_moved_group", |moved| Some((moved.first / external.group_words()) as i128)),
    };
    let [is_load, is_store] = [("job_loads", false), ("job_stores", true)].map(|(name, stores)| {
        sequencer
            .job_field(m, name, |word| Some(engine.move_of(word).is_some_and(|moved| moved.stores == stores).into()))
    });
    let base = m.shift_right("base_beat", context.registers.live(Register::MemoryBase), external.beat_bytes.ilog2());
    let move_ends = m.declare("a_move_ends");
    let slots = engine
        .program
        .replay
        .slot_words
        .map(|_| m.unit(slots::SLOTS, |m| slots::build(m, context, external, [base, is_store, move_ends])));
    let starts = slots.as_ref().map_or(sequencer.job_starts(), |slots| {
        m.mux("range_starts", slots.is_chosen, slots.starts, sequencer.job_starts())
    });
    let [starts_load, starts_store] = [is_load, is_store].map(|kind| m.all("move_starts", &[starts, kind]));
    let has_ports = m.all("mover_has_ports", &[sequencer.job_runs(), is_store]);
    let [first, last] = range(m, context, &job, base, slots.as_ref());

    let reads = Valid::new("load_nears", starts_load).at(m, TO_RANGE);
    let role = ("loader", "The read data channel. It takes each beat to its banks.");
    let (load_stage, loaded, read_fails) = m.unit(role, |m| load(m, context, &job, reads));
    let sent = m.declare("burst_is_sent");
    let role = ("storer", "The write data and response channels, behind a FIFO of beats that are read ahead.");
    let (store_lead, writes, writer) =
        m.unit(role, |m| store(m, context, &job, [starts_store, has_ports, first, sent]));
    let role = ("bursts", "The read and write address channels. They cut a range of beats into bursts.");
    let [addressing, taken] = m.unit(role, |m| bursts(m, external.beat_bytes, [reads, writes], [first, last]));
    m.define(sent, taken);
    let storing = phase(m, "storing");
    let all_sent = m.not("all_sent", addressing);
    let stored = m.all("is_stored", &[storing.value, all_sent, writer.answered]);
    between(m, storing, writes, stored);
    let ends = m.any("move_ends", &[loaded, stored]);
    m.define(move_ends, ends);
    let (pick, is_last, draws) =
        slots.map_or((0, Value::ONE, Value::ZERO), |slots| (slots.latency, slots.is_last, slots.draws));
    Moved {
        // A load's address takes a cycle, a store's first beat four and its answer one, and the job is over a cycle later.
        latencies: [TO_START + TO_RANGE + 1 + load_stage + 1, TO_START + store_lead + 4 + 1 + 1, pick],
        ends: m.all("last_move_ends", &[ends, is_last]),
        draws,
        fails: m.any("move_fails", &[read_fails, writer.fails]),
    }
}

//! The training engine. It meets the timing contract in `hwgen_compiler::training::engine`.

mod array;
mod choice;
mod compare;
mod context;
mod finish;
mod mover;
mod network;
mod operands;
mod registers;
mod replay;
mod saturations;
mod scale;
mod sender;
mod sequencer;
mod shifts;
mod slots;
mod store;
mod update;
mod walk;
mod write;

use crate::builder::{Library, Module, Role, Span, Value};
use choice::choose;
use context::{Context, steady};
use hwgen_compiler::Result;
use hwgen_compiler::target::{Memory, Purpose, Resources};
use hwgen_compiler::training::engine::{Engine, Instruction, Latencies, MEMORIES, WIDE_MEMORY, Window};
use hwgen_compiler::training::program::{A, B, EXTRA, PORT, WIDE, WORD};
use itertools::Itertools;
use mover::Moved;
use network::Lanes;
pub use registers::ADDRESS_BITS;
use registers::Registers;
use sequencer::Sequencer;
use shifts::Shifts;
use std::collections::BTreeMap;
use store::Store;
use walk::Walk;

const SEQUENCER: Role = ("sequencer", "Steps through the program. Each unit decodes the program counter for itself.");
const REGISTERS: Role = ("registers", "The registers, and the window through which the host reaches the memories.");
const WALKER: Role =
    ("walker", "An instruction's loops: the steps that feed the array, and the rows that drain from it.");
const ARRAY: Role = ("array", "The columns of multipliers, and the maxima and curves beside them.");
const FINISHERS: Role = ("finishers", "Brings each lane's sum to its tensor's format.");
const UPDATER: Role = ("updater", "Steps and publishes parameters, beside the array's work.");
const MOVER: Role = ("mover", "The AXI4 master, which moves tensors and records beside the array's work.");

/// Records the latencies, the memories and the resources in the engine.
pub fn measure(engine: &mut Engine) {
    let (module, library, latencies) = build(engine);
    engine.latencies = latencies;
    (engine.resources, engine.memories) = library.footprint(&module);
    let lanes = engine.array.update_lanes;
    let banks = engine.stored_fields().into_iter().flat_map(|(_, codes)| {
        let bank = Memory::new(
            Purpose::Fifo,
            codes.bits() as usize,
            engine.records_on_chip() / lanes,
            engine.technology.family,
        );
        std::iter::repeat_n(
            Resources { lut: bank.luts(), bram18: bank.blocks(), on_chip_bits: bank.bits(), ..Default::default() },
            lanes,
        )
    });
    engine.updater = Some(banks.chain([library.resources_of(update::OPTIMIZER)]).sum());
}

/// The Verilog files and memory images, by file name.
pub fn emit(engine: &Engine) -> Result<BTreeMap<String, String>> {
    let (module, library, _) = build(engine);
    library.print(&module)
}

fn describe(engine: &Engine) -> String {
    format!(
        "A training engine: {} x {} multipliers, {} update lanes, and a program of {} words.\nReset is synchronous and active low. report.json describes the streams and the registers.",
        engine.array.rows,
        engine.array.columns,
        engine.array.update_lanes,
        engine.program.words.len()
    )
}

/// Reads the lanes of ports that work in the same cycle, each from the memory that the instruction names.
fn read<const N: usize>(m: &mut Module, context: &mut Context, ports: [(usize, Value); N]) -> [Vec<Value>; N] {
    let routes = ports.map(|(port, base)| (port, Lanes::route(m, context, walk::PORTS[port], port, base, &[])));
    let stage = m.registered_stage(&routes.iter().flat_map(|(_, lanes)| lanes.rows.clone()).collect_vec());
    routes.map(|(port, lanes)| {
        let name = walk::PORTS[port];
        m.comment(&format!("The {name} port."));
        let source = |each: &Instruction| {
            each.uses(port).then(|| {
                each.addend.filter(|_| port == EXTRA).map_or_else(|| each.sources[port], |addend| addend.memory)
            })
        };
        let rows = lanes.rows.iter().map(|&row| m.at(row, stage)).collect_vec();
        let used = context.sequencer.instructions().filter_map(source).sorted().dedup().collect_vec();
        let words = used.iter().map(|&memory| {
            let chosen =
                context.sequencer.flag(m, &format!("{name}_reads_memory"), |each| source(each) == Some(memory));
            context.memories[memory].read(m, chosen, &rows)
        });
        let words = words.collect_vec();
        let choice = context
            .sequencer
            .field(m, &format!("{name}_source"), |each| Some(used.binary_search(&source(each)?).ok()? as i128));
        let about = format!("Takes one bank's word from the memory that the {name} port reads.");
        let words = m.lanes((&format!("{name}_choice"), &about), 0..rows.len(), |m, bank| {
            let options = words.iter().map(|words| words[bank]).collect_vec();
            options.first().map_or(Value::ZERO, |&first| choose(m, "chosen_word", steady(choice, first), &options))
        });
        lanes.gather(m, &mut context.library, name, &words)
    })
}

/// The memories of tensors, and those of the records' fields.
fn stores(m: &mut Module, engine: &Engine) -> [Vec<Store>; 2] {
    let memories = MEMORIES.iter().enumerate().map(|(memory, name)| {
        let codes = if memory == WIDE_MEMORY { WIDE } else { WORD };
        Store::new(m, name, Purpose::LineBuffer, codes.into(), &engine.image(memory), engine.array.columns)
    });
    let memories = memories.collect();
    let records = engine.stored_fields().into_iter().enumerate().map(|(field, (name, codes))| {
        let image =
            if engine.has_records_outside() { vec![0; engine.records_on_chip()] } else { engine.record_image(field) };
        Store::new(m, &format!("stored_{name}"), Purpose::Weights, codes.into(), &image, engine.array.update_lanes)
    });
    [memories, records.collect()]
}

/// Opens the host's window on the memories that hold state, and connects all their ports.
fn close(m: &mut Module, context: &mut Context, replay: Option<Store>) {
    let engine = context.engine;
    let fields = engine.program.rule.fields.len();
    let memories = std::mem::take(&mut context.memories).into_iter().enumerate();
    let memories = memories.map(|(at, store)| {
        (store, (at == WIDE_MEMORY && !engine.program.statistics.is_empty()).then_some(Window::WIDE))
    });
    let records = std::mem::take(&mut context.records).into_iter().enumerate().map(|(field, store)| {
        let space = if field < fields { Window::FIELDS + field } else { Window::WIDE };
        (store, (!engine.has_records_outside()).then_some(space))
    });
    let window = &mut context.registers.window;
    for (mut store, space) in memories.chain(records).chain(replay.map(|store| (store, Some(Window::REPLAY)))) {
        if let Some(space) = space {
            let word = store.expose(m, window, space, window.data);
            window.answers.push((space, word));
        }
        store.finish(m);
    }
}

fn build(engine: &Engine) -> (Module, Library, Latencies) {
    let mut module = Module::top(&engine.name, &engine.top(), &describe(engine), engine.technology);
    let m = &mut module;
    let bits = PORT.bits() as usize;
    let lanes = engine.port_lanes();
    let beat = m.input_bus("s_axis_tdata", bits * lanes);
    let offered = m.input("s_axis_tvalid", Span::BIT);
    m.input("s_axis_tlast", Span::BIT);
    let stream = m.split("stream_word", beat, &vec![PORT.into(); lanes]);

    let sequencer = m.unit(SEQUENCER, |m| Sequencer::new(m, engine));
    let registers = m.unit(REGISTERS, |m| Registers::new(m, engine, sequencer.waiting()));
    let longest = engine
        .sizes
        .into_iter()
        .chain(engine.external.and_then(|external| external.staged))
        .chain([2 * engine.program.replay.entry_words, 2 * engine.array.columns])
        .max();
    let [memories, records] = stores(m, engine);
    let mut context = Context {
        engine,
        shifts: Shifts::new(sequencer.instructions()),
        sequencer,
        registers,
        library: Library::default(),
        memories,
        records,
        addresses: Span::below(longest.unwrap_or(2).next_power_of_two()),
    };
    let mut walk = m.unit(WALKER, |m| Walk::new(m, &context, offered));

    let (written, updated, replay) = m.pipelined(Value::ONE, |m| {
        let [left, right] = read(m, &mut context, [A, B].map(|port| (port, walk.operands[port])));
        let (mut replay, recalled) = m.unit(replay::REPLAY, |m| replay::open(m, &context, walk.operands[B])).unzip();
        let sums = m.unit(ARRAY, |m| array::build(m, &mut context, &walk, [&left, &right, &stream]));
        let (words, gives_words) = m.unit(ARRAY, |m| array::words(m, &mut context, &right, recalled));
        let terms = m.unit(FINISHERS, |m| scale::build(m, &mut context, &sums, (&words, gives_words)));
        // The extra port takes as long as the right one, and its words come with the terms.
        let ready = terms.iter().map(|term| term.stage).max().unwrap_or(0);
        let extra_base = m.at(walk.drain.extra, (ready + walk.operands[B].stage).saturating_sub(right[0].stage));
        let [extra] = read(m, &mut context, [(EXTRA, extra_base)]);
        let finished = m.unit(FINISHERS, |m| finish::build(m, &mut context, &terms, &extra));
        let written = write::build(m, &mut context, &mut walk.drain, &finished, replay.as_mut());
        (written, m.unit(UPDATER, |m| update::build(m, &mut context)), replay)
    });
    let moved = engine.external.map(|external| m.unit(MOVER, |m| mover::build(m, &mut context, external)));
    let Moved { latencies: [load, store, pick], ends: move_ends, fails, draws } = moved.unwrap_or(Moved::NOTHING);
    m.pipelined(Value::ONE, |m| {
        saturations::build(m, &mut context, [written.tally, updated.tally]);
        close(m, &mut context, replay);
    });
    let Context { sequencer, registers, library, .. } = context;
    let job_ends = m.any("job_ends", &[updated.ends, move_ends]);
    let events = m.unit(SEQUENCER, |m| sequencer.finish(m, &registers, offered, [written.done, job_ends]));
    let draws = m.any("draws_a_word", &[walk.draws[0], draws]);
    m.unit(REGISTERS, |m| registers.finish(m, events, [draws, walk.draws[1], fails]));
    let latencies = Latencies { array: written.latency, update: updated.latency, load, store, pick };
    (module, library, latencies)
}

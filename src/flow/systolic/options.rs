//! What a user can ask of a systolic engine, of its memory and of its program.

use super::timed::Timed;
use hwgen_compiler::ir::integer::Graph;
use hwgen_compiler::systolic::{self, Bus, Engine, EngineRequest, Lowered, MOST_BATCH};
use hwgen_compiler::target::{Device, Goal};
use hwgen_compiler::{Error, Result};

const USUAL_ARRAY: [usize; 2] = [16, 16];
const USUAL_LATENCY: u64 = 40;
/// A larger batch must be so much faster, in percent, to be worth its latency.
const LEAST_GAIN: u64 = 1;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub array: Option<[usize; 2]>,
    pub scratchpad_bytes: Option<usize>,
    pub sparse: bool,
    /// Without it, a new engine is wide only if its model needs that.
    pub wide: bool,
    pub bandwidth: Option<u64>,
    pub memory_latency: Option<u64>,
    pub batch: Option<usize>,
    /// Chooses the batch.
    pub max_latency: Option<u64>,
}

/// A measured engine that fits its part. Its tables move to logic if block RAM is short.
pub fn engine(request: &EngineRequest) -> Result<Engine> {
    let measured = |mut engine: Engine| {
        hwgen_hw::systolic::measure(&mut engine);
        engine
    };
    let build = |request: &EngineRequest, tables_in_logic: bool| {
        Engine::new(request, tables_in_logic, |probe| measured(probe.clone()).resources.bram18).map(measured)
    };
    let Some(device) = request.device else { return build(request, false) };
    let fits =
        |engine: &Result<Engine>| engine.as_ref().is_ok_and(|engine| device.shortage(engine.resources).is_none());
    let usual = build(request, false);
    let lacks_blocks = usual.as_ref().ok().is_none_or(|engine| engine.resources.bram18 > device.blocks);
    let engine = lacks_blocks.then(|| build(request, true)).filter(fits).unwrap_or(usual)?;
    let Some(lacks) = device.shortage(engine.resources) else { return Ok(engine) };
    let least = EngineRequest { scratchpad_bytes: Some(engine.least_scratchpad_bytes()), ..*request };
    let scratchpad = if fits(&build(&least, true)) { " or --scratchpad" } else { "" };
    Err(Error::goal_unmet(
        format!("a {}x{} engine does not fit the {}: it {lacks}", engine.rows, engine.columns, device.name),
        format!("use a smaller --array{scratchpad}, or a larger --device"),
    ))
}

impl Options {
    /// For the goal's part and clock.
    pub fn engine(&self, Goal { device, technology, use_dsp, .. }: Goal) -> Result<Engine> {
        let array @ [rows, columns] = self.array.unwrap_or(USUAL_ARRAY);
        if !array.into_iter().all(Engine::is_side) {
            let cause = format!("an array of {rows}x{columns} cannot be built");
            return Err(Error::bad_setting(cause, "give rows and columns that are powers of two from 4 to 64"));
        }
        let Self { scratchpad_bytes, sparse, wide, .. } = *self;
        engine(&EngineRequest { array, device, technology, use_dsp, scratchpad_bytes, sparse, wide })
    }

    /// A wide engine in place of a plain one, if the graph needs that, or gains much from it and the part has room.
    pub fn wider_engine(&self, graph: &Graph, plain: &Engine, goal: Goal) -> Result<Option<Engine>> {
        let wider = || Self { wide: true, ..*self }.engine(goal);
        if systolic::wants_a_wide_engine(graph) {
            return wider().map(Some);
        }
        Ok(systolic::gains_from_a_wide_engine(graph, plain).then(|| wider().ok()).flatten())
    }

    /// External memory moves one word in each cycle, or what the part's own port gives, unless it is said otherwise.
    pub fn bus(&self, engine: &Engine) -> Result<Bus> {
        let word = engine.word_bytes() as u64;
        let clock_mhz = engine.technology.clock_mhz;
        let device = engine.device.as_deref().and_then(|name| Device::named(name).ok());
        let port = device.and_then(|device| Some((device.name, device.port_bytes_per_cycle(clock_mhz)?)));
        let bus = Bus {
            bytes_per_cycle: self.bandwidth.unwrap_or(port.map_or(word, |(_, bytes)| bytes.min(word))),
            latency: self.memory_latency.unwrap_or(USUAL_LATENCY),
        };
        if !Bus::BANDWIDTHS.contains(&bus.bytes_per_cycle) || !Bus::LATENCIES.contains(&bus.latency) {
            let cure = format!("give a bandwidth in {:?} and a latency in {:?}", Bus::BANDWIDTHS, Bus::LATENCIES);
            return Err(Error::bad_setting("external memory is out of range", cure));
        }
        if bus.bytes_per_cycle > word {
            log::info!("this engine's port moves at most {word} bytes in a cycle");
        }
        if let Some((part, bytes)) = port.filter(|&(_, bytes)| bus.usable(engine.word_bytes()) > bytes) {
            log::warn!(
                "{} bytes a cycle at {clock_mhz} MHz is more than a port of the {part} gives, which is {bytes}\n  \
                 help: leave out --bandwidth, unless the engine's traffic is spread over several ports",
                bus.usable(engine.word_bytes())
            );
        }
        Ok(bus)
    }

    /// With a limit on latency, the batch is the power of two that gives the most frames per second within it.
    pub fn schedule(&self, lowered: &Lowered, bus: Bus) -> Result<Timed> {
        let timed =
            |batch| Timed::new(lowered.schedule(bus, systolic::Options { batch, ..systolic::Options::default() })?);
        let Some(most_cycles) = self.max_latency else {
            let batch = self.batch.unwrap_or(1);
            if !(1..=MOST_BATCH).contains(&batch) {
                return Err(Error::bad_setting(
                    format!("a batch of {batch} is out of range"),
                    format!("give 1 to {MOST_BATCH}"),
                ));
            }
            return timed(batch);
        };
        let mut best = timed(1)?;
        if best.trace.cycles > most_cycles {
            let cause = format!("one frame needs at least {} cycles on this engine", best.trace.cycles);
            return Err(Error::goal_unmet(cause, "raise --max-latency, or use a larger --array or --bandwidth"));
        }
        let larger = (1..=MOST_BATCH.ilog2()).map_while(|power| timed(1 << power).ok());
        for next in larger.take_while(|next| next.trace.cycles <= most_cycles) {
            if 100 * next.interval() <= (100 - LEAST_GAIN) * best.interval() {
                best = next;
            }
        }
        Ok(best)
    }
}

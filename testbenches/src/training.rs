//! A training engine's Verilog in a simulator that keeps running between requests.

use crate::simulator::{Harness, MEMORY_MODEL, Simulation, Simulator, check_for_faults, fault, module_name, render};
use crate::verilator::{Options, PowerUp, Waveform};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::engine::{Area, Chip, Engine, Exchange, Timing, Window};
use hwgen_compiler::training::program::{PORT, Register};
use hwgen_compiler::{Error, Result};
use minijinja::context;
use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

pub struct Bench<'a> {
    engine: &'a Engine,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// Cycles without an input beat that count as a deadlock.
    patience: u64,
    _simulation: Simulation,
}

#[derive(Default)]
struct Answer {
    timing: Timing,
    words: Vec<u32>,
    /// The beats with TLAST, from 1.
    ends: Vec<usize>,
}

impl<'a> Bench<'a> {
    /// Resets the Verilog in `rtl`, as it is now, and waits until it is ready.
    pub fn start(
        simulator: Simulator,
        engine: &'a Engine,
        rtl: &Path,
        stalls: &Stalls,
        waveform: Option<Waveform>,
    ) -> Result<Self> {
        Self::launch(simulator, engine, rtl, stalls, Options { quick: true, power_up: PowerUp::Random, waveform }, 0)
    }

    /// The same in Verilator, with an external memory that pauses at random. Its cycles are then not the contract's.
    pub fn start_with_pausing_memory(engine: &'a Engine, rtl: &Path, seed: u32) -> Result<Self> {
        let options = Options { quick: true, power_up: PowerUp::Random, waveform: None };
        Self::launch(Simulator::Verilator, engine, rtl, &Stalls::none(), options, seed.max(1))
    }

    /// The same in Verilator, with all registers set at power-up.
    pub fn start_from_ones(engine: &'a Engine, rtl: &Path) -> Result<Self> {
        let options = Options { quick: true, power_up: PowerUp::Ones, waveform: None };
        Self::launch(Simulator::Verilator, engine, rtl, &Stalls::none(), options, 0)
    }

    fn launch(
        simulator: Simulator,
        engine: &'a Engine,
        rtl: &Path,
        stalls: &Stalls,
        options: Options,
        memory_seed: u32,
    ) -> Result<Self> {
        let mut simulation = Simulation::new(rtl)?;
        let pauses = simulation.write_pauses(stalls)?;
        let bench = module_name(&engine.top(), "bench");
        let top = add_memory(&mut simulation, engine, memory_seed)?;
        let values = context! {
            top,
            has_memory => engine.external.is_some(),
            bench,
            width => engine.port_lanes() * PORT.bits() as usize,
            pauses => stalls.pattern.len(),
            folder => simulation.scratch.path().to_string_lossy(),
            port_offset => Stalls::PORT_OFFSET,
        };
        let mut command = match simulator {
            Simulator::Verilator => {
                let program = render(include_str!("../templates/training/harness.cpp"), &values)?;
                let mut model = simulation.compile(Harness::Verilator { top, program, options })?;
                model.arg(pauses);
                model
            }
            Simulator::Icarus => {
                simulation.add(&bench, &render(include_str!("../templates/training/bench.v"), &values)?)?;
                simulation.compile(Harness::Icarus { top: bench })?
            }
        };
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.map_err(|error| {
            Error::tool_failed(format!("cannot run the simulation: {error}"), "check that the simulator is installed")
        })?;
        let (requests, answers) =
            child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::internal("a pipe is missing"))?;
        let all: u64 = engine.instructions.iter().flatten().map(|each| each.busy_cycles() + 100).sum();
        let moves: u64 = (0..engine.moves.len()).map(|word| engine.job_cycles(word)).sum();
        let patience = if memory_seed > 0 { 16 } else { 2 } * (all + moves + engine.iteration(true).cycles)
            + 100 * stalls.pattern.len() as u64;
        let mut bench =
            Self { engine, child, requests, answers: BufReader::new(answers), patience, _simulation: simulation };
        bench.ask("", &[]).map(|_| bench)
    }

    /// Offers the frames, resets the engine after so many cycles, and waits until it is ready. For Verilator alone.
    pub fn cut_short(&mut self, frames: &[Vec<i64>], cycles: u64) -> Result<()> {
        self.ask(&offering(4, &self.beats(frames), cycles), &[]).map(drop)
    }

    fn beats(&self, frames: &[Vec<i64>]) -> Vec<u64> {
        let beat =
            |words: &[i64]| words.iter().rev().fold(0, |beat, &word| beat << PORT.bits() | u64::from(word as u16));
        frames.iter().flat_map(|frame| frame.chunks(self.engine.port_lanes())).map(beat).collect()
    }

    /// Makes the requests, offers the beats, and waits until the engine is not busy.
    fn ask(&mut self, requests: &str, beats: &[u64]) -> Result<Answer> {
        self.converse(&format!("{requests}{}", offering(3, beats, self.patience)))
    }

    /// Both pipes move at once, so that neither can fill and stop the other.
    fn converse(&mut self, request: &str) -> Result<Answer> {
        let Self { requests, answers, child, .. } = self;
        std::thread::scope(|scope| {
            // A simulation that has ended says why in its answer.
            scope.spawn(|| _ = requests.write_all(request.as_bytes()));
            listen(answers).inspect_err(|_| _ = child.kill())
        })
    }

    /// So many words of external memory.
    fn peek(&mut self, first: usize, count: usize) -> Result<Vec<u32>> {
        Ok(self.ask(&format!("6 {first:x} {count:x}\n"), &[])?.words)
    }

    fn read(&mut self, before: &str, register: Register, count: usize) -> Result<Vec<u32>> {
        Ok(self.converse(&format!("{before}2 {:x} {count:x}\n", register as usize))?.words)
    }
}

/// Puts external memory around an engine that has some. Returns the module that a harness drives.
fn add_memory(simulation: &mut Simulation, engine: &Engine, seed: u32) -> Result<String> {
    let Some(external) = engine.external else { return Ok(engine.top()) };
    let mut image = engine.external_image();
    image.resize(image.len().max(external.records_in_a_beat()), 0);
    let beats = image.chunks(external.records_in_a_beat());
    let line = |codes: &[i64]| {
        codes.iter().rev().map(|&code| format!("{:08x}", code as u32)).chain(["\n".into()]).collect::<String>()
    };
    simulation.scratch.write("memory.hex", &beats.clone().map(line).collect::<String>())?;
    let streams = ["s_axis_t", "m_axis_t"]
        .into_iter()
        .flat_map(|port| ["data", "valid", "ready", "last"].map(|pin| format!("{port}{pin}")));
    let lite = "awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready araddr arvalid arready rdata rresp rvalid rready";
    let ports = streams
        .chain(lite.split(' ').map(|pin| format!("s_axil_{pin}")))
        .chain(["aclk", "aresetn", "busy"].map(String::from));
    let system = module_name(&engine.top(), "system");
    let values = context! {
        top => engine.top(),
        system,
        seed,
        ports => ports.collect::<Vec<_>>(),
        width => engine.port_lanes() * PORT.bits() as usize,
        folder => simulation.scratch.path().to_string_lossy(),
        beat_bytes => external.beat_bytes,
        beats => external.bytes(engine.program.parts) / external.beat_bytes,
        first_beats => beats.len(),
        rate => external.bus.usable(external.beat_bytes),
        latency => external.bus.latency,
        base_offset => 4 * Register::MemoryBase as usize,
        memory_model => MEMORY_MODEL,
    };
    simulation.add(&system, &render(include_str!("../templates/training/system.v"), &values)?).map(|()| system)
}

fn listen(answers: &mut impl BufRead) -> Result<Answer> {
    let mut answer = Answer::default();
    for line in answers.lines().map_while(std::io::Result::ok) {
        let number = |word: &str| u64::from_str_radix(word, 16).map_err(|_| fault(format!("unknown bits in: {line}")));
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["DATA", word] => answer.words.push(number(word)? as u32),
            ["TAKEN", cycle] => answer.timing.first_taken = number(cycle)?,
            ["BEAT", cycle, last, word] => {
                answer.timing.given.push(number(cycle)?);
                answer.words.push(number(word)? as u32);
                answer.ends.extend((number(last)? == 1).then_some(answer.words.len()));
            }
            ["END", cycles] => {
                answer.timing.cycles = number(cycles)?;
                return Ok(answer);
            }
            _ => check_for_faults(&line)?,
        }
    }
    Err(fault("the simulation ended early"))
}

fn offering(request: u8, beats: &[u64], cycles: u64) -> String {
    beats.iter().fold(format!("{request} {:x} {cycles:x}\n", beats.len()), |mut text, beat| {
        _ = writeln!(text, "{beat:x}");
        text
    })
}

fn writing(register: Register, value: u32) -> String {
    format!("1 {:x} {value:x}\n", register as usize)
}

fn opening(window: &Window) -> String {
    writing(Register::Space, window.space as u32) + &writing(Register::Address, window.first as u32)
}

impl Chip for Bench<'_> {
    fn set(&mut self, register: Register, value: u32) -> Result<()> {
        self.ask(&writing(register, value), &[]).map(drop)
    }

    fn get(&mut self, register: Register) -> Result<u32> {
        self.read("", register, 1)?.pop().ok_or_else(|| fault("a register was not read"))
    }

    fn load(&mut self, area: Area, codes: &[i64]) -> Result<()> {
        if let Some(first) = self.engine.window(area).outside {
            let words = match area {
                Area::Replay => self.engine.pack_entries(codes),
                _ => codes.iter().map(|&code| code as u32).collect(),
            };
            let pokes: String = (first..).zip(words).map(|(place, word)| format!("5 {place:x} {word:x}\n")).collect();
            return self.ask(&pokes, &[]).map(drop);
        }
        let writes: String = codes.iter().map(|&code| writing(Register::Data, code as u32)).collect();
        self.ask(&(opening(&self.engine.window(area)) + &writes), &[]).map(drop)
    }

    fn dump(&mut self, area: Area) -> Result<Vec<i64>> {
        let window = self.engine.window(area);
        let words = match window.outside {
            Some(first) if area == Area::Replay => {
                let entries = self.engine.program.replay.entries.min(self.get(Register::Observations)? as usize);
                return self
                    .peek(first, entries * self.engine.slot_size())
                    .map(|words| self.engine.unpack_entries(&words));
            }
            Some(first) => self.peek(first, window.words)?,
            None => self.read(&opening(&window), Register::Data, window.words)?,
        };
        Ok(words
            .into_iter()
            .map(|word| if window.codes.signed() { (word as i32).into() } else { word.into() })
            .collect())
    }

    fn exchange(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        let Answer { timing, words, ends } = self.ask("", &self.beats(frames))?;
        if !ends.into_iter().eq((1..=frames.len()).map(|frame| frame * words.len() / frames.len())) {
            return Err(fault("m_axis: TLAST does not end each frame"));
        }
        Ok(Exchange { codes: words.into_iter().map(|word| (word as i32).into()).collect(), timing: Some(timing) })
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

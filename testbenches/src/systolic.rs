//! Runs the systolic engine's Verilog against a model of external memory.

use crate::simulator::{self, Harness, Simulation, Simulator, check_for_faults, fault, module_name, render};
use crate::verilator::{Options, PowerUp, Waveform};
use hwgen_compiler::Result;
use hwgen_compiler::systolic::Design;
use hwgen_compiler::target::bus::{Channel, Handshake};
use minijinja::context;
use std::path::Path;

/// Lies between the regions, so that they start at odd places in a page and a stray burst shows.
const GAP_WORDS: usize = 37;
/// Verilator gets at least so much memory, so that one compiled bench serves most models.
const VERILATED_BYTES: usize = 16 << 20;

pub struct Job<'a> {
    pub design: &'a Design,
    /// The folder with the Verilog, as it is now.
    pub rtl: &'a Path,
    /// The input region of each run, one after the other.
    pub inputs: &'a [u8],
    /// Pauses the memory's channels at random.
    pub stalls: Option<u64>,
    /// What a run should take, which says when the engine hangs.
    pub cycles: u64,
    /// After each run but the last, another starts and is reset in this cycle. With any, all registers are set at
    /// power-up, and handshakes are recorded. At most 64.
    pub cuts: &'a [u64],
    /// For Verilator alone.
    pub waveform: Option<Waveform<'a>>,
}

pub struct Run {
    /// The output region of each run, one after the other, and the cycles that each took.
    pub outputs: Vec<u8>,
    pub cycles: Vec<u64>,
    /// The first word of each region, and each run's handshakes by cycle and channel.
    pub bases: [usize; 4],
    pub handshakes: Vec<Vec<Handshake>>,
}

/// One word on each line, as `$readmemh` reads it.
pub fn to_hex(bytes: &[u8], word: usize) -> String {
    bytes.chunks(word).map(|word| hex::encode(word.iter().rev().copied().collect::<Vec<_>>()) + "\n").collect()
}

/// Takes the comments and underscores that `$readmemh` does. Fails with the number of a line that is no word.
pub fn from_hex(text: &str, word: usize) -> std::result::Result<Vec<u8>, usize> {
    let mut bytes = Vec::new();
    for (number, line) in (1usize..).zip(text.trim_start_matches('\u{feff}').lines()) {
        for digits in line.split("//").next().unwrap_or_default().split_whitespace() {
            let own = hex::decode(format!("{:0>1$}", digits.replace('_', ""), 2 * word));
            bytes.extend(own.ok().filter(|own| own.len() == word).ok_or(number)?.into_iter().rev());
        }
    }
    Ok(bytes)
}

fn handshakes(log: &str) -> Result<Vec<Vec<Handshake>>> {
    let parse = |line: &str| {
        let numbers: Vec<usize> = line.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [cycle, channel, first_word, words] = numbers[..] else { return None };
        Some(Handshake { cycle: cycle as u64, channel: *Channel::ALL.get(channel)?, first_word, words })
    };
    let mut runs = vec![Vec::new()];
    for line in log.lines() {
        if line.starts_with("cycles ") {
            runs.push(Vec::new());
        } else if let (Some(numbers), Some(run)) = (line.strip_prefix("bus "), runs.last_mut()) {
            run.push(parse(numbers).ok_or_else(|| fault(format!("a handshake has unknown bits: {numbers}")))?);
        }
    }
    runs.pop();
    runs.iter_mut().for_each(|run| run.sort_unstable());
    Ok(runs)
}

pub fn run(simulator: Simulator, job: &Job) -> Result<Run> {
    let mut simulation = Simulation::new(job.rtl)?;
    // The bench runs beside its own files, so that it holds no path, and one compiled bench serves every run.
    simulation.scratch.copy_from(job.rtl)?;
    let design = job.design;
    let word = job.design.engine.word_bytes();
    let [_, input_bytes, output_bytes, _] = design.region_bytes();
    let mut words = 0;
    let runs = job.inputs.len() / input_bytes;
    let seed = job.stalls.map_or(0, |seed| seed % (1 << 30) + 1);
    let mut settings = format!(
        "{runs} {} {} {} {seed} {} {}",
        job.cuts.len(),
        design.bus.usable(design.engine.word_bytes()),
        design.bus.latency,
        8 * job.cycles + 10_000,
        design.rewritten_words()
    );
    let bases = design.region_bytes().map(|bytes| {
        let base = words + GAP_WORDS;
        words = base + bytes / word;
        settings += &format!("\n{base} {words}");
        base
    });
    settings.extend(job.cuts.iter().map(|cut| format!("\n{cut}")));
    simulation.scratch.write("settings.txt", &(settings + "\n"))?;
    simulation.scratch.write("program.hex", &to_hex(&design.image, word))?;
    simulation.scratch.write("input.hex", &to_hex(job.inputs, word))?;
    if simulator == Simulator::Verilator {
        words = words.next_power_of_two().max(VERILATED_BYTES / word);
    }
    let top = design.engine.top();
    let [bench, clocked] = ["bench", "clock"].map(|role| module_name(&top, role));
    let values = context! { top, bench, clocked, word_bytes => word, words, memory_model => simulator::MEMORY_MODEL };
    simulation.add(&bench, &render(include_str!("../templates/systolic/bench.v"), &values)?)?;
    let harness = match simulator {
        Simulator::Verilator => Harness::Verilator {
            top: bench,
            program: include_str!("../templates/systolic/harness.cpp").into(),
            options: Options {
                quick: false,
                power_up: if job.cuts.is_empty() { PowerUp::Random } else { PowerUp::Ones },
                waveform: job.waveform,
            },
        },
        Simulator::Icarus => Harness::Icarus { top: clocked },
    };
    let folder = simulation.scratch.path();
    let log = simulator::finish(simulation.compile(harness)?.current_dir(folder))?;
    log.lines().try_for_each(check_for_faults)?;
    let cycles: Vec<u64> = log.lines().filter_map(|line| line.strip_prefix("cycles ")?.parse().ok()).collect();
    let text = std::fs::read_to_string(folder.join("output.hex")).unwrap_or_default();
    match from_hex(&text, word) {
        Ok(outputs) if cycles.len() == runs && outputs.len() == runs * output_bytes => {
            Ok(Run { outputs, cycles, bases, handshakes: handshakes(&log)? })
        }
        Ok(_) => Err(fault("it stopped before its last run")),
        Err(_) => Err(fault("its output holds unknown bits")),
    }
}

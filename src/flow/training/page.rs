//! The page of a training engine or a DDPG agent.

use crate::format::report::training::Details;
use crate::page::graph::{self as flow, Flow};
use crate::page::{Row, Sections, Table, Timeline, figure, percent};
use crate::tables::count;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::engine::MEMORIES;
use hwgen_compiler::training::program::{WIDE, WORD};
use hwgen_compiler::training::{Task, Trainer};
use itertools::Itertools;

/// Stretches closer than this share of an update are drawn as one.
const RESOLUTION: u64 = 400;

pub fn sections(Trainer { engine, task, .. }: &Trainer, model: &Model, report: &Details) -> Sections {
    let (words, timing) = hwgen_sim::training::words(engine, true, 1, &Stalls::none());
    let runs = words
        .iter()
        .filter_map(|(cycles, word)| Some((engine.instructions[*word].as_ref()?.site, [cycles.start, cycles.end])));
    let moves = words.iter().filter_map(|(cycles, word)| {
        Some((
            if engine.move_of(*word)?.stores { "stores to external memory" } else { "loads from external memory" },
            [cycles.start, cycles.end],
        ))
    });
    let sites = runs
        .map(|(site, cycles)| (engine.program.sites[site].as_str(), cycles))
        .chain(moves)
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(_, runs)| runs[0]);
    let sites =
        sites.map(|(name, runs)| (name, runs.iter().map(|[start, end]| end - start).sum::<u64>(), runs)).collect_vec();
    let most = sites.iter().map(|(_, cycles, _)| *cycles).max().unwrap_or(0);
    let cycles = sites.iter().map(|(name, cycles, _)| Row::new(name, [count(*cycles)]).timed(*cycles, most));
    let join = |a: [u64; 2], b: [u64; 2]| {
        if b[0].saturating_sub(a[1]) * RESOLUTION < timing.cycles { Ok([a[0], a[1].max(b[1])]) } else { Err((a, b)) }
    };
    let timeline = sites
        .iter()
        .map(|(name, _, runs)| ((*name).to_owned(), runs.iter().copied().coalesce(join).map(|run| (0, run)).collect()));

    let program = &engine.program;
    let banks = MEMORIES.iter().zip(engine.sizes).zip([WORD, WORD, WORD, WIDE]);
    let others = [
        (
            "parameters and moments",
            report.parameters.min(engine.records_on_chip()),
            report.optimizer.state_bits_per_parameter,
        ),
        ("replay buffer", program.replay.words_on_chip(), 16),
    ];
    let memories = banks
        .map(|((name, words), codes)| (*name, words, codes.bits()))
        .chain(others)
        .filter(|(_, words, _)| *words > 0);
    let memories = memories.map(|(name, words, bits)| Row {
        bar: Some(percent(words as u64 * u64::from(bits), engine.resources.on_chip_bits)),
        ..Row::new(name, [count(words as u64), bits.to_string()])
    });
    let figures = vec![
        figure(
            "Updates per second",
            count(report.updates_per_second as u64),
            format!("{} cycles for a batch of {}", count(report.cycles_per_update), report.batch),
        ),
        figure(
            "Multipliers",
            count(engine.array.multipliers() as u64),
            format!("{:.1}% busy while learning", 100.0 * report.multiplier_use),
        ),
    ];
    let about = if matches!(task, Task::Agent(_)) {
        "A DDPG agent that learns on the chip. The graph is its actor."
    } else {
        "An engine that trains this model on the chip."
    };
    Sections {
        about: about.into(),
        figures,
        flow: Flow::new(&flow::of_model(model), |_| false),
        cycles: Table::new("For one update. Updates and moves run beside the array.", &["part", "cycles"], cycles),
        timeline: Timeline::new("One update.", timeline.collect()),
        memory: Table::new(
            format!("{} bits on the chip.", count(engine.resources.on_chip_bits)),
            &["memory", "words", "bits each"],
            memories,
        ),
        widths: Table::of_state(&report.optimizer),
    }
}

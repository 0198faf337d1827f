//! Resets the engine in mid-run, and holds every handshake of the runs between to the cycle simulator's.

use super::timed::Timed;
use crate::flow::accelerator::{Evaluator, Job, affordable_resets};
use crate::flow::findings::mismatch;
use hwgen_compiler::Result;
use hwgen_compiler::target::bus::{Channel, Handshake};
use hwgen_sim::systolic::{Machine, Trace};
use hwgen_testbenches::systolic;
use itertools::{Itertools, izip};

/// Amid an instruction, amid a store, and then anywhere.
fn cuts(timed: &Timed, seed: u64) -> Result<Vec<u64>> {
    let trace = &timed.trace;
    let longest = trace.instructions.iter().max_by_key(|cycles| cycles.end - cycles.start);
    let computing = longest.map(|cycles| cycles.start.midpoint(cycles.end));
    let handshakes = Trace::handshakes(&timed.design, [0; 4], &[])?;
    let storing = handshakes.iter().find(|each| each.channel == Channel::WriteData).map(|each| each.cycle - 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let cuts = computing.into_iter().chain(storing).chain(std::iter::repeat_with(|| random.u64(..trace.cycles)));
    Ok(cuts.take(affordable_resets(2 * trace.cycles)).collect())
}

pub fn check(timed: &Timed, job: &Job, reference: &Evaluator, seed: u64) -> Result<()> {
    let design = &timed.design;
    let cuts = cuts(timed, seed)?;
    let frames = job.frames.iter().cycle().take((cuts.len() + 1) * design.batch).cloned().collect_vec();
    let inputs = &timed.pack(&frames);
    let own = systolic::Job {
        design,
        rtl: job.rtl,
        inputs,
        stalls: None,
        cycles: timed.trace.cycles,
        cuts: &cuts,
        waveform: None,
    };
    let run = systolic::run(job.simulator, &own)?;

    let machine = Machine::new(design, &timed.trace);
    let runs = izip!(&run.handshakes, &run.cycles, inputs.chunks(design.region_bytes()[1]));
    for (resets, (measured, &cycles, input)) in runs.enumerate() {
        let simulated = Trace::handshakes(design, run.bases, &machine.rows_looked_up(input)?)?;
        let mut pairs = measured.iter().zip_longest(&simulated).map(|pair| pair.left_and_right());
        if let Some((own, wanted)) = pairs.find(|(own, wanted)| own != wanted) {
            let [own, wanted] = [own, wanted].map(|each| each.map_or("nothing".into(), Handshake::to_string));
            return Err(mismatch(format!(
                "after {resets} resets, m_axi has {own}, where the cycle simulator has {wanted}"
            )));
        }
        if cycles != timed.trace.cycles {
            return Err(mismatch(format!(
                "after {resets} resets, a run takes {cycles} cycles, not {}",
                timed.trace.cycles
            )));
        }
    }
    let wanted = (reference.run)(&frames)?.outputs;
    match timed.unpack(&run.outputs, frames.len()).iter().zip(&wanted).position(|(own, wanted)| own != wanted) {
        Some(frame) => {
            Err(mismatch(format!("after {} resets, the Verilog differs from the reference", frame / design.batch)))
        }
        None => Ok(()),
    }
}

//! Saves a session as a checkpoint, and resumes it from one.

use super::session::Session;
use crate::format::checkpoint::{Checkpoint, Progress, Tensor};
use hwgen_compiler::training::engine::{Area, Engine};
use hwgen_compiler::training::program::{Kernel, Register, WORD};
use hwgen_compiler::{Error, Result};
use std::path::Path;

/// The areas that a checkpoint holds, without their codes.
fn outline(engine: &Engine) -> Vec<(Area, Tensor)> {
    let program = &engine.program;
    let described = engine.areas().into_iter().filter_map(|area| {
        let (name, fraction_bits) = match area {
            Area::Field { parameter, field } => {
                let steps = |kernel: Kernel| matches!(kernel, Kernel::Step { parameter: own, .. } if own == parameter);
                let fractions = engine.instructions.iter().flatten().find(|each| steps(each.kernel))?.fractions;
                (
                    format!("{} {}", program.parameters[parameter].name, program.rule.fields[field].name),
                    vec![fractions[usize::from(field == 0)]],
                )
            }
            Area::Wide(tensor) => {
                let owner = program.parameters.iter().find(|parameter| parameter.target == Some(tensor));
                let statistic = || Some(program.statistics.iter().find(|each| each.tensor == tensor)?.name.clone());
                (
                    owner.map(|owner| format!("{} target", owner.name)).or_else(statistic)?,
                    vec![program.tensors[tensor].fraction.into()],
                )
            }
            Area::Replay => ("replay".into(), Vec::new()),
            Area::Saturations => return None,
        };
        Some((area, Tensor { name, bits: engine.window(area).codes.bits(), fraction_bits, codes: Vec::new() }))
    });
    described.collect()
}

fn kept(engine: &Engine) -> impl Iterator<Item = (Register, Option<i32>)> {
    let settings = engine.program.settings.iter().map(|setting| (setting.register, setting.fraction));
    settings.filter(|(register, _)| {
        use Register::*;
        !matches!(register, Learning | Publish | MemoryBase | MemoryFailed | Samples | SampleWeight)
    })
}

impl Session<'_> {
    pub fn save(&mut self, path: &Path) -> Result<()> {
        let engine = &self.trainer.engine;
        let registers =
            kept(engine).map(|(register, fraction)| Ok((register.name().into(), (self.chip.get(register)?, fraction))));
        let registers = registers.collect::<Result<_>>()?;
        let tensors =
            outline(engine).into_iter().map(|(area, stored)| Ok(Tensor { codes: self.chip.dump(area)?, ..stored }));
        let tensors = tensors.collect::<Result<_>>()?;
        Checkpoint::new(self.progress.clone(), registers, tensors).write(path)
    }

    pub fn resume(&mut self, path: &Path) -> Result<()> {
        let engine = &self.trainer.engine;
        let checkpoint = Checkpoint::read(path)?;
        let foreign = |what: &str| {
            let cause = format!("{} does not belong to this design: they differ in {what:?}", path.display());
            Error::engine_misfit(
                cause,
                "resume on the design that wrote it, or export from that one and build from the export",
            )
        };
        let outline = outline(engine);
        if outline.len() != checkpoint.tensors.len() {
            return Err(foreign("the number of tensors"));
        }
        let observations = checkpoint.registers.get(Register::Observations.name()).map_or(0, |(count, _)| *count);
        let filled = engine.program.replay.filled_words(observations);
        for ((area, own), stored) in outline.into_iter().zip(&checkpoint.tensors) {
            let window = engine.window(area);
            let same = (&own.name, own.bits, &own.fraction_bits) == (&stored.name, stored.bits, &stored.fraction_bits);
            let is_whole = stored.codes.len() == window.words || area == Area::Replay && stored.codes.len() == filled;
            if !same || !is_whole || !stored.codes.iter().all(|&code| window.codes.contains(code)) {
                return Err(foreign(&own.name));
            }
            self.chip.load(area, &stored.codes)?;
        }
        for (register, fraction) in kept(engine) {
            let most = match register {
                Register::Head => engine.program.replay.entries as u32 - 1,
                Register::Rate | Register::ActorRate => i32::MAX as u32,
                _ => fraction.map_or(u32::MAX, |_| WORD.high as u32),
            };
            let stored =
                checkpoint.registers.get(register.name()).filter(|(code, own)| *own == fraction && *code <= most);
            self.chip.set(register, stored.ok_or_else(|| foreign(register.name()))?.0)?;
        }
        self.progress = Progress { steps: checkpoint.progress.steps.min(u64::MAX / 4), ..checkpoint.progress };
        self.chip.set(Register::Publish, 1)
    }
}

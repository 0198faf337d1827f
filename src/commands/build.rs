use super::positive;
use crate::compile::compile;
use crate::folder;
use crate::report::{Report, StageReport};
use crate::tables::{count, label, say, table, with_spinner};
use hwgen_compiler::design::Technology;
use hwgen_compiler::device::{Device, Family};
use hwgen_compiler::plan::Goal;
use hwgen_compiler::{Context, Error, Result, onnx};
use itertools::Itertools;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Verilog,
}

#[derive(clap::Args)]
pub struct Build {
    /// A QDQ, QLinear or QONNX model
    model: PathBuf,
    /// What to generate
    #[arg(long, value_enum, default_value = "verilog")]
    target: Target,
    /// The design folder [default: generated/<model name>]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Build the cheapest design with at most N cycles per frame
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "fps")]
    cycles: Option<u64>,
    /// Build the cheapest design with at least N frames per second
    #[arg(long, value_name = "N", value_parser = positive)]
    fps: Option<f64>,
    /// Build the fastest design with at most N multipliers [default, with no other goal: 64]
    #[arg(long, value_name = "N")]
    multipliers: Option<u64>,
    /// The part that the design must fit, such as xc7z020. With no other goal: the fastest design that does
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// The clock to pipeline for [default: 200; 100 on ECP5; 24 on iCE40]
    #[arg(long, value_name = "MHZ", value_parser = positive)]
    clock: Option<f64>,
    /// Multiply in logic
    #[arg(long)]
    no_dsp: bool,
    /// Print report.json instead of the table
    #[arg(long)]
    json: bool,
}

impl Build {
    pub fn run(&self) -> Result<()> {
        let (goal, name) = (self.goal()?, self.model.file_stem().unwrap_or_default());
        let path = self.output.clone().unwrap_or_else(|| Path::new("generated").join(name));
        folder::check_destination(&path)?;
        let source = onnx::read(&self.model)?;
        let report = with_spinner("Compiling", || {
            let compiled = compile(&source, &name.to_string_lossy(), goal).within(|| self.model.display())?;
            folder::write(&path, &source, &compiled)
        })?;
        say(if self.json { serde_json::to_string(&report).map_err(Error::internal)? } else { summary(&report, &path) });
        Ok(())
    }

    fn goal(&self) -> Result<Goal> {
        let device = self.device.as_deref().map(Device::named).transpose()?;
        let family = device.map_or(Family::Series7, |device| device.family);
        let clock_mhz = self.clock.unwrap_or(family.default_clock_mhz());
        if !(0.001..=2000.0).contains(&clock_mhz) {
            return Err(Error::new(format!("no FPGA runs at {clock_mhz} MHz"), "give --clock in MHz, such as 200"));
        }
        let cycles = self.cycles.or(self.fps.map(|fps| (clock_mhz * 1e6 / fps) as u64));
        Ok(Goal {
            cycles,
            multipliers: self.multipliers,
            device,
            technology: Technology { family, clock_mhz },
            use_dsp: !self.no_dsp,
        })
    }
}

fn summary(report: &Report, path: &Path) -> String {
    let layers = report.stages.iter().filter(|stage| stage.kind != "output").chunk_by(|stage| &stage.layer);
    let rows = layers.into_iter().map(|(layer, stages)| {
        let stages = stages.collect_vec();
        let total = |part: fn(&StageReport) -> u64| count(stages.iter().map(|stage| part(stage)).sum());
        let cycles = stages.iter().map(|stage| stage.cycles).max().unwrap_or(0);
        [
            label(layer),
            stages[stages.len() - 1].kind.into(),
            count(cycles),
            total(|stage| stage.multipliers),
            total(|stage| stage.memory.weights.bits + stage.memory.tables.bits),
            total(|stage| stage.memory.line_buffers.bits + stage.memory.fifos.bits),
            total(|stage| stage.resources.bram18),
            if cycles == report.interval_cycles { "<- bottleneck" } else { "" }.into(),
        ]
    });
    let (used, header) =
        (report.resources, ["layer", "kind", "cycles", "multipliers", "ROM bits", "buffer bits", "block RAMs", ""]);
    [
        table(header, 2, rows),
        String::new(),
        format!(
            "Interval   {} cycles: {:.1} frames per second at {} MHz",
            count(report.interval_cycles),
            report.frames_per_second,
            report.clock_mhz
        ),
        format!(
            "Latency    {} cycles: {:.2} us",
            count(report.latency_cycles),
            report.latency_cycles as f64 / report.clock_mhz
        ),
        format!("Work       {} multiply-accumulates on {} multipliers", count(report.macs), count(report.multipliers)),
        format!(
            "Estimated  {} LUTs, {} flip-flops, {} DSPs, {} block RAMs",
            count(used.lut),
            count(used.ff),
            count(used.dsp),
            count(used.bram18)
        ),
        format!("Wrote      {0}, with top module {1}. Check it with `hwgen verify {0}`", path.display(), report.top),
    ]
    .join("\n")
}

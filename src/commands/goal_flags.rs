//! The flags that say how fast and how large a design may be.

use super::positive;
use crate::config::Config;
use hwgen_compiler::design::Technology;
use hwgen_compiler::device::{Device, Family};
use hwgen_compiler::plan::Goal;
use hwgen_compiler::{Error, Result};

#[derive(clap::Args)]
pub struct GoalFlags {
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
}

impl GoalFlags {
    /// The file's settings, with these over them.
    pub fn over(&self, mut file: Config) -> Config {
        if self.cycles.or(self.multipliers).is_some() || self.fps.is_some() {
            (file.cycles, file.fps, file.multipliers) = (self.cycles, self.fps, self.multipliers);
        }
        Config {
            device: self.device.clone().or(file.device),
            clock: self.clock.or(file.clock),
            no_dsp: self.no_dsp.then_some(true).or(file.no_dsp),
            ..file
        }
    }

    pub fn goal(&self) -> Result<Goal> {
        goal(&self.over(Config::default()))
    }
}

pub fn goal(config: &Config) -> Result<Goal> {
    let device = config.device.as_deref().map(Device::named).transpose()?;
    let family = device.map_or(Family::Series7, |device| device.family);
    let clock_mhz = config.clock.unwrap_or(family.default_clock_mhz());
    if !(0.001..=2000.0).contains(&clock_mhz) {
        return Err(Error::new(format!("no FPGA runs at {clock_mhz} MHz"), "give --clock in MHz, such as 200"));
    }
    let cycles = config.cycles.into_iter().chain(config.fps.map(|fps| (clock_mhz * 1e6 / fps) as u64)).min();
    let (technology, use_dsp) = (Technology { family, clock_mhz }, config.no_dsp != Some(true));
    Ok(Goal { cycles, multipliers: config.multipliers, device, technology, use_dsp })
}

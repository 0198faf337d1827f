//! The hardware that a configuration asks for.

use super::Config;
use crate::format::Stored;
use crate::format::platform::Platform;
use hwgen_compiler::streaming::plan::BUS_WIDTHS;
use hwgen_compiler::target::{Goal, Parts, Technology};
use hwgen_compiler::{Error, Result};

const DMA_BUS_WIDTH: usize = 64;

impl Config {
    pub fn platform(&self) -> Result<Platform> {
        Platform::find(self.device.as_deref(), self.board.as_deref(), self.clock)
    }

    pub fn goal(&self) -> Result<Goal> {
        let platform = self.platform()?;
        let (device, family, (clock_mhz, _)) = (platform.room(self.has_pace()), platform.family(), platform.clock()?);
        let bus_width = self.bus_width.or(platform.has_dma().then_some(DMA_BUS_WIDTH));
        if let Some(width) = self.bus_width.filter(|width| !BUS_WIDTHS.contains(width)) {
            return Err(Error::bad_setting(format!("a bus of {width} bits is not supported"), "give 32, 64 or 128"));
        }
        if let Some(fps) = self.fps.filter(|fps| fps.is_nan() || *fps <= 0.0) {
            return Err(Error::bad_setting(format!("{fps} frames per second is no goal"), "give a number above zero"));
        }
        let cycles = self.cycles.into_iter().chain(self.fps.map(|fps| (clock_mhz * 1e6 / fps) as u64)).min();
        if cycles.is_some() && self.stage_cycles.is_some() {
            return Err(Error::bad_setting("stage_cycles is given beside cycles or fps", "keep one of them"));
        }
        let cycles = cycles.or(self.stage_cycles);
        let technology = Technology { family, clock_mhz, pipelined_mhz: platform.pipelined_mhz(clock_mhz) };
        let use_dsp = self.no_dsp != Some(true);
        let Self { latency, multipliers, .. } = *self;
        Ok(Goal { cycles, latency, multipliers, device, parts: self.parts()?, technology, use_dsp, bus_width })
    }

    /// `None` for one part.
    fn parts(&self) -> Result<Option<Parts>> {
        let usual = Parts::default();
        let parts = Parts {
            count: self.parts.unwrap_or(usual.count),
            split: self.split.map_or(usual.split, Stored::load),
            link_width: self.link_width.unwrap_or(usual.link_width),
            link_delay: self.link_delay.unwrap_or(usual.link_delay),
        };
        if self.parts.is_none() && (self.split.is_some() || self.link_width.is_some() || self.link_delay.is_some()) {
            return Err(Error::bad_setting(
                "--split, --link-width and --link-delay describe several parts",
                "add --parts",
            ));
        }
        if parts.count > 1 && self.board.is_some() {
            return Err(Error::bad_setting(
                "--board builds the top level of one part, with no links to others",
                "give --device in its place, or leave out --parts",
            ));
        }
        if !parts.are_within_limits() {
            let Parts { count, link_width, link_delay, .. } = parts;
            let ((narrowest, widest), (least, most)) =
                (Parts::LINK_WIDTHS.into_inner(), Parts::LINK_DELAYS.into_inner());
            return Err(Error::bad_setting(
                format!("{count} parts with links of {link_width} bits and {link_delay} cycles cannot be built"),
                format!(
                    "give --parts 1 to {}, a --link-width of {narrowest} to {widest} in whole bytes, and a --link-delay of {least} to {most}",
                    Parts::MOST
                ),
            ));
        }
        Ok((parts.count > 1).then_some(parts))
    }

    /// Only a streaming design has ports and weights to choose.
    pub fn check_is_not_for_streaming(&self, cure: &str) -> Result<()> {
        if !self.state.is_empty() {
            return Err(Error::bad_setting(
                "only a streaming design keeps a --state",
                "leave out --arch systolic or --train",
            ));
        }
        if self.parts()?.is_some() {
            return Err(Error::bad_setting(
                "only a streaming design is spread over --parts",
                "leave out --arch systolic or --train",
            ));
        }
        if self.latency.is_some() {
            return Err(Error::bad_setting(
                "only a streaming design takes a goal of --latency",
                "leave it out; a systolic engine takes --max-latency",
            ));
        }
        match self.bus_width.is_some() || self.writable_weights == Some(true) {
            true => Err(Error::bad_setting("--bus-width and --writable-weights are for streaming designs", cure)),
            false => Ok(()),
        }
    }
}

//! The AXI4-Lite registers.

use super::words::WORD;

/// Each is at four times its number. The numbers are a promise to users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Busy,
    Learning,
    Rate,
    Random,
    Updates,
    Publish,
    Space,
    Address,
    Data,
    ActorRate,
    Gamma,
    Tau,
    Noise,
    RewardScale,
    RandomSteps,
    Observations,
    Head,
    MemoryBase,
    MemoryFailed,
    Samples,
    SampleWeight,
}

impl Register {
    pub const COUNT: usize = Self::SampleWeight as usize + 1;

    pub fn name(self) -> &'static str {
        const NAMES: [&str; Register::COUNT] = [
            "busy",
            "learning",
            "rate",
            "random",
            "updates",
            "publish",
            "space",
            "address",
            "data",
            "actor_rate",
            "gamma",
            "tau",
            "noise",
            "reward_scale",
            "random_steps",
            "observations",
            "head",
            "memory_base",
            "memory_failed",
            "samples",
            "sample_weight",
        ];
        NAMES[self as usize]
    }
}

/// A register that a program uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting {
    pub register: Register,
    pub reset: u32,
    /// For a fixed-point operand.
    pub fraction: Option<i32>,
}

impl Setting {
    pub fn whole(register: Register, reset: u32) -> Self {
        Self { register, reset, fraction: None }
    }

    /// The code of an operand, if it fits.
    pub fn code(fraction: i32, value: f64) -> Option<u32> {
        Some(libm::ldexp(value, fraction).round())
            .filter(|code| (0.0..=WORD.high as f64).contains(code))
            .map(|code| code as u32)
    }
}

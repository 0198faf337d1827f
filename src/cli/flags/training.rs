//! The flags that shape a training engine.

use super::numbers::positive;
use crate::flow::training::{EngineOptions, SupervisedOptions};
use hwgen_compiler::optimizer::Settings;
use hwgen_compiler::training::program::Loss;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LossName {
    CrossEntropy,
    Mse,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Training")]
pub struct TrainerFlags {
    /// Ranges are at least so many times what calibration reaches [default: 8]
    #[arg(long, value_name = "X", value_parser = positive)]
    headroom: Option<f64>,
    /// Parameters that are updated in each cycle [default: as many as pay for their area]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    update_lanes: Option<u16>,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Training")]
pub struct SupervisedFlags {
    /// [default: mse if the data has only targets, else cross-entropy]
    #[arg(long, value_enum)]
    loss: Option<LossName>,
    /// Samples in one update [default: 16], or frames that share a systolic engine's weight loads [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    pub batch: Option<u32>,
    /// Layers or weight tensors that do not learn
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    freeze: Vec<String>,
    /// Freeze all but the last N layers
    #[arg(long, value_name = "N")]
    train_last: Option<usize>,
    /// BatchNorms use each batch's statistics, learn their scales and shifts, and keep running statistics
    #[arg(long)]
    learn_batchnorm: bool,
    #[command(flatten)]
    engine: TrainerFlags,
}

impl TrainerFlags {
    pub fn options(&self) -> EngineOptions {
        EngineOptions { headroom: self.headroom, update_lanes: self.update_lanes.map(Into::into), ..Default::default() }
    }
}

impl SupervisedFlags {
    pub fn options(&self, optimizer: Settings) -> SupervisedOptions {
        SupervisedOptions {
            loss: self.loss.map(|name| if name == LossName::Mse { Loss::Mse } else { Loss::CrossEntropy }),
            other_losses: Vec::new(),
            batch: self.batch.map(|batch| batch as usize),
            freeze: self.freeze.clone(),
            train_last: self.train_last,
            learn_batchnorm: self.learn_batchnorm,
            engine: self.engine.options(),
            ..SupervisedOptions::new(optimizer)
        }
    }

    /// The systolic engine takes `--batch` too.
    pub fn has_more_than_a_batch(&self) -> bool {
        *self != Self { batch: self.batch, ..Self::default() }
    }
}

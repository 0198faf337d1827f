use super::flags::{AgentFlags, EngineName, EnvironmentFlags, ScalingFlags};
use super::output::{Output, say};
use crate::data::test_set;
use crate::flow::training::Training;
use crate::flow::training::train::{Epoch, Experience, Milestone, Request, train};
use crate::flow::{Accelerator, Engine, Venue};
use crate::format::Folder;
use crate::format::checkpoint::Schedule;
use crate::link::Address;
use crate::tables::count;
use hwgen_compiler::{Error, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("world").required(true)))]
pub struct Train {
    /// A design folder from `build --train` or `ddpg`
    #[arg(value_name = "DIR")]
    design: PathBuf,
    /// Inputs with labels or targets: a .npz or .csv file, a folder of images for each class, or MNIST's or CIFAR-10's files
    #[arg(long, value_name = "FILE", group = "world")]
    data: Option<PathBuf>,
    /// More of the same, on which loss and accuracy are measured after each epoch
    #[arg(long, value_name = "FILE", requires = "data")]
    test: Option<PathBuf>,
    /// Learn this model's answers to the inputs, which then need no labels
    #[arg(long, value_name = "MODEL", requires = "data")]
    teacher: Option<PathBuf>,
    #[command(flatten)]
    scaling: ScalingFlags,
    /// So many more passes over the data [default: 1]
    #[arg(long, value_name = "N", requires = "data", conflicts_with = "steps")]
    epochs: Option<u32>,
    /// So many more batches, or steps of the environment [default for an agent: 15000]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Take the samples in a new order in each epoch
    #[arg(long, requires = "data")]
    shuffle: bool,
    /// End each epoch with the samples that fill no whole batch
    #[arg(long, requires = "data")]
    last_batch: bool,
    /// The seed of rounding, dropout, shuffling, noise and the environment [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[arg(long, value_enum, default_value = "cycle")]
    engine: EngineName,
    /// Train on the board at this serial port, which must hold the design
    #[arg(long, value_name = "PATH", conflicts_with = "engine")]
    port: Option<PathBuf>,
    /// The learning rate [default: as built]
    #[arg(long, value_name = "R")]
    lr: Option<f64>,
    /// Change the rate after each epoch: step:EPOCHS:FACTOR, or cosine:EPOCHS
    #[arg(long, value_name = "SCHEDULE", requires = "data")]
    lr_schedule: Option<Schedule>,
    /// Write the trained model, or the actor, as ONNX
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Write the learning curve as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Keep the whole state in this file, as the run goes and at its end
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Go on from a checkpoint, with its seed and settings unless flags give others
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    #[command(flatten)]
    shown: Output,
    #[command(flatten)]
    environment: EnvironmentFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Train {
    pub fn run(&self) -> Result<()> {
        let folder = Folder::open(&self.design)?;
        let machine = Training::open(&folder)?;
        let scaling = self.scaling.for_design(&folder)?;
        let mut environment = self.environment.choice().map(|choice| choice.open()).transpose()?;
        let test = self.test.as_deref().map(test_set);
        let experience = match (&self.data, &mut environment) {
            (Some(data), _) => Experience::Files {
                data: scaling.of(data),
                test: test.as_ref().map(|test| scaling.of(test)),
                teacher: self.teacher.as_deref(),
            },
            (None, Some(environment)) => Experience::Environment(&mut **environment),
            (None, None) => return Err(Error::internal("neither data nor an environment is given")),
        };
        let request = Request {
            epochs: self.epochs.map(Into::into),
            steps: self.steps.map(Into::into),
            shuffle: self.shuffle,
            last_batch: self.last_batch,
            schedule: self.lr_schedule,
            seed: self.seed,
            lr: self.lr,
            registers: self.agent.registers(),
            resume: self.resume.as_deref(),
            checkpoint: self.checkpoint.as_deref(),
            export: self.export.as_deref(),
            plot: self.plot.as_deref(),
        };
        request.check_outputs(&folder, &experience)?;
        let rtl = folder.rtl();
        let mut tell = |milestone: &Milestone| {
            if self.shown.json { eprintln!("{}", line(milestone)) } else { say(line(milestone)) }
        };
        let venue = match &self.port {
            Some(port) => Venue::Board(Address { port, folder: &folder }),
            None => Engine::from(self.engine).backend(&rtl).into(),
        };
        let trained = train(&machine, venue, experience, &request, &mut tell)?;
        let clock = folder.header.clock_mhz;
        let took = trained.cycles.map(|cycles| {
            format!("; this run took {} cycles, {:.3} s at {clock} MHz", count(cycles), cycles as f64 / clock / 1e6)
        });
        self.shown.show(&trained, || format!("Trained    {} steps{}", count(trained.steps), took.unwrap_or_default()))
    }
}

fn line(milestone: &Milestone) -> String {
    match *milestone {
        Milestone::Epoch(Epoch { epoch, loss, test_loss, test_accuracy }) => {
            let tested = test_loss.map(|loss| format!("  test loss {loss:.5}")).unwrap_or_default();
            let accuracy =
                test_accuracy.map(|accuracy| format!("  accuracy {:.2}%", 100.0 * accuracy)).unwrap_or_default();
            format!("Epoch {:>4}  loss {loss:.5}{tested}{accuracy}", (epoch * 100.0).round() / 100.0)
        }
        Milestone::Episode { number, step, total_reward } => {
            format!("Episode {number:>4}  step {:>7}  return {total_reward:.1}", count(step))
        }
    }
}

//! The commands. Their names and flags are a promise to users.

mod build;
mod build_summary;
mod build_systolic;
mod build_trainer;
mod compare;
mod ddpg;
mod environment_flags;
mod goal_flags;
mod optimizer;
mod optimizer_flags;
mod sim;
mod sim_systolic;
mod study;
mod synth;
mod systolic_flags;
mod train;
mod trained;
mod vectors;
mod verify;

use hwgen_compiler::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile an ONNX model to a design folder
    Build(Box<build::Build>),
    /// Build a streaming unit that updates parameters from gradients
    Optimizer(Box<optimizer::Optimizer>),
    /// Build a DDPG agent that acts and learns on the chip
    Ddpg(Box<ddpg::Ddpg>),
    /// Train with a design, on data or in an environment
    Train(Box<train::Train>),
    /// Train a model with every optimizer, and compare accuracy and cost
    Compare(Box<compare::Compare>),
    /// Run data through a design, and report its cycles and memory
    Sim(sim::Sim),
    /// Check that the model, the reference, the cycle simulator and the Verilog agree
    Verify(verify::Verify),
    /// Run Yosys on a design, and compare its resources with the estimates
    Synth(synth::Synth),
    /// Compare a plain schedule of the systolic engine with the co-designed one, step by step
    Study(study::CoDesign),
    /// Quantize and pack inputs into one .hex file for each input port
    Encode(vectors::Encode),
    /// Unpack one .hex file for each output port into the model's outputs
    Decode(vectors::Decode),
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Build(build) => build.run(),
            Self::Optimizer(optimizer) => optimizer.run(),
            Self::Ddpg(ddpg) => ddpg.run(),
            Self::Train(train) => train.run(),
            Self::Compare(compare) => compare.run(),
            Self::Sim(sim) => sim.run(),
            Self::Verify(verify) => verify.run(),
            Self::Synth(synth) => synth.run(),
            Self::Study(study) => study.run(),
            Self::Encode(encode) => encode.run(),
            Self::Decode(decode) => decode.run(),
        }
    }
}

fn positive(text: &str) -> std::result::Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or_else(|| "it must be a number above zero".into())
}

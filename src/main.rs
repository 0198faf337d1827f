use clap::Parser;
use hwgen::commands::Command;
use std::process::ExitCode;

/// Compiles neural networks to verified, portable Verilog.
#[derive(Parser)]
#[command(name = "hwgen", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match Arguments::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

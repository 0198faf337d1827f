//! Finds and runs outside programs.

use hwgen_compiler::{Error, Result};
use std::process::{Command, Stdio};

pub struct Tool {
    program: &'static str,
    name: &'static str,
    debian: &'static str,
    homebrew: &'static str,
}

impl Tool {
    pub const VERILATOR: Self =
        Self { program: "verilator", name: "Verilator 5", debian: "verilator g++ make", homebrew: "verilator" };
    pub const MAKE: Self = Self { program: "make", name: "make", debian: "g++ make", homebrew: "make" };
    pub const ICARUS: Self =
        Self { program: "iverilog", name: "Icarus Verilog", debian: "iverilog", homebrew: "icarus-verilog" };
    pub const VVP: Self = Self { program: "vvp", ..Self::ICARUS };
    pub const YOSYS: Self = Self { program: "yosys", name: "Yosys", debian: "yosys", homebrew: "yosys" };

    pub fn command(&self) -> Result<Command> {
        which::which(self.program).map(Command::new).map_err(|_| {
            Error::new(
                format!("{} is missing: there is no `{}` on the PATH", self.name, self.program),
                format!("install it with `apt install {}` or `brew install {}`", self.debian, self.homebrew),
            )
        })
    }
}

/// Runs a command, and returns its standard output. If it fails, the error holds the start of what it said.
pub fn output(name: &str, command: &mut Command) -> Result<String> {
    let cure = "if rtl/ was edited, correct it or build the design again";
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::new(format!("cannot run {name}: {error}"), "check that it is installed"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let start: String =
        said.lines().take(12).map(|line| format!("\n    {}", line.chars().take(300).collect::<String>())).collect();
    Err(Error::new(format!("{name} failed ({}):{start}", output.status), cure))
}

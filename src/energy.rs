//! The user's table of energy costs, and how an estimate is shown.

use hwgen_compiler::energy::{Costs, Energy};
use hwgen_compiler::{Error, Result};
use std::path::PathBuf;

const FORMAT: i64 = 1;
const KEYS: &str = "give picojoules from 0 to 1e6 for any of multiply_8_by_8, add_32, on_chip_64 and dram_64";

#[derive(clap::Args)]
pub struct EnergyFlags {
    /// A TOML file of picojoules per operation, for the energy model [default: those of a 45 nm ASIC]
    #[arg(long, value_name = "FILE")]
    energy_costs: Option<PathBuf>,
}

impl EnergyFlags {
    pub fn costs(&self) -> Result<Costs> {
        let Some(path) = &self.energy_costs else { return Ok(Costs::default()) };
        let text = std::fs::read_to_string(path).map_err(|error| Error::io("read", path, error))?;
        let refuse = |why: &str| Error::new(format!("{} is no table of energy costs: {why}", path.display()), KEYS);
        let mut table: toml::Table =
            toml::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| refuse(error.message()))?;
        if table.remove("format").is_some_and(|format| format.as_integer() != Some(FORMAT)) {
            return Err(refuse(&format!("this hwgen reads format {FORMAT}")));
        }
        let costs: Costs = table.try_into().map_err(|error| refuse(error.message()))?;
        if costs.is_well_formed() { Ok(costs) } else { Err(refuse("a cost is out of range")) }
    }
}

/// In the unit that leaves one to three digits before the point.
pub fn joules(picojoules: u64) -> String {
    let thousands = (picojoules.max(1).ilog10() / 3).min(4);
    let unit = ["pJ", "nJ", "uJ", "mJ", "J"][thousands as usize];
    format!("{:.*} {unit}", if thousands == 0 { 0 } else { 2 }, picojoules as f64 / 1000f64.powi(thousands as i32))
}

/// The line of a summary. `per` is "frame" or "step".
pub fn line(energy: &Energy, per: &str) -> String {
    let [total, compute, on_chip, dram] =
        [energy.total_pj, energy.compute_pj, energy.on_chip_pj, energy.dram_pj].map(joules);
    format!(
        "Energy     {total} per {per}, modelled and not measured: {compute} compute, {on_chip} on chip, {dram} DRAM"
    )
}

//! From a planned machine to its report and the files of its folder.

use super::accelerator::{Accelerator, Figures, Identity, Sample};
use super::shell::{Attached, attach};
use crate::data::stimulus;
use crate::format::files::{DRIVER, Files, PAGE, REPORT, RTL, SYNTHESIS, Texts, below};
use crate::format::platform::Platform;
use crate::format::report::{Compression, GENERATOR, Header, HostModel, Report};
use crate::format::{FORMAT, Stored};
use crate::{driver, page};
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::{Error, Result};
use hwgen_testbenches::synthesis::{Target, vivado_scripts};

const SAMPLE_FRAMES: usize = 2;
/// Where a frame has more elements on its ports, or more multiplications, one frame is sample enough.
const LARGE_FRAME: usize = 1 << 22;
const LONG_FRAME: u64 = 1 << 28;

/// A design that is whole, and not yet written.
pub struct Built {
    pub machine: Box<dyn Accelerator>,
    pub report: Report,
    pub files: Files,
}

/// What a design has that is not its machine's.
#[derive(Default)]
pub struct Extras {
    pub costs: Costs,
    pub compression: Option<Compression>,
    /// The Verilog of hardware that was built before, in place of the machine's own.
    pub rtl: Option<Texts>,
    pub files: Files,
    pub host_models: Vec<HostModel>,
    pub platform: Platform,
    /// With `rtl`, what its board had.
    pub attached: Option<Attached>,
}

pub fn assemble(machine: Box<dyn Accelerator>, extras: Extras) -> Result<Built> {
    let Extras { costs, compression, rtl, mut files, host_models, platform, attached } = extras;
    let (figures, (rtl, sample)) = rayon::join(
        || machine.figures(),
        || rayon::join(|| rtl.map_or_else(|| machine.emit(), Ok), || sample(&*machine)),
    );
    let rtl = rtl?;
    let attached = attached.map_or_else(|| attach(&*machine, &rtl, &platform), |own| Ok(Some(own)))?;
    let (board, board_files) = attached.map(|own| (own.report, own.files)).unzip();
    files.extend(board_files.into_iter().flatten().chain(platform.files()?));
    let figures = figures?;
    let views = machine.describe(&figures, costs)?;
    let header = header(machine.identity(), &figures);
    let report = Report {
        frames_per_second: header.clock_mhz * 1e6 / header.interval_cycles as f64,
        header,
        energy: Stored::store(&costs.energy(figures.activity)),
        details: views.details,
        compression,
        host_models,
        board,
    };
    files.extend(below(RTL, rtl));
    files.extend(machine.files(&sample?)?);
    files.extend(below(DRIVER, driver::files(&machine.identity().name, &report.header, &views.driver)?));
    files.extend(below(SYNTHESIS, vivado_scripts(&synthesis_target(&report.header), platform.part.as_ref())));
    let parts = report.details.parts();
    for part in parts.iter().flat_map(|own| own.parts.iter().chain(&own.hub)) {
        let target = Target { top: part.top.clone(), ..synthesis_target(&report.header) };
        let script = vivado_scripts(&target, platform.part.as_ref()).remove("vivado.tcl");
        files
            .extend(below(SYNTHESIS, script.map(|script| (format!("{}.tcl", part.top), script)).into_iter().collect()));
    }
    let room = platform.device.map(|device| device.times(parts.map_or(1, |own| own.parts.len())));
    files.insert(PAGE.into(), page::html(&report, views.page, room)?.into_bytes());
    files.insert(REPORT.into(), (serde_json::to_string_pretty(&report).map_err(Error::internal)? + "\n").into_bytes());
    Ok(Built { machine, report, files })
}

fn header(Identity { kind, top, technology, device, .. }: Identity, figures: &Figures) -> Header {
    Header {
        format: FORMAT,
        generator: GENERATOR.into(),
        kind,
        top,
        family: Stored::store(&technology.family),
        device,
        clock_mhz: technology.clock_mhz,
        latency_cycles: figures.latency_cycles,
        interval_cycles: figures.interval_cycles,
        macs: figures.macs,
        multipliers: figures.multipliers,
        resources: Stored::store(&figures.resources),
    }
}

pub fn synthesis_target(header: &Header) -> Target {
    Target {
        top: header.top.clone(),
        family: header.family.load(),
        device: header.device.clone(),
        clock_mhz: header.clock_mhz,
    }
}

/// No design is written on which the reference and the cycle simulator are seen to differ.
fn sample(machine: &dyn Accelerator) -> Result<Sample> {
    let host = machine.host();
    let elements: usize = host.inputs.iter().chain(&host.outputs()).map(|tensor| tensor.elements()).sum();
    let reference = machine.evaluator(true)?;
    let is_large = elements > LARGE_FRAME || reference.macs > LONG_FRAME;
    // Only a second frame shows a state.
    let frames = if is_large && host.states.is_empty() { 1 } else { SAMPLE_FRAMES };
    let inputs: Vec<_> = stimulus::seeded(host, frames, 0).iter().map(machine.encoder()).collect();
    let (wanted, simulated) = rayon::join(|| (reference.run)(&inputs), || (machine.evaluator(false)?.run)(&inputs));
    let outputs = wanted?.outputs;
    if outputs != simulated?.outputs {
        return Err(Error::internal("the design does not compute what the reference does"));
    }
    Ok(Sample { inputs, outputs })
}

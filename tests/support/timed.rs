//! Whole-process time and memory, for the benchmarks.

use super::cli::Scratch;
use std::time::Instant;
use wait4::Wait4;

/// The least seconds of so many runs of the command, and the most megabytes.
pub fn measure(scratch: &Scratch, arguments: &[&str], runs: usize) -> (f64, f64) {
    let run = |_| {
        let start = Instant::now();
        #[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
        let used = scratch.command(arguments).stdout(std::process::Stdio::null()).spawn().unwrap().wait4().unwrap();
        assert!(used.status.success(), "{arguments:?}");
        (start.elapsed().as_secs_f64(), used.rusage.maxrss as f64 / 1e6)
    };
    (0..runs).map(run).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap()
}

/// The paths given after `cargo bench --bench NAME --`.
pub fn given_paths() -> Vec<std::path::PathBuf> {
    std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"))
        .map(|path| std::path::absolute(path).unwrap())
        .collect()
}

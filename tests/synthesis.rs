//! Designs through Yosys and nextpnr.

mod support;

use support::cli::{Scratch, TINY};

#[test]
fn synth_puts_the_cells_beside_the_estimates() {
    let scratch = Scratch::new();
    let report = scratch.json(&["build", TINY, "-o", "design", "--multipliers", "2"]);
    // Any kind of design will do, so its other files are not read.
    std::fs::remove_file(scratch.path("design/design.json")).unwrap();
    let found = scratch.json(&["synth", "design"]);
    assert_eq!(found["estimated"]["lut"], report["resources"]["lut"]);
    assert_eq!(found["synthesized"]["dsp"], report["resources"]["dsp"]);
    assert!(found["synthesized"]["lut"].as_u64().unwrap() > 50, "{found}");
    assert!((1.0..10.0).contains(&found["path"]["ns"].as_f64().unwrap()), "{found}");
    assert!(report["stages"].as_array().unwrap().iter().any(|stage| stage["name"] == found["path"]["stage"]));

    scratch.refuses(&["synth", "design", "--place"], &["ECP5", "vivado.tcl"]);
    scratch.refuses(&["synth", "nowhere"], &["report.json"]);
    scratch.edit("design/report.json", |report| report.replace("tiny_mlp_top", "top; shell"));
    scratch.refuses(&["synth", "design"], &["module"]);
}

#[test]
fn the_scripts_name_the_clock_and_the_part() {
    let scratch = Scratch::new();
    scratch.run(&["build", TINY, "-o", "design", "--multipliers", "2", "--device", "xc7a35t", "--clock", "125"]);
    let read = |name: &str| std::fs::read_to_string(scratch.path("design/synthesis").join(name));
    assert!(read("clock.sdc").unwrap().contains("-period 8.000"));
    assert!(["xc7a35tcpg236-1", "-top tiny_mlp_top"].iter().all(|word| read("vivado.tcl").unwrap().contains(word)));
    scratch.run(&["build", TINY, "-o", "design", "--multipliers", "2", "--device", "ice40up5k"]);
    assert!(read("clock.sdc").is_ok() && read("vivado.tcl").is_err());
}

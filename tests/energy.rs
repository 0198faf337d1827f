//! The energy model of streaming designs, and the table of costs.

mod support;

use support::cli::{MNIST, Scratch};

#[test]
fn a_streaming_design_pays_for_every_product_and_for_no_dram() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["build", MNIST]).contains("modelled and not measured"));
    let report = scratch.json(&["build", MNIST]);
    let part = |name: &str| report["energy"][name].as_f64().unwrap();
    let per_product = part("compute_pj") / report["macs"].as_f64().unwrap();
    assert!((0.2..0.6).contains(&per_product), "{per_product}");
    assert!(part("on_chip_pj") > 0.0 && part("dram_pj") == 0.0);
    assert_eq!(part("total_pj"), part("compute_pj") + part("on_chip_pj"));

    std::fs::write(scratch.path("costs.toml"), "format = 1\non_chip_64 = 20\n").unwrap();
    let dearer = &scratch.json(&["build", MNIST, "--energy-costs", "costs.toml"])["energy"];
    assert_eq!(dearer["compute_pj"], report["energy"]["compute_pj"]);
    assert!((dearer["on_chip_pj"].as_f64().unwrap() - 2.0 * part("on_chip_pj")).abs() <= 1.0);
}

#[test]
fn a_bad_table_of_costs_is_refused() {
    let scratch = Scratch::new();
    for (text, [cause, cure]) in [
        ("dram = 1", ["unknown", "did you mean `dram_64`"]),
        ("add_32 = -1", ["range", "dram_64"]),
        ("add_32 = nan", ["range", "dram_64"]),
        ("format = 2", ["format 2", "reads format 1"]),
    ] {
        std::fs::write(scratch.path("costs.toml"), text).unwrap();
        scratch.refuses(&["build", MNIST, "--energy-costs", "costs.toml"], &["costs.toml", cause, cure]);
    }
}

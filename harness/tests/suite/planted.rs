//! Both gates, on ONNX Runtime with one planted regression at a time.

use crate::support::{Sandbox, run, script, text, with_packages};

const RARE: &str = "Conv x=1x2x3x1x1 w=2x1x2x1x1 dilations=2,1,1 group=2";
const ALL_INF: &str = "MaxPool x=1x1x1 kernel_shape=1 data=neg-inf";
const WIDE_PAD: &str = "MaxPool x=1x1x4 kernel_shape=2 dilations=3 pads=2,0";

/// Each with a case that shows it, and the verdict of the finding.
const REGRESSIONS: [(&str, &str, &str); 8] = [
    ("refuses-all", RARE, "refuses-valid"),
    ("refuses-conv", RARE, "refuses-valid"),
    ("pad-error", "MaxPool x=1x1x3 kernel_shape=2 pads=1,0", "refuses-valid"),
    ("zero-for-inf", ALL_INF, "wrong"),
    ("hangs", RARE, "hangs"),
    ("crashes", RARE, "crashes"),
    ("takes-gigabytes", RARE, "crashes"),
    ("drops-transposed", "ConvTranspose x=1x1x2 w=1x1x2", "unsupported"),
];

mod full {
    use super::*;

    #[test]
    fn each_planted_regression_turns_both_gates_red() {
        let sandbox = Sandbox::new();
        sandbox.write("planted.py", std::fs::read(script("planted.py")).unwrap());
        let module = |regression: &str| format!("import planted\nprepare = planted.Build({regression:?}).prepare\n");
        sandbox.write("base.py", module("none"));
        let fuzz = |regression: &str, gate: &str, cases: &[&str]| {
            sandbox.write("build.py", module(regression));
            let _ = std::fs::remove_dir_all(sandbox.path("reports"));
            let first: Vec<&str> = cases.iter().flat_map(|case| ["--first", case]).collect();
            // On a busy machine, filling the memory takes long enough to pass for a hang.
            let timeout = if regression == "hangs" { "2s" } else { "60s" };
            let flags = "--strict --cases 1 --ops GlobalMaxPool --jobs 1 --memory 700M -b python:module=build";
            let words = format!("fuzz {flags} --timeout {timeout} {gate}");
            run(with_packages(&sandbox, &words, &first).env("PYTHONDONTWRITEBYTECODE", "1"))
        };
        let (gates, usual) = (["--baseline python:module=base", "--known k.toml"], [ALL_INF, WIDE_PAD, RARE]);
        fuzz("none", "--known none", &usual).expect(1);
        sandbox.convict("accept --all --known k.toml").expect(0);
        gates.iter().for_each(|gate| drop(fuzz("none", gate, &usual).expect(0)));

        for (regression, case, verdict) in REGRESSIONS {
            let gates = match regression {
                // A list has no record of what was run.
                "drops-transposed" => &gates[..1],
                // Each run of it fills the memory, and to either gate it is a crash like the one above.
                "takes-gigabytes" => &gates[1..],
                _ => &gates,
            };
            for gate in gates {
                fuzz(regression, gate, &[case]).expect(1);
                let findings = sandbox.findings("reports/latest");
                let found = findings.iter().any(|one| one["status"] == "new" && text(one, "verdict") == verdict);
                assert!(found, "{regression} {gate}: {findings:#?}");
            }
        }
    }
}

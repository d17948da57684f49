//! SanitizerCoverage, on real compilers and workers.

use crate::support::{Sandbox, backend, case, checkout, eventually, run, text};
use convict::run::RunSettings;
use std::process::{Command, Stdio};

fn blocks(spec: &str, line: &str, traced: bool) -> Vec<u64> {
    let observed = backend(spec).executor().run_one(&case(line).into(), RunSettings { traced, ..RunSettings::ALONE });
    observed.unwrap().coverage.map_or(vec![], |own| own.blocks.iter().map(|&(place, _)| place).collect())
}

#[test]
fn instrumented_code_reports_its_blocks_alike_in_every_worker_and_only_on_request() {
    let sandbox = Sandbox::new();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-fsanitize-coverage=trace-pc,trace-cmp", "-o"]).arg(sandbox.path("own.so"));
    run(compiler.arg(checkout("examples/kernel/pool.c"))).expect(0);
    let kernels = [checkout("examples/kernel/pool.cu"), sandbox.path("own.so")];
    let (plain, padded) = ("AveragePool x=1x1x4 kernel_shape=2", "MaxPool x=1x1x4 kernel_shape=2 pads=1,1 indices");
    for spec in kernels.iter().map(|path| format!("kernel@{}", path.display())).chain(["cuda-host".into()]) {
        let reached = blocks(&spec, plain, true);
        assert!(!reached.is_empty() && reached == blocks(&spec, plain, true), "{spec}");
        assert!(blocks(&spec, padded, true).iter().any(|block| !reached.contains(block)), "{spec}");
        assert!(blocks(&spec, plain, false).is_empty(), "{spec}");
    }
    assert!(blocks("ort", plain, true).is_empty());
}

#[test]
fn coverage_leads_to_a_fault_behind_sizes_that_are_never_generated() {
    let (sandbox, spec) = (Sandbox::new(), format!("kernel@{}:flags=-DFAULT=7", checkout("bench/narrow.c").display()));
    let mut command = sandbox.command("fuzz --time 1h --seed 1 --jobs 1 -b", &[&spec]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let is_found =
        || sandbox.path("reports/latest/findings.json").exists() && !sandbox.findings("reports/latest").is_empty();
    let waited = std::panic::catch_unwind(|| eventually("it is found", is_found));
    child.kill().and_then(|()| child.wait()).unwrap();
    waited.unwrap();
    let found = case(text(&sandbox.findings("reports/latest")[0], "case"));
    assert_eq!(found.x[1..3], [3, 56]);
}

#[test]
fn the_lines_that_no_case_reached_are_named() {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(checkout("examples/kernel/pool.c")).unwrap();
    let start = "int convict_run(const convict_problem *p) {\n";
    let line = source[..source.find(start).unwrap()].lines().count() + 3;
    sandbox.write("pool.c", source.replace(start, &format!("{start}if (p->batch > 99999) {{\nreturn 1;\n}}\n")));
    let out = sandbox.convict("fuzz --cases 1000 -b kernel@pool.c").expect(0).out;
    assert!(out.contains(&format!("No case reached pool.c:{line}.")), "{out}");
    assert!(
        !sandbox
            .convict("fuzz --cases 100 --reports off -b kernel@pool.c:coverage=off")
            .expect(0)
            .out
            .contains("reached")
    );
}

//! `kernel@FILE`: users' own kernels, the host shim, and sanitizers.

use crate::support::{Output, Sandbox, checkout, has_trigger, python, run, text};
use serde_json::Value;
use std::process::Command;

const POOL_C: &str = "examples/kernel/pool.c";
const POOL_CU: &str = "examples/kernel/pool.cu";
const TILED: &str = "harness/tests/suite/kernels/tiled_conv.cu";
const REDUCE: &str = "harness/tests/suite/kernels/reduce.cu";
const PLAIN: &str = "MaxPool x=1x1x3 kernel_shape=2";

/// A sandbox that has `file` as `k.c` or `k.cu`, with each of these texts replaced.
fn edited(file: &str, edits: &[(&str, &str)]) -> Sandbox {
    let (sandbox, mut source) = (Sandbox::new(), std::fs::read_to_string(checkout(file)).unwrap());
    for (from, to) in edits {
        assert!(source.contains(from), "{from}");
        source = source.replace(from, to);
    }
    sandbox.write(&format!("k.{}", file.rsplit('.').next().unwrap()), source);
    sandbox
}

fn agreeing(sandbox: &Sandbox) -> u64 {
    sandbox.store("reports/latest")["backends"][0]["verdicts"]["agrees"].as_u64().unwrap()
}

#[track_caller]
fn only_finding(sandbox: &Sandbox) -> Value {
    let mut findings = sandbox.findings("reports/latest");
    assert_eq!(findings.len(), 1, "{findings:#?}");
    findings.remove(0)
}

/// Exports `finding`, and runs its script with these arguments.
fn repro(sandbox: &Sandbox, finding: &Value, arguments: &[&str]) -> Output {
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    run(python(&[]).arg(sandbox.path("out").join(text(finding, "id")).join("repro.py")).args(arguments))
}

fn line_of(sandbox: &Sandbox, file: &str, words: &str) -> String {
    format!("{file}:{}", sandbox.read(file).lines().position(|line| line.contains(words)).unwrap() + 1)
}

#[test]
fn each_starter_is_right_and_gets_the_cases_that_it_takes() {
    for file in ["new/k.c", "k.cpp", "k.cu"] {
        let sandbox = Sandbox::new();
        sandbox.convict_with("new-kernel", &[file]).expect(0);
        sandbox.convict(&format!("fuzz -b kernel@{file} --cases 2000")).expect(0);
        assert!(agreeing(&sandbox) >= 1600 && sandbox.path(file).with_file_name("convict.h").is_file());
        sandbox.convict_with("new-kernel", &[file]).expect_error("exists already");
    }
}

#[test]
fn the_first_founding_bug_is_one_finding_whose_export_needs_no_convict() {
    let clamps = ["h", "w"].map(|axis| {
        let name = axis.to_uppercase();
        (
            format!("while ({axis}_start < 0) {axis}_start += p.dilation[{name}];"),
            format!("{axis}_start = max({axis}_start, (int64_t)0);"),
        )
    });
    let sandbox = edited(POOL_CU, &clamps.each_ref().map(|(from, to)| (&**from, &**to)));
    sandbox.convict("fuzz -b kernel@k.cu --cases 2000").expect(1);
    let finding = only_finding(&sandbox);
    assert!(has_trigger(&finding, "dilated axis") && has_trigger(&finding, "begin pad"), "{finding}");
    assert!(finding["misreadings"][0].to_string().contains("clamped to 0"), "{finding}");
    assert!(repro(&sandbox, &finding, &[]).expect(1).out.contains("expected"));

    sandbox.convict("accept --all").expect(0);
    sandbox.write("moved/k.cu", sandbox.read("k.cu"));
    sandbox.convict("fuzz -b kernel@moved/k.cu --cases 500 --reports moved").expect(0);
    std::fs::copy(checkout(POOL_CU), sandbox.path("k.cu")).unwrap();
    repro(&sandbox, &finding, &[]).expect(0);
    sandbox.convict("fuzz --baseline kernel@k.cu -b kernel@moved/k.cu --cases 500 --reports worse").expect(1);
}

#[test]
fn an_int_offset_is_found_by_the_large_tier_which_accuses_the_example_of_nothing() {
    let flags = "fuzz -b kernel@k.cu --tier large --cases 40 --memory 8G --timeout 60s";
    let sandbox = edited(POOL_CU, &[]);
    sandbox.convict(flags).expect(0);
    assert!(agreeing(&sandbox) >= 30);
    let sandbox = edited(POOL_CU, &[("x[offset + h * width + w]", "x[(int)(offset + h * width + w)]")]);
    sandbox.convict(flags).expect(1);
    let finding = &sandbox.findings("reports/latest")[0];
    assert_eq!(finding["boundary"]["bits"], 31, "{finding}");
    repro(&sandbox, finding, &[]).expect(1);
}

/// The kernel traps once a million threads have run.
#[test]
fn a_large_grid_runs_only_the_blocks_behind_its_probes_unless_one_is_wrong() {
    let line = "MaxPool x=1x1x16000x16000 kernel_shape=1,1 data=sparse";
    let count = "static int64_t threads; if (++threads > 1000000) __trap();\n    float best = 0;";
    edited(POOL_CU, &[("float best = 0;", count)]).convict_with("run -b kernel@k.cu", &[line]).expect(0);
    let wrong = edited(POOL_CU, &[("float best = 0;", count), ("y[output] = best;", "y[output] = best + 1;")]);
    assert!(wrong.convict_with("run -b kernel@k.cu", &[line]).expect(1).out.contains("__trap"));
}

#[test]
fn a_read_past_the_end_is_named_by_its_line() {
    for (file, name) in [(POOL_C, "k.c"), (POOL_CU, "k.cu")] {
        let sandbox =
            edited(file, &[("const float value = x[", "volatile float ahead = x[1]; const float value = x[")]);
        sandbox.convict(&format!("fuzz -b kernel@{name}:sanitize=on --cases 500 --ops MaxPool")).expect(1);
        let finding = only_finding(&sandbox);
        let start =
            format!("AddressSanitizer at {}: heap-buffer-overflow, READ of size", line_of(&sandbox, name, "ahead"));
        assert!(text(&finding, "message").starts_with(&start), "{finding}");
        assert!(repro(&sandbox, &finding, &[]).expect(1).err.contains("heap-buffer-overflow"));
    }
}

#[test]
fn undefined_behaviour_and_a_stray_write_are_crashes() {
    let sandbox = edited(POOL_C, &[("count++;", "count++; volatile int big = 0x7fffffff + (int)count;")]);
    let ran = sandbox.convict_with("run -b kernel@k.c:sanitize=on", &[PLAIN]).expect(1);
    assert!(
        ran.out.contains(&format!("UBSan at {}: signed integer overflow", line_of(&sandbox, "k.c", "big"))),
        "{}",
        ran.out
    );

    let sandbox = edited(POOL_C, &[("if (p->has_indices)", "((float *)p->y)[output + 1] = 0; if (p->has_indices)")]);
    sandbox.convict("fuzz -b kernel@k.c --cases 50 --ops MaxPool").expect(1);
    let finding = only_finding(&sandbox);
    assert!(text(&finding, "message").starts_with("a write outside"));
    repro(&sandbox, &finding, &[]).expect(1);
    repro(&sandbox, &finding, &[checkout(POOL_C).to_str().unwrap()]).expect(0);
}

#[test]
fn kernels_that_share_memory_pass_and_fail_without_any_one_barrier() {
    for (file, barriers) in [(TILED, &["filled", "used"][..]), (REDUCE, &["cleared"])] {
        let sandbox = edited(file, &[]);
        sandbox.convict("fuzz -b kernel@k.cu --cases 300").expect(0);
        assert!(agreeing(&sandbox) > 250);
        sandbox.convict("fuzz -b kernel@k.cu:sanitize=on --cases 60").expect(0);
        for barrier in barriers {
            let sandbox = edited(file, &[(&format!("__syncthreads();  // {barrier}"), "")]);
            sandbox.convict("fuzz -b kernel@k.cu --cases 60").expect(1);
            repro(&sandbox, &sandbox.findings("reports/latest")[0], &[]).expect(1);
        }
    }
}

#[test]
fn what_cuda_would_refuse_or_hang_on_fails_here_too() {
    let (mean, many_images) = ("GlobalAveragePool x=1x1x3", "Conv x=70000x1x1 w=1x1x1");
    for (file, edit, case, message) in [
        (REDUCE, ("THREADS 96", "THREADS 1056"), mean, "more threads in a block"),
        (REDUCE, ("(threads) / 32 * sizeof(float)", "50000"), mean, "more shared memory"),
        (REDUCE, ("const unsigned voters = ", "const unsigned voters = threadIdx.x == 5 ? 0 : "), mean, "deadlock"),
        (TILED, ("TILE = 8", "TILE = 4"), many_images, "along y or z"),
        (TILED, ("inputs[TILE][TILE]", "inputs[2000][TILE]"), "Conv x=1x1x1 w=1x1x1", "more shared memory"),
    ] {
        let ran = edited(file, &[edit]).convict_with("run -b kernel@k.cu", &[case]).expect(1);
        assert!(ran.out.contains(message), "{}", ran.out);
    }
}

#[test]
fn what_does_not_build_or_load_is_named() {
    for (edit, cause) in [
        ("float best = 0 +;", "k.cu:23:"),
        ("float best = __activemask();", "__activemask"),
        ("float best = 0; asm(\"bar.sync 0;\");", "k.cu:23: the host shim lacks inline PTX"),
        ("float absent(); float best = absent();", "undefined symbol"),
    ] {
        edited(POOL_CU, &[("float best = 0;", edit)]).convict_with("run -b kernel@k.cu", &[PLAIN]).expect_error(cause);
    }
    let sandbox = edited(POOL_C, &[("convict_run", "other")]);
    for (spec, cause) in [
        ("kernel@k.c", "no `convict_run`"),
        ("kernel", "needs a file"),
        ("kernel@absent.c", "does not exist"),
        ("kernel@k.py", "no .c, .cpp, .cu or .so"),
        ("kernel@k.so:sanitize=on", "built already"),
        ("kernel@k.c:flags='", "open quote"),
    ] {
        sandbox.convict_with("run -b", &[spec, PLAIN]).expect_error(cause);
    }
}

#[test]
fn flags_and_included_files_reach_the_build_and_a_library_loads_as_it_is() {
    let edits =
        [("#include <math.h>", "#include <math.h>\n#include \"own.h\""), ("best = value;", "best = value + OWN;")];
    let sandbox = edited(POOL_C, &edits);
    let status = |spec: &str| sandbox.convict_with("run -b", &[spec, PLAIN]).status;
    sandbox.write("a folder/own.h", "#define OWN GIVEN\n");
    assert_eq!([0, 5].map(|given| status(&format!("kernel@k.c:flags=-I'a folder' -DGIVEN={given}"))), [0, 1]);
    sandbox.write("a folder/own.h", "#define OWN 0\n");
    assert_eq!(status("kernel@k.c:flags=-I'a folder' -DGIVEN=5"), 0);

    run(Command::new("cc")
        .args(["-shared", "-fPIC", "-fvisibility=hidden", "-o"])
        .arg(sandbox.path("k.so"))
        .arg(checkout(POOL_C)))
    .expect(0);
    assert_eq!(status("kernel@k.so"), 0);
}

#[test]
fn a_runtime_that_was_built_with_a_sanitizer_names_the_line_too() {
    let sandbox = crate::gate::wrapped_ort(&["-DFAULT=STRAY_READ", "-fsanitize=address"]);
    let ran =
        sandbox.convict_with("run --json -b ort@./libonnxruntime.so", &[PLAIN, "MaxPool x=1x1x3"]).expect(1).json();
    let start = format!("AddressSanitizer at {}", line_of(&sandbox, "k.c", "the fault"));
    assert!(text(&ran[0], "message").starts_with(&start) && ran[1]["verdict"] == "agrees", "{ran:?}");
}

//! `kernel@FILE`: users' own kernels, the host shim, and sanitizers.

use crate::support::{Output, Sandbox, checkout, has_trigger, python, run, shared, text};
use serde_json::Value;
use std::process::Command;

const POOL_C: &str = "examples/kernel/pool.c";
const POOL_CU: &str = "examples/kernel/pool.cu";
const TILED: &str = "harness/tests/suite/kernels/tiled_conv.cu";
const REDUCE: &str = "harness/tests/suite/kernels/reduce.cu";
const FAULTS: &str = "harness/tests/suite/kernels/faults.cu";
const IM2COL: &str = "harness/tests/suite/kernels/im2col.cu";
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
fn a_large_grid_runs_only_the_blocks_behind_its_probes_unless_others_may_add_to_a_wrong_one() {
    let line = "MaxPool x=1x1x16000x16000 kernel_shape=1,1 data=sparse";
    let count = "static int64_t threads; if (++threads > 1000000) __trap();\n    float best = 0;";
    edited(POOL_CU, &[("float best = 0;", count)]).convict_with("run -b kernel@k.cu", &[line]).expect(0);
    for (store, words) in [("y[output] = best + 1;", "expected"), ("atomicAdd(y + output, best);", "__trap")] {
        let wrong = edited(POOL_CU, &[("float best = 0;", count), ("y[output] = best;", store)]);
        assert!(wrong.convict_with("run -b kernel@k.cu", &[line]).expect(1).out.contains(words), "{store}");
    }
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
        ("float best = __match_any_sync(1, 1);", "__match_any_sync"),
        ("float absent(); float best = absent();", "undefined symbol"),
    ] {
        edited(POOL_CU, &[("float best = 0;", edit)]).convict_with("run -b kernel@k.cu", &[PLAIN]).expect_error(cause);
    }
    for (call, name) in [("asm(\"bar.sync 0;\");", "inline PTX"), ("cublasCreate(nullptr);", "cublasCreate")] {
        let sandbox = edited(POOL_CU, &[("float best = 0;", &format!("float best = 0; {call}"))]);
        let out = sandbox.convict_with("run -b kernel@k.cu", &[PLAIN]).expect(2).out;
        assert!(out.contains(&format!("k.cu:23: the host shim lacks {name}")), "{out}");
    }
    let sandbox = edited(POOL_C, &[("convict_run", "other")]);
    for (spec, cause) in [
        ("kernel@k.c", "no `convict_run`"),
        ("kernel", "needs a file"),
        ("kernel@absent.c", "does not exist"),
        ("kernel@k.rs", "no .c, .cpp, .cu, .py or .so"),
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

#[test]
fn each_classic_fault_is_named_with_its_line_and_its_fixed_form_is_clean() {
    let sandbox = edited(FAULTS, &[]);
    let faults = [
        "a data race",
        "a data race",
        "a data race",
        "a data race",
        "__launch_bounds__",
        "opted in to",
        "of extern __shared__, which has 4",
        "at byte 12 of sums",
        "a read of unwritten memory",
        "a device pointer in host code",
        "through a host pointer",
        "a misaligned address",
    ];
    let source = sandbox.read("k.cu");
    for (fault, way) in faults.into_iter().zip(1..) {
        let is_its_line =
            |line: &str| line.split("  // ").skip(1).flat_map(|own| own.split(' ')).any(|own| own == way.to_string());
        let line = source.lines().position(is_its_line).unwrap() + 1;
        let spec = format!("kernel@k.cu:coverage=off:flags=-DWAY={way}");
        let found = sandbox.convict_with("run --json -b", &[&spec, "GlobalAveragePool x=1x2x70"]).expect(1).json();
        let message = text(&found[0], "message");
        let has_line = message.contains(&format!("k.cu:{line}")) || message.contains(&format!("line {line} of k.cu"));
        assert!(message.contains(fault) && has_line, "{way}, on line {line}: {message}");
        sandbox.convict_with("fuzz --cases 100 -b", &[&format!("{spec} -DFIXED")]).expect(0);
    }
}

#[test]
fn a_race_names_both_threads_and_the_buffer_and_its_export_shows_it_and_a_stale_read() {
    for (way, words) in [(3, "a data race"), (9, "which nothing has written")] {
        let sandbox = edited(FAULTS, &[]);
        let out = sandbox.convict(&format!("fuzz --cases 30 -b kernel@k.cu:flags=-DWAY={way}")).expect(1).out;
        let finding = only_finding(&sandbox);
        let ran = repro(&sandbox, &finding, &[]).expect(1);
        assert!((ran.out + &ran.err).contains(words), "{way}");
        let is_told = |words: &&str| text(&finding, "message").contains(words);
        let parties = ["thread 0 of block (0,0) writes", "the memory from k.cu:", "thread 0 of block (0,3) reads"];
        assert!(way != 3 || parties.iter().all(is_told) && out.contains("has a data race"), "{out}");
    }
}

#[test]
fn the_shared_kernels_fail_until_they_are_fixed() {
    let (Some(folder), sandbox) = (shared("kernels"), Sandbox::new()) else { return };
    for name in ["host-pointer", "misaligned", "race-blocks", "race-threads", "stale-output", "version-guard"] {
        for (flags, status) in [("", 1), (":flags=-DFIXED", 0)] {
            let spec = format!("kernel@{folder}/{name}.cu:coverage=off{flags}");
            sandbox.convict_with("run -b", &[&spec, "GlobalAveragePool x=1x2x5"]).expect(status);
        }
    }
}

#[test]
fn a_kernel_of_several_files_builds_and_so_does_its_export_once_they_are_gone() {
    for flags in ["-Iparts", "-DLINKED parts/mean.cu"] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "parts/mean.cu",
            "__global__ void mean(float *y) {\n#if CUDART_VERSION >= 12000\n    y[blockIdx.x] = -7;\n#endif\n}\n\
             void launch(float *y, int planes) { mean<<<planes, 1>>>(y); }\n",
        );
        sandbox.write(
            "k.cu",
            "#include \"convict.h\"\n#ifdef LINKED\nvoid launch(float *, int);\n#else\n#include \"mean.cu\"\n#endif\n\
             int convict_accepts(const convict_problem *p) { return p->op == CONVICT_GLOBAL_MAX_POOL && p->dtype == 1; }\n\
             int convict_run(const convict_problem *p) { return launch((float *)p->y, p->batch * p->channels), 0; }\n",
        );
        let out = sandbox.convict_with("fuzz --cases 50 -b", &[&format!("kernel@k.cu:flags={flags}")]).expect(1).out;
        assert!(!out.contains("No case reached"), "{out}");
        let id = text(&sandbox.findings("reports/latest")[0], "id").to_owned();
        sandbox.convict_with("export --to out", &[&id]).expect(0);
        std::fs::remove_dir_all(sandbox.path("parts")).unwrap();
        assert!(run(python(&[]).arg(sandbox.path("out").join(id).join("repro.py"))).expect(1).out.contains("is -7"));
    }
}

#[test]
fn a_kernel_gets_the_layout_that_it_states_and_an_im2col_is_tested_by_itself() {
    for spec in ["kernel@k.cu", "kernel@k.cu:flags=-DALONE"] {
        let sandbox = edited(IM2COL, &[]);
        sandbox.convict_with("fuzz --cases 300 -b", &[spec]).expect(0);
        assert!(agreeing(&sandbox) > 250);
        let right = sandbox.read("k.cu");
        sandbox.write("k.cu", right.replace("tap % p.kernel[W] * p.dilation[W]", "tap % p.kernel[W]"));
        sandbox.convict_with("fuzz --cases 300 -b", &[spec]).expect(1);
        let finding = &sandbox.findings("reports/latest")[0];
        repro(&sandbox, finding, &[]).expect(1);
        sandbox.write("k.cu", right);
        repro(&sandbox, finding, &[]).expect(0);
    }
}

#[test]
fn an_overflow_in_im2col_is_named_by_its_quantity() {
    for flags in ["-DCOUNT=int -DALONE", "-DCOUNT=int"] {
        let (sandbox, spec) = (edited(IM2COL, &[]), format!("kernel@k.cu:flags={flags}"));
        let case = "Conv x=2x16x920x920 w=1x16x9x9 pads=4,4,4,4 data=positive";
        let backend = crate::support::backend(&spec.replace("k.cu", sandbox.path("k.cu").to_str().unwrap()));
        let mut triage = convict::triage::Triage::new(vec![], |_| true);
        let executor = &mut backend.executor();
        let observed =
            executor.run_one(&case.parse::<convict_core::Case>().unwrap().into(), convict::run::RunSettings::ALONE);
        triage.add(&observed.unwrap(), &backend);
        while triage.step(executor).unwrap() {}
        assert_eq!(triage.findings(&backend)[0].trigger[1..], ["im2col matrix >= 2^31 elements"], "{flags}");
    }
}

#[test]
fn a_refusal_has_the_kernel_s_own_last_words() {
    let sandbox = edited(
        POOL_CU,
        &[("return cudaGetLastError();", "fprintf(stderr, \"no tile fits\\n\"); return cudaErrorUnknown;")],
    );
    assert!(sandbox.convict_with("run -b kernel@k.cu", &[PLAIN]).expect(1).out.contains("returned 999: no tile fits"));
}

#[test]
fn a_type_that_is_too_narrow_is_wrong_and_is_explained() {
    let floored = [
        ("float best = 0;", "float best = -65504;"),
        ("    y[output] = best;", "    y[output] = max(best, -65504.f);"),
    ];
    let narrowed = [
        ("(p->dtype == CONVICT_FLOAT32 || p->dtype == CONVICT_FLOAT16)", "p->dtype == CONVICT_FLOAT64"),
        ("launch<half>", "launch<double>"),
    ];
    for (edits, explanation) in [(floored, "float16's lowest value"), (narrowed, "pass through float32")] {
        let sandbox = edited(POOL_CU, &edits);
        sandbox.convict("fuzz -b kernel@k.cu --cases 1000 --ops MaxPool").expect(1);
        let findings = sandbox.findings("reports/latest");
        let is_it = |own: &Value| own["verdict"] == "wrong" && own["misreadings"].to_string().contains(explanation);
        assert!(findings.iter().any(is_it), "{findings:#?}");
        assert!(findings.iter().all(|own| !own["misreadings"].to_string().contains("window start")), "{findings:#?}");
    }
}

#[test]
fn a_stray_read_is_not_called_an_output_that_was_never_written() {
    let sandbox = edited(POOL_C, &[("w >= width)", "w > width)")]);
    sandbox.convict("fuzz -b kernel@k.c --cases 300 --ops MaxPool").expect(1);
    let stray = convict_core::DType::F32.read(&[convict_backends::POISON; 4], 0);
    let lines =
        sandbox.convict_with("run --json -b kernel@k.c", &["MaxPool x=1x1x1 kernel_shape=2 pads=0,1"]).expect(1).json();
    assert!(!text(&lines[0], "message").contains(&convict_core::DType::F32.show(stray)), "{lines:?}");
    assert!(!sandbox.read("reports/latest/summary.md").contains("never written"));
}

#[test]
fn a_read_that_strays_is_one_finding_wherever_it_lands() {
    let sandbox = edited(POOL_C, &[("w >= width)", "w > width)")]);
    sandbox.convict("fuzz -b kernel@k.c:sanitize=on --cases 1000 --tier small --ops MaxPool --jobs 1").expect(1);
    assert_eq!(only_finding(&sandbox)["verdict"], "crashes");
}

#[test]
fn a_backward_pass_is_judged_and_its_faults_reproduce() {
    const FILE: &str = "examples/kernel/max_pool_backward.cu";
    let sandbox = edited(FILE, &[]);
    sandbox.convict("fuzz -b kernel@k.cu --cases 500").expect(0);
    assert!(agreeing(&sandbox) > 400);
    for (from, to, sign) in [
        ("atomicAdd(&dx[indices[output]], dy[output])", "dx[indices[output]] += dy[output]", "a data race"),
        ("elements(p, p->input) * sizeof(float)", "sizeof(float)", "dx"),
        ("dy[output]);", "fabsf(dy[output]));", "dx"),
    ] {
        let sandbox = edited(FILE, &[(from, to)]);
        sandbox.convict("fuzz -b kernel@k.cu --cases 300").expect(1);
        let finding = &sandbox.findings("reports/latest")[0];
        assert!(text(finding, "message").contains(sign), "{finding}");
        let ran = repro(&sandbox, finding, &[]).expect(1);
        assert!(format!("{}{}", ran.out, ran.err).contains(sign), "{}{}", ran.out, ran.err);
    }
}

#[test]
fn each_gradient_of_a_conv_lies_in_the_kernel_s_layout() {
    const FILE: &str = "harness/tests/suite/kernels/conv_backward.c";
    let sandbox = edited(FILE, &[]);
    sandbox.convict("fuzz -b kernel@k.c --cases 300").expect(0);
    assert!(agreeing(&sandbox) > 250);
    let sandbox = edited(FILE, &[("dbias[m] += dy", "dbias[m] = dy")]);
    sandbox.convict("fuzz -b kernel@k.c --cases 300").expect(1);
    let finding = &sandbox.findings("reports/latest")[0];
    assert!(has_trigger(finding, "the bias's gradient"), "{finding}");
    assert!(repro(&sandbox, finding, &[]).expect(1).out.contains("db[0] is"));
    repro(&sandbox, finding, &[checkout(FILE).to_str().unwrap()]).expect(0);
}

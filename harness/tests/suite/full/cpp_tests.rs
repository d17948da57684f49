//! The exported C++ regression tests, compiled against the runtimes' own headers, and run on their releases.

use crate::support::{Output, Sandbox, checkout, run};
use convict::store::Known;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static HEADERS: LazyLock<PathBuf> =
    LazyLock::new(|| run(&mut Command::new(checkout("scripts/cpp-headers"))).expect(0).out.trim().into());

const GTEST: &str = "usr/src/googletest/googletest/include";

/// One exported test.
struct Test {
    name: String,
    source: String,
}

/// The C++ tests of what `convict export` makes of each of `cases` on `backend`. Their models go to `testdata/`.
fn exported(sandbox: &Sandbox, backend: &str, cases: &[String]) -> Vec<Test> {
    let one = |(nth, case): (usize, &String)| {
        let folder = sandbox.convict_with(&format!("export -b {backend} --to out{nth}"), &[case]).out;
        let folder = sandbox.path(folder.lines().next()?);
        let read = |name| std::fs::read_to_string(folder.join(name)).ok();
        let source = read("regression_test.cc").or_else(|| read("regression_test.cpp"))?;
        let name = source.split("TEST(").nth(1)?.split([',', ')']).nth(1)?.trim().to_owned();
        let model = std::fs::read(folder.join("model.onnx")).unwrap();
        sandbox.write(&format!("testdata/{}.onnx", name.trim_start_matches("onnx_model_")), model);
        Some(Test { name, source: source.replace("${BACKEND_NAME}", "CPU") })
    };
    cases.iter().enumerate().filter_map(one).collect()
}

/// The ids of the catalogue's small cases that always fail on `backend`, if they fail on this CPU.
fn catalogued(backend: &str) -> Vec<String> {
    let entries = Known::catalogue().unwrap().entries.into_iter().filter(|own| own.backend == backend && !own.flaky);
    entries.filter(|own| own.case.as_ref().is_some_and(|case| !case.is_large())).map(|own| own.id).collect()
}

/// The compiler, on the `frame` that includes `tests`.
fn compiler(sandbox: &Sandbox, frame: &str, tests: &[Test], includes: &[&str]) -> Command {
    sandbox.write("tests.inc", String::from_iter(tests.iter().map(|test| &*test.source)));
    let mut command = Command::new(std::env::var("CXX").unwrap_or("c++".into()));
    command.args(["-std=c++17", "-w", "-I."]).arg(checkout("harness/tests/suite/cpp").join(frame));
    command.args(includes.iter().chain(&[GTEST]).map(|folder| format!("-I{}", HEADERS.join(folder).display())));
    command.current_dir(sandbox.path(""));
    command
}

/// A program of `tests`, linked with the release of `spec`.
fn build(sandbox: &Sandbox, spec: &str, tests: &[Test]) {
    let (runtime, version) = spec.split_once('@').unwrap();
    let package = if runtime == "ort" { "onnxruntime" } else { runtime };
    let installed =
        run(Command::new(checkout("scripts/python-env")).args(["--no-deps", &format!("{package}=={version}")]));
    let wheel = PathBuf::from(installed.expect(0).out.trim()).join(package);
    let (frame, include, folder) = match runtime {
        "ort" => ("ort_session.cc", HEADERS.join("onnxruntime/include/onnxruntime"), wheel.join("capi")),
        _ => ("openvino.cpp", wheel.join("include"), wheel.join("libs")),
    };
    let mut files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let library = files.find(|path| path.to_string_lossy().contains(&format!("/lib{package}.so."))).unwrap();
    let bytes = std::fs::read(&library).unwrap();
    // ONNX Runtime's wheel has no file under the name that its library gives itself.
    sandbox.write("libonnxruntime.so.1", &bytes);
    let mut command = compiler(sandbox, frame, tests, &[include.to_str().unwrap()]);
    let gtest = HEADERS.join(GTEST).join("..");
    command.arg("-I").arg(&gtest).args(["gtest-all.cc", "gtest_main.cc"].map(|name| gtest.join("src").join(name)));
    // Older wheels of OpenVINO have libstdc++'s older strings.
    let is_old = runtime == "openvino" && !bytes.windows(12).any(|name| name == b"NSt7__cxx111");
    command.arg(library).args(is_old.then_some("-D_GLIBCXX_USE_CXX11_ABI=0"));
    run(command.arg(format!("-Wl,--disable-new-dtags,-rpath,$ORIGIN:{}", folder.display())).args(["-o", "tests"]))
        .expect(0);
}

fn outcome(sandbox: &Sandbox, test: &Test) -> Output {
    let mut command = Command::new(sandbox.path("tests"));
    command.arg(format!("--gtest_filter=*.{}", test.name)).env("ORT_DISABLE_TELEMETRY", "1");
    let needs =
        test.source.lines().filter_map(|line| line.strip_prefix("// It needs ")?.strip_suffix('.')?.split_once('='));
    // As in a script, so that memory which was never written shows.
    command.envs(test.name.contains("_wrong_").then_some(("MALLOC_PERTURB_", "132")));
    let ran = run(command.envs(needs).current_dir(sandbox.path("")));
    // Only a fault of the frame gives these.
    assert!(
        !ran.out.contains("model.empty()") && !ran.out.contains("load_model(") && ran.out.contains("[ RUN"),
        "{}",
        ran.out
    );
    ran
}

/// Whether a stray access faults depends on the heap, so the tests of crashes are only compiled.
fn passing<'a>(sandbox: &Sandbox, tests: &'a [Test]) -> Vec<&'a str> {
    let steady = tests.iter().filter(|test| !test.name.contains("_crashes_"));
    steady.filter(|test| outcome(sandbox, test).status == 0).map(|test| &*test.name).collect()
}

#[test]
fn those_of_onnx_runtime_compile_and_those_on_its_public_api_fail() {
    let sandbox = Sandbox::new();
    let (public, internal): (Vec<_>, Vec<_>) =
        exported(&sandbox, "ort", &catalogued("ort")).into_iter().partition(|own| own.source.contains("(CApiTest,"));
    assert!(public.len() >= 5 && internal.len() >= 15, "{} and {}", public.len(), internal.len());
    let includes = [
        "onnxruntime/include/onnxruntime",
        "onnxruntime/include/onnxruntime/core/session",
        "onnxruntime/onnxruntime",
        "onnxruntime/onnxruntime/test/util/include",
        "usr/include",
        "usr/include/eigen3",
        "usr/include/safeint",
        "usr/src/googletest/googlemock/include",
    ];
    let mut command = compiler(&sandbox, "ort_tester.cc", &internal, &includes);
    run(command.args(["-fsyntax-only", "-DONNX_ML=1", "-DONNX_NAMESPACE=onnx"])).expect(0);
    build(&sandbox, "ort@1.32.0", &public);
    assert_eq!(passing(&sandbox, &public), [""; 0]);
}

#[test]
fn those_of_openvino_fail() {
    let sandbox = Sandbox::new();
    let tests = exported(&sandbox, "openvino", &catalogued("openvino"));
    assert!(tests.len() >= 50, "{}", tests.len());
    build(&sandbox, "openvino@2026.5.1", &tests);
    assert_eq!(passing(&sandbox, &tests), [""; 0]);
}

#[test]
fn they_pass_on_the_release_with_the_fix() {
    for (buggy, fixed, line) in [
        ("ort@1.22.1", "ort@1.32.0", "Conv opset=13 x=1x1x2 w=1x1x1 strides=0"),
        ("openvino@2025.1.0", "openvino@2026.5.1", "ConvTranspose opset=13 x=1x1x2 w=1x1x3 auto_pad=SAME_UPPER"),
    ] {
        let sandbox = Sandbox::new();
        let tests = exported(&sandbox, buggy, &[line.into()]);
        let passes = |spec| {
            build(&sandbox, spec, &tests);
            outcome(&sandbox, &tests[0]).status == 0
        };
        assert_eq!([buggy, fixed].map(passes), [false, true], "{}", tests[0].source);
    }
}

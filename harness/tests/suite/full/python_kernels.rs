//! `kernel@FILE.py`, and the pytest layer over it.

use crate::support::{CONVICT, Output, Sandbox, checkout, has_trigger, python_with_torch, run, script, text, with};
use serde_json::Value;

fn convict(sandbox: &Sandbox, words: &str) -> Output {
    let (python, mut command) = (python_with_torch(), sandbox.command(words, &[]));
    command.envs(python.get_envs().filter_map(|(key, value)| Some((key, value?))));
    run(command.env_remove("PYTHONDONTWRITEBYTECODE"))
}

fn with_kernels() -> Sandbox {
    let sandbox = Sandbox::new();
    ["kernels.py", "triton_kernel.py"]
        .iter()
        .for_each(|name| sandbox.write(name, std::fs::read(script(name)).unwrap()));
    sandbox
}

fn count(sandbox: &Sandbox, verdict: &str) -> u64 {
    sandbox.store("reports/latest")["backends"][0]["verdicts"][verdict].as_u64().unwrap()
}

#[test]
fn the_starter_passes_with_its_gradients() {
    let sandbox = Sandbox::new();
    sandbox.convict("new-kernel pool.py").expect(0);
    convict(&sandbox, "fuzz --cases 300 --timeout 60s -b kernel@pool.py").expect(0);
    assert!(
        count(&sandbox, "agrees") >= 240
            && sandbox.store("reports/latest")["backends"][0]["tiers"]["calls"].as_u64() > Some(20)
    );
    let contract = format!("run --timeout 60s -b kernel@pool.py {}", checkout("corpus/contract.cases").display());
    convict(&sandbox, &contract).expect(0);
}

#[test]
fn generation_follows_what_a_function_takes_and_whether_it_is_differentiable() {
    for (name, has_gradients) in [("right", true), ("goes_through_numpy", false)] {
        let sandbox = with_kernels();
        let ran = convict(&sandbox, &format!("fuzz --cases 500 --timeout 60s -b kernel@kernels.py:only=conv2d/{name}"));
        // PyTorch has bugs of its own, and other ones on each CPU.
        assert!(count(&sandbox, "agrees") >= 400 && count(&sandbox, "refuses-valid") <= 5, "{}{}", ran.out, ran.err);
        assert_eq!(sandbox.store("reports/latest")["backends"][0]["tiers"]["calls"].is_u64(), has_gradients);
    }
}

#[test]
fn planted_faults_are_found_and_their_scripts_fail() {
    for (spec, word) in [
        ("kernels.py:only=avg_pool2d/counts_every_pad", "pad"),
        ("kernels.py:only=max_pool2d/takes_every_input_as_dense", "channels-last"),
        ("kernels.py:only=conv2d/gives_each_group_the_first_bias", "bias"),
        ("kernels.py:only=avg_pool1d/loses_gradients_where_windows_overlap", "a backward pass"),
        ("triton_kernel.py", "negative values"),
    ] {
        let sandbox = with_kernels();
        convict(&sandbox, &format!("fuzz --cases 200 --dtypes float32 --timeout 60s -b kernel@{spec}")).expect(1);
        let findings = sandbox.findings("reports/latest");
        let is_it = |own: &&Value| own["verdict"] == "wrong" && own["trigger"].to_string().contains(word);
        let id = text(findings.iter().find(is_it).unwrap_or_else(|| panic!("{spec}: {findings:#?}")), "id");
        assert!(word != "a backward pass" || findings.iter().all(|own| has_trigger(own, word)));
        sandbox.convict_with("export", &[id]).expect(0);
        let ran = run(python_with_torch().arg(sandbox.path(&format!("repro/{id}/repro.py")))).expect(1);
        assert!(ran.out.contains("expected"), "{}", ran.out);
    }
}

#[test]
fn a_file_that_cannot_be_tested_says_why() {
    let sandbox = with_kernels();
    sandbox.write("broken.py", "def conv2d(:\n");
    sandbox.write("idle.py", "def conv2d(*_):\n    raise NotImplementedError\n");
    for (spec, cause) in [
        ("absent.py", "does not exist"),
        ("broken.py", "SyntaxError"),
        ("kernels.py", "defines none of conv1d"),
        ("kernels.py:only=conv9d", "is none of"),
        ("kernels.py:sanitize=on", "takes no sanitize"),
        ("idle.py", "no case was judged"),
    ] {
        convict(&sandbox, &format!("fuzz --cases 5 -b kernel@{spec}")).expect_error(cause);
    }
}

#[test]
fn pytest_fails_with_the_minimal_case_until_that_is_accepted() {
    let sandbox = with_kernels();
    sandbox.convict("new-kernel pool.py").expect(0);
    let tests = "import convict, kernels, pool\n\
                 def test_right():\n    convict.check(pool.avg_pool2d, cases=100)\n\
                 def test_wrong():\n    convict.check(kernels.counts_every_pad, like='avg_pool2d', cases=100)\n";
    sandbox.write("test_it.py", tests);
    std::os::unix::fs::symlink(checkout("python/convict"), sandbox.path("convict")).unwrap();
    let path = format!("{}:{}", CONVICT.trim_end_matches("/convict"), std::env::var("PATH").unwrap());
    let pytest = || {
        let mut command = with(python_with_torch(), &["pytest"]);
        let command = command.env("PATH", &path).env_remove("CONVICT_KNOWN");
        run(command.args(["-m", "pytest", "test_it.py"]).current_dir(sandbox.path("")))
    };
    let out = pytest().expect(1).out;
    assert!(
        out.contains("1 failed, 1 passed") && out.contains("AveragePool opset=22") && out.contains("By hand"),
        "{out}"
    );
    let accept = out.split("from now on: convict ").nth(1).unwrap().lines().next().unwrap();
    sandbox.convict(accept).expect(0);
    assert!(pytest().expect(0).out.contains("1 passed, 1 xfailed"));
}

//! The steps of the GitHub Action, in a shallow clone such as its checkout makes.

use crate::support::{CONVICT, Output, Sandbox, checkout, run};
use std::process::Command;

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(sandbox.path("")).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.org");
    }
    command.env("PATH", format!("{}:{}", CONVICT.trim_end_matches("/convict"), std::env::var("PATH").unwrap()));
    command
}

/// Runs each step of action.yml for a pull request, with these `inputs` and the defaults of the others.
fn action(sandbox: &Sandbox, inputs: &[(&str, &str)]) -> Output {
    let file = std::fs::read_to_string(checkout("action.yml")).unwrap();
    let steps = file.lines().filter_map(|line| line.trim().strip_prefix("run: ")).map(|own| own.trim_matches('\''));
    let mut command = shell(sandbox, &format!("cd clone\n{}", convict_core::join(steps, "\n")));
    for (variable, name) in file.lines().filter_map(|line| line.trim().strip_suffix(" }}")?.split_once(": ${{ inputs."))
    {
        command.env(variable, inputs.iter().find(|own| own.0 == name).map_or("", |own| own.1));
    }
    sandbox.write("summary.md", "");
    command.env("GITHUB_ACTION_PATH", checkout("")).env("GITHUB_EVENT_NAME", "pull_request");
    run(command.env("GITHUB_STEP_SUMMARY", sandbox.path("summary.md")).env_remove("CONVICT_KNOWN"))
}

/// A clone of the merge of `change` into a main that has gone on to `main` meanwhile.
fn pull_request(main: &str, change: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(
        "git init -qb main origin; cd origin; convict new-kernel pool.c; git add .; git commit -qm first
         git checkout -qb change; {change}; git add .; git commit -qm change --allow-empty
         git checkout -q main; {main}; git commit -qam later --allow-empty; git merge -q --no-ff change -m merge
         git clone -q --depth 1 file://$PWD ../clone"
    );
    run(&mut shell(&sandbox, &script)).expect(0);
    sandbox
}

const BREAK: &str = "sed -i 's/value > best/value < best/' pool.c";
const KERNEL: [(&str, &str); 2] = [("backend", "kernel@pool.c"), ("cases", "300")];

#[test]
fn it_fails_a_change_that_breaks_a_kernel() {
    let sandbox = pull_request("true", BREAK);
    action(&sandbox, &KERNEL).expect(1);
    assert!(
        sandbox.read("summary.md").contains("worked before")
            && sandbox.path("clone/reports/latest/reproducers").is_dir()
    );
    // The base is built by itself, and not taken from the change's folder.
    let built = [
        ("backend", "kernel@out/pool.so"),
        ("build", "mkdir out; cc -shared -fPIC pool.c -o out/pool.so -lm"),
        KERNEL[1],
    ];
    action(&sandbox, &built).expect(1);
}

#[test]
fn it_passes_a_change_to_a_main_that_broke_meanwhile() {
    let sandbox = pull_request(BREAK, "touch notes");
    action(&sandbox, &KERNEL).expect(0);
    assert!(sandbox.read("summary.md").contains("Passed"));
}

#[test]
fn it_refuses_to_compare_what_has_no_true_base() {
    let sandbox = pull_request("true", BREAK);
    action(&sandbox, &[("backend", "kernel@/tmp/pool.c")]).expect_error("inside the repository");
    run(&mut shell(&sandbox, "cd clone; git commit -qm more --allow-empty")).expect(0);
    action(&sandbox, &KERNEL).expect_error("merge commit");
    assert!(sandbox.read("summary.md").contains("could not compare"));
}

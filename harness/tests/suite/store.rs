//! Nothing stored is lost, and nothing is counted twice.

use crate::support::{Sandbox, eventually, marked_processes, text};
use std::process::Stdio;

const FUZZ: &str = "fuzz --cases 2000 --ops MaxPool,AveragePool,Conv -b cuda-host:fault=clamp-start --known none";

fn cases(sandbox: &Sandbox, folder: &str) -> u64 {
    sandbox.store(folder)["backends"][0]["verdicts"]
        .as_object()
        .unwrap()
        .values()
        .map(|count| count.as_u64().unwrap())
        .sum()
}

#[test]
fn shards_add_up_to_the_whole_in_any_order_and_only_once() {
    let sandbox = Sandbox::new();
    for (folder, flag) in [("whole", ""), ("a", "--shard 1/2"), ("b", "--shard 2/2")] {
        sandbox.convict(&format!("{FUZZ} --reports {folder} {flag}")).expect(1);
    }
    sandbox.convict("merge a b --reports ab").expect(1);
    sandbox.convict("merge b ab a a --reports ba").expect(1);
    assert_eq!(sandbox.store("ab"), sandbox.store("ba"));
    assert_eq!(sandbox.store("ab")["backends"][0]["verdicts"], sandbox.store("whole")["backends"][0]["verdicts"]);
    assert_eq!(sandbox.findings("ab")[0]["hits"], sandbox.findings("whole")[0]["hits"]);

    sandbox.convict("merge a --reports half").expect_error("missing shard 2/2");
    sandbox.write("b/findings.json", &sandbox.read("b/findings.json")[..500]);
    sandbox.convict("merge a b --reports damaged").expect_error("b/findings.json");
    assert_eq!(cases(&sandbox, "damaged"), 1000);
}

#[test]
fn reruns_and_simultaneous_runs_keep_what_the_folder_held() {
    let sandbox = Sandbox::new();
    let start = |words: &str| sandbox.command(words, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let other = "fuzz --cases 500 --seed 3 --ops Conv -b cuda-host:fault=bias-per-group --known none";
    [FUZZ, FUZZ, other].map(start).into_iter().for_each(|mut child| assert_eq!(child.wait().unwrap().code(), Some(1)));
    let store = sandbox.store("reports/latest");
    let agreeing =
        store["backends"].as_array().unwrap().iter().map(|tally| tally["verdicts"]["agrees"].as_u64().unwrap());
    assert!((2000..2500).contains(&agreeing.sum::<u64>()));
    let wrong = sandbox.findings("reports/latest").into_iter().filter(|finding| finding["verdict"] == "wrong");
    assert_eq!(
        wrong.map(|finding| text(&finding, "op").to_owned()).collect::<std::collections::BTreeSet<_>>().len(),
        2
    );
}

#[test]
fn kills_at_any_moment_leave_a_readable_store_and_no_worker() {
    let sandbox = Sandbox::new();
    sandbox.convict(FUZZ).expect(1);
    let first = sandbox.findings("reports/latest")[0]["id"].clone();
    for round in 0..20 {
        let mut command = sandbox.command("fuzz --time 1h -b ort -b cuda-host --known none", &[]);
        let mut child = command.env("MARK", sandbox.path("")).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(convict_core::random::mix(0, round) % 900));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(sandbox.findings("reports/latest").iter().any(|finding| finding["id"] == first));
    }
    sandbox.convict(FUZZ).expect(1);
    let names = std::fs::read_dir(sandbox.path("reports/latest")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with(".findings")).count(), 0);
    eventually("no worker is left", || marked_processes(&sandbox.path("")) == 0);
}

#[test]
fn a_write_that_fails_half_way_leaves_the_store_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.convict(FUZZ).expect(1);
    let before = sandbox.read("reports/latest/findings.json");
    // A limit on the size of files fails a write as a full disk does.
    let limited = format!("trap '' XFSZ; ulimit -f 2; exec \"$0\" {FUZZ} --seed 9");
    let mut command = std::process::Command::new("sh");
    crate::support::run(command.args(["-c", &limited, crate::support::CONVICT]).current_dir(sandbox.path("")))
        .expect_error("cannot write");
    assert_eq!(sandbox.read("reports/latest/findings.json"), before);
    sandbox.convict(&format!("{FUZZ} --seed 9")).expect(1);
    assert_eq!(cases(&sandbox, "reports/latest"), 4000);
}

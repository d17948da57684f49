use crate::campaign::REAL;
use crate::support::{Sandbox, run, text};
use crate::workers::misbehaving;
use std::process::Command;

/// The page's DOM after its script has run, in a real browser.
fn rendered(sandbox: &Sandbox, address: &str) -> String {
    render(&format!("{}{address}", sandbox.path("reports/latest/report.html").display()))
}

fn render(page: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args([
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]);
    // Its sandbox does not start as root, nor where AppArmor forbids user namespaces, as on GitHub's Ubuntu.
    chromium.args(["--no-sandbox", "--allow-file-access-from-files"]);
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    run(chromium.arg(format!("file://{page}"))).expect(0).out
}

/// `scripts/test` says so if there is none.
fn has_browser() -> bool {
    let found = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into())).arg("--version").output().is_ok();
    assert!(found || std::env::var("CI").is_err(), "CI needs chromium");
    found
}

#[test]
fn the_page_marks_wrong_outputs_and_filters_in_a_browser() {
    let (page, findings) = (REAL.read("reports/latest/report.html"), REAL.findings("reports/latest"));
    assert!(page.contains("Conformance matrix") && page.contains("<td class=\"bad\">") && !page.contains("src="));
    if has_browser() {
        let wrong = findings.iter().filter(|finding| finding["verdict"] == "wrong").count();
        let dom = rendered(&REAL, "?verdict=wrong");
        assert!(dom.contains(&format!(">{wrong} shown<")));
        assert_eq!(dom.matches("hidden=\"\"").count(), findings.len() - wrong);
    }
}

/// The value of the attribute `name` wherever `dom` has it, in order.
fn values<'a>(dom: &'a str, name: &str) -> Vec<&'a str> {
    dom.split(&format!(" {name}=\"")).skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn the_page_opens_on_the_top_findings_and_searches_sorts_and_fits_a_phone() {
    let (summary, page) = (REAL.read("stdout"), REAL.read("reports/latest/report.html"));
    for line in summary.lines().filter_map(|line| line.strip_prefix(" 1. ")) {
        assert!(page.contains(&format!("<ol>\n<li><a href=\"#{}\"", line.split([' ', ':']).next().unwrap())), "{line}");
    }
    if !has_browser() {
        return;
    }
    let dom = rendered(&REAL, "");
    let (opening, pages) = dom.split_once("<section class=\"page\">").unwrap();
    let openvino = pages.split("<h2>openvino ").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(opening.contains("id=\"scoreboard\"") && openvino.contains(" more causes: "));
    let links = std::collections::BTreeSet::from_iter(values(openvino, "href"));
    assert!(links.len() == 10 && links.iter().all(|link| dom.contains(&format!(" id=\"{}\"", &link[1..]))));
    let found = rendered(&REAL, "?search=ORT-wrong-8d121201+dilated");
    let tags = found.split("<details data-place").skip(1).map(|rest| rest.split('>').next().unwrap());
    let shown: Vec<&str> = tags.filter(|tag| !tag.contains(" hidden")).flat_map(|tag| values(tag, "id")).collect();
    // The findings of its cause name it too.
    assert!(shown.contains(&"ort-wrong-8d121201") && shown.len() < 10, "{shown:?}");
    assert!(found.contains(&format!(">{} shown<", shown.len())));
    let sorted = rendered(&REAL, "?sort=hits");
    let hits: Vec<u64> = values(&sorted, "data-hits").iter().map(|hits| hits.parse().unwrap()).collect();
    assert!(hits.len() > 20 && hits.is_sorted_by(|a, b| a >= b));
    let measure = "const page = this.contentDocument; page.querySelectorAll('details').forEach((one) => one.open = true); \
                   this.dataset.excess = page.documentElement.scrollWidth - page.documentElement.clientWidth";
    REAL.write(
        "phone.html",
        format!("<iframe width=360 src=reports/latest/report.html onload=\"{measure}\"></iframe>"),
    );
    assert_eq!(values(&render(&REAL.path("phone.html").display().to_string()), "data-excess"), ["0"]);
}

#[test]
fn a_runtime_s_text_stays_text_everywhere() {
    let hostile = "</summary><script>document.title='owned'</script> ]]> | `a` ``` [x](y) \"\"\"; \u{1b}[2J & $(id)";
    let sandbox = Sandbox::new();
    // An invalid node may crash the real worker before its reply is replaced.
    let words = "fuzz --cases 50 --ops Conv --valid-only -b ort --known none";
    let mut fuzz = misbehaving(&sandbox, words, &[], "refuse", "Conv");
    assert!(!run(fuzz.env("TEXT", hostile)).expect(1).out.contains('\u{1b}'));

    let junit = sandbox.read("reports/latest/junit.xml");
    let document = roxmltree::Document::parse(&junit).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.attribute("message").unwrap().contains("<script>document.title='owned'</script> ]]>"));

    let summary = sandbox.read("reports/latest/summary.md");
    assert!(!summary.contains("<script") && summary.contains(r"\| \`a\` \`\`\` \[x\](y)"), "{summary}");
    assert!(!sandbox.read("reports/latest/report.html").contains("<script>document"));
    if has_browser() {
        assert!(rendered(&sandbox, "").contains("<title>convict: "));
    }

    let id = text(&sandbox.findings("reports/latest")[0], "id").to_owned();
    sandbox.convict("export --all --to out").expect(0);
    let script = sandbox.read(&format!("out/{id}/repro.py"));
    assert!(script.contains("owned") && script.lines().all(|line| !line.contains("owned") || line.starts_with('#')));
    assert!(sandbox.read(&format!("out/{id}/report.md")).contains("````python"));
}

//! The manual's links lead somewhere.

use crate::common::checkout;
use regex_lite::Regex;
use std::path::Path;

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |title: &str| title.replace(|own: char| !own.is_alphanumeric() && !" -_".contains(own), "");
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let titles = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    titles.map(|title| anchor(title).replace(' ', "-")).collect()
}

#[test]
fn every_link_names_a_file_and_a_heading_that_exist() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let files = ["", "docs"].into_iter().flat_map(|folder| std::fs::read_dir(checkout(folder)).unwrap());
    let mut count = 0;
    for page in files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|own| own == "md")) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = || found.get(2).is_none_or(|own| anchors(&target).contains(&own.as_str().into()));
            assert!(target.exists() && has_heading(), "{} has {}", page.display(), &found[0]);
            count += 1;
        }
    }
    assert!(count > 100, "{count}");
}

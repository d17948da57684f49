//! Each module may use only those that come before it in its crate's list, so there is no cycle.

use crate::common::checkout;
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const CORE: &str = "random answer dtype proto dynamic schema recipe neighbour quantisation tensor graph backward case geometry probes operands lower data expected \
 window evaluate operators oracle limits network rerun line onnx edit features generate";
const BACKENDS: &str =
    "code coverage cost protocol process sanitizer adapter package spec setup runtimes registry worker supervisor";
const HARNESS: &str = "judge explain run signature shrink finding triage store report export model_file inputs scan \
                       parsers campaign libfuzzer cli";

fn source(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

/// The first word of each path that `text` starts with `prefix::`, also inside braces.
fn named_after(prefix: &str, text: &str) -> BTreeSet<String> {
    let paths = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^;]*\}})")).unwrap();
    let first_word = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let words = |path: &str| first_word.captures_iter(path).map(|word| word[1].to_owned()).collect::<Vec<_>>();
    paths.captures_iter(text).flat_map(|path| words(&path[1])).collect()
}

/// Each use of a module by one that comes before it in `order`.
fn upward_uses(folder: &str, order: &str) -> Vec<String> {
    let (folder, order) = (checkout(folder), order.split_whitespace().collect::<Vec<_>>());
    let root = source(&folder.join("lib.rs"));
    let declared = Regex::new(r"mod (\w+);").unwrap();
    let declared: BTreeSet<&str> = declared.captures_iter(&root).map(|found| found.get(1).unwrap().as_str()).collect();
    assert_eq!(declared, order.iter().copied().collect(), "the list must hold every module");
    let mut owners = BTreeMap::new();
    for (place, module) in order.iter().enumerate() {
        let exported = named_after(&format!("pub use {module}"), &root);
        owners.extend(exported.into_iter().chain([module.to_string()]).map(|name| (name, place)));
    }
    let mut upward = Vec::new();
    for (place, module) in order.iter().enumerate() {
        let path =
            Some(folder.join(module)).filter(|path| path.is_dir()).unwrap_or(folder.join(format!("{module}.rs")));
        let later = named_after("crate", &source(&path)).into_iter().filter(|name| owners.get(name) > Some(&place));
        upward.extend(later.map(|name| format!("{module} uses {name}")));
    }
    upward
}

#[test]
fn no_module_uses_a_later_one() {
    for (folder, order) in [("harness/core/src", CORE), ("backends/src", BACKENDS), ("harness/src", HARNESS)] {
        assert_eq!(upward_uses(folder, order), [""; 0], "in {folder}");
    }
}

#[test]
fn a_use_against_the_order_is_seen_also_through_a_re_export() {
    let upward = upward_uses("harness/core/src", &format!("limits {}", CORE.replace("limits", "")));
    assert!(
        ["limits uses geometry", "limits uses Case"].iter().all(|one| upward.contains(&(*one).into())),
        "{upward:?}"
    );
}

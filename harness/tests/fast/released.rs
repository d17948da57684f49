//! What release 7e0e823 stored and named.

use crate::common::{Sandbox, fixture, text};
use convict::store::Known;

#[test]
fn every_released_id_still_names_its_case() {
    let (released, built_in) = (Known::parse(&fixture("7e0e823/known.toml")).unwrap(), Known::load(None).unwrap());
    assert_eq!(released.entries.len(), 127);
    for entry in released.entries {
        assert!(built_in.entries.iter().any(|own| own.id == entry.id && own.case == entry.case), "{}", entry.id);
    }
}

#[test]
fn a_released_store_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("old/findings.json", fixture("7e0e823/findings.json"));
    sandbox.convict("merge old --reports copy").expect(1);
    assert_eq!(sandbox.store("copy"), sandbox.store("old"));
    sandbox.convict("export --all --to out --reports copy").expect(0);
    for finding in sandbox.findings("old") {
        let id = text(&finding, "id");
        assert!(sandbox.convict_with("show --reports copy", &[id]).expect(0).out.contains(text(&finding, "case")));
        assert!(sandbox.path(&format!("out/{id}/repro.py")).is_file());
    }
}

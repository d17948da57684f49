//! What release 7e0e823 stored and named.

use crate::common::{Sandbox, fixture, text};
use convict::store::Known;

#[test]
fn every_released_id_still_names_an_entry_that_has_its_case() {
    let (released, built_in) = (Known::parse(&fixture("7e0e823/known.toml")).unwrap(), Known::load(None).unwrap());
    assert_eq!(released.entries.len(), 127);
    for entry in released.entries {
        let named: Vec<_> = built_in.entries.iter().filter(|own| own.is_named(&entry.id)).collect();
        assert_eq!(named.len(), 1, "{}", entry.id);
        let is_kept = named[0].forms().iter().any(|form| (&form.case, &form.then) == (&entry.case, &entry.then));
        // That case is past a documented limit. The entry's own gets the same error within the limit.
        assert!(is_kept || entry.id == "torch-refuses-32d21c48", "{}", entry.id);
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

#[test]
fn a_store_that_cannot_be_read_is_left_alone() {
    let (sandbox, stored) = (Sandbox::new(), fixture("findings-1.json"));
    sandbox.write("old/findings.json", &stored);
    sandbox.convict("merge old --reports copy").expect(1);
    assert_eq!(sandbox.store("copy"), sandbox.store("old"));
    for (text, cause) in
        [(stored.replace("\"format\": 1", "\"format\": 2"), "use a newer convict"), (stored[..900].into(), "damaged")]
    {
        sandbox.write("old/findings.json", &text);
        sandbox.convict("merge copy --reports old").expect_error(cause);
        assert_eq!(sandbox.read("old/findings.json"), text);
    }
}

//! What releases 7e0e823 and 8894093 stored and named.

use crate::common::{Sandbox, checkout, fixture, text};
use convict::store::Known;
use toml_edit::DocumentMut;

const RELEASES: [&str; 2] = ["7e0e823", "8894093"];

#[test]
fn a_released_list_opens_whole_and_each_of_its_ids_names_an_entry_of_the_catalogue() {
    let catalogue = Known::catalogue().unwrap();
    for (release, count) in RELEASES.into_iter().zip([127, 639]) {
        let stored = fixture(&format!("{release}/known.toml"));
        let (list, document) = (Known::parse(&stored).unwrap(), stored.parse::<DocumentMut>().unwrap());
        let tables = document["finding"].as_array_of_tables().unwrap();
        assert_eq!((list.causes().count(), tables.len()), (count, count));
        assert_eq!(list.entries.len(), stored.matches("case = ").count());
        for (table, entry) in tables.iter().zip(&list.entries) {
            assert_eq!([table["note"].as_str(), table["link"].as_str()], [Some(&*entry.note), Some(&*entry.link)]);
        }
        for id in list.entries.iter().flat_map(|entry| entry.aliases.iter().chain([&entry.id])) {
            assert!(catalogue.find(id).is_some(), "{id}");
        }
    }
}

#[test]
fn accepting_into_a_released_list_loses_nothing() {
    let cases = |list: &str| {
        Vec::from_iter(Known::parse(list).unwrap().entries.into_iter().map(|own| (own.id, own.case, own.note)))
    };
    for stored in RELEASES.map(|release| fixture(&format!("{release}/known.toml"))) {
        let list = crate::fake::accepted(&stored, &convict::store::Store::default());
        assert!(list.contains("format = 3") && cases(&list) == cases(&stored));
    }
}

#[test]
fn a_released_store_opens_whole() {
    for release in RELEASES {
        let (sandbox, folder) = (Sandbox::new(), checkout("harness/tests/fixtures").join(release));
        sandbox.write("old/findings.json", fixture(&format!("{release}/findings.json")));
        sandbox.convict_with("merge --reports copy", &[folder.to_str().unwrap()]).expect(1);
        assert_eq!(sandbox.store("copy"), sandbox.store("old"));
        let history = |folder: &std::path::Path| std::fs::read_dir(folder.join("history")).map_or(0, Iterator::count);
        assert_eq!(history(&sandbox.path("copy")), history(&folder));
        sandbox.convict("export --all --to out --reports copy").expect(0);
        for finding in sandbox.findings("old") {
            let id = text(&finding, "id");
            assert!(sandbox.convict_with("show --reports copy", &[id]).expect(0).out.contains(text(&finding, "case")));
            assert!(sandbox.path(&format!("out/{id}/repro.py")).is_file());
        }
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

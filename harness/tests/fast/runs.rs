//! Whole runs and their stores, on the fake.

use crate::common::{Sandbox, case, fixture};
use crate::fake::{Effect::*, Fake, Run, bug, has, misreading, refuse, when};
use convict::campaign::Guide;
use convict::generate::{Generator, Tier};
use convict::judge::{Subject, Verdict};
use convict::run::{Repro, RunSettings};
use convict::store::{Shard, Store};
use convict_core::{Attr, Op};

const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";

fn three_bugs() -> Fake {
    Fake::new([
        bug("bias; stride > 1", Crash("lib+0x1")),
        bug("ceil overhang", refuse("no overhang")),
        misreading("dilated axis; Indices", |case| drop(case.node.attrs.remove(&Attr::Dilations))),
    ])
}

fn essentials(store: &Store) -> (Vec<(String, u64)>, String) {
    let findings = store.findings.iter().map(|finding| (finding.id.clone(), finding.hits)).collect();
    (findings, format!("{:?}", store.backends[0].verdicts))
}

#[test]
fn the_number_of_jobs_and_packing_change_nothing() {
    let run = |jobs, packing| essentials(&Run { jobs, packing, ..Run::of(&three_bugs()) }.fuzz(1500, 4));
    let one = run(1, true);
    assert!(one.0.len() >= 3);
    assert_eq!([run(3, true), run(1, false)], [one.clone(), one]);
}

#[test]
fn shards_add_up_to_the_whole_in_any_order_and_only_once() {
    let shard = |index| Run { shard: Shard { index, of: 2 }, ..Run::of(&three_bugs()) }.fuzz(1500, 4);
    let (a, b) = (shard(1), shard(2));
    let merged = |stores: &[&Store]| {
        let mut all = Store::default();
        stores.iter().for_each(|&store| all.merge(store.clone()));
        all
    };
    let json = |store: &Store| serde_json::to_value(store).unwrap();
    assert_eq!(json(&merged(&[&a, &b])), json(&merged(&[&b, &a, &a])));
    assert_eq!(essentials(&merged(&[&a, &b])), essentials(&Run::of(&three_bugs()).fuzz(1500, 4)));
}

#[test]
fn a_crash_in_a_shared_model_costs_only_the_cases_that_cause_it() {
    let words = "count_include_pad; channels-last";
    let store = Run::of(&Fake::new([bug(words, Crash("lib+0x1"))])).fuzz(600, 0);
    let generator = Generator::new(&Op::CORE, Tier::Small);
    let is_guilty = |one: &Subject| has(one, words) && one.oracle.as_ref().is_ok_and(|oracle| !oracle.has_undefined);
    let guilty = (0..600).filter(|&nth| is_guilty(&Subject::new(generator.nth(0, nth)))).count();
    assert!(guilty > 0);
    assert_eq!(store.backends[0].verdicts[&Verdict::Crashes], guilty as u64);
}

#[test]
fn a_guided_run_spends_less_on_what_is_sure_but_never_drops_it() {
    let generator = Generator::new(&[Op::Conv], Tier::Small);
    let backend = Fake::new([bug("SAME padding; dilated axis", refuse("no dilation"))]).backend();
    let mut guide = Guide::default();
    let mut refused = || {
        let repros: Vec<Repro> = (0..4000).filter_map(|number| guide.choose(&generator, 1, number)).collect();
        let batch = backend.executor().run(&repros, RunSettings::PACKED).unwrap();
        guide.learn(&batch);
        batch.iter().filter(|observed| observed.judgement.verdict == Verdict::RefusesValid).count()
    };
    let (before, after) = (refused(), refused());
    assert!(after > 0 && after * 2 < before, "{before} and then {after}");
}

#[test]
fn the_id_of_the_first_founding_bug_is_the_one_that_users_stored() {
    let founding = Fake::new([bug("dilated axis; begin pad", Off(1.0))]).named("cuda-host", "0.1.0");
    let line = "MaxPool x=1x1x9 kernel_shape=2 dilations=2 pads=1,1";
    assert_eq!(Run::of(&founding).feed(&[line]).findings[0].id, "cuda-host-wrong-dd1dac06");
}

#[test]
fn a_stored_finding_joins_the_entry_that_has_since_taken_it_in() {
    let run = || Run::of(&Fake::new([bug("dilated axis", Off(1.0))]));
    let mut store = run().feed(&[DILATED]);
    let id = store.findings[0].id.clone();
    let list =
        format!("[[finding]]\nid = 'cause'\naliases = ['{id}']\nbackend = 'ort'\nverdict = 'wrong'\nwhen = ['wrong']");
    store.merge(run().known(&list).feed(&[DILATED]));
    assert_eq!(
        (store.findings.len(), &*store.find(&id).unwrap().id, store.findings[0].sightings.len()),
        (1, "cause", 2)
    );
}

#[test]
fn a_released_store_takes_in_a_new_run_of_its_findings() {
    let mut store = Store::parse(&fixture("findings-1.json")).unwrap();
    let (before, id) = (store.findings.clone(), "cuda-host-wrong-f5cca335");
    let fake = Fake::new([bug("negative values", Fill(0.0))]).named("cuda-host", "0.1.0");
    store.merge(Run::of(&fake).feed(&["MaxPool x=1x1x9 kernel_shape=2 data=negative"]));
    assert_eq!((store.findings.len(), store.find(id).unwrap().hits), (before.len(), before[0].hits + 1));
    assert!(store.find(id).unwrap().symptom.is_some());
}

#[test]
fn a_worker_that_swallowed_an_error_runs_nothing_more() {
    let fake = Fake::new([when(|one| has(one, "dynamic shape"), Swallow)]);
    let repros = [format!("{DILATED} dynamic=all"), DILATED.into()].map(|line| Repro::from(case(&line)));
    fake.backend().executor().run(&repros, RunSettings::ALONE).unwrap();
    assert_eq!(fake.requests.lock().unwrap().iter().map(|request| request.fresh).collect::<Vec<_>>(), [true, true]);
}

#[test]
fn the_workers_in_which_a_next_model_may_crash_have_different_pasts() {
    let fake = Fake::new([bug("dilated axis", Swallow)]);
    let pair = Repro::new(case(&format!("{DILATED} dynamic=all")), Some(case("MaxPool x=1x1x3 kernel_shape=2")));
    fake.backend().executor().run_one(&pair, RunSettings::ALONE).unwrap();
    let requests = fake.requests.lock().unwrap();
    let models_in_each_worker: Vec<usize> = requests.chunk_by(|_, next| !next.fresh).map(<[_]>::len).collect();
    assert_eq!(models_in_each_worker, [2, 3, 4, 5].repeat(3));
}

#[test]
fn an_empty_output_of_a_shared_dynamic_model_counts_only_alone() {
    let fake = Fake::new([bug("dilated axis", Empty)]);
    let lines = [DILATED, "MaxPool x=1x1x9 kernel_shape=2", "MaxPool x=1x1x8 kernel_shape=2"];
    let repros = [1, 0, 2].map(|nth| Repro::from(case(&format!("{} dynamic=d0", lines[nth]))));
    fake.backend().executor().run(&repros, RunSettings::PACKED).unwrap();
    assert!(fake.requests.lock().unwrap().iter().any(|request| request.cases == [repros[1].case().clone()]));
}

#[test]
fn no_runtime_is_accused_of_refusing_what_onnx_itself_rejects_or_a_huge_attribute() {
    let verdict = |effect, line: &str| {
        let backend = Fake::new([when(|_| true, effect)]).backend();
        backend.executor().run_one(&case(line).into(), RunSettings::ALONE).unwrap().judgement.verdict.to_string()
    };
    let (unranked, shortened) =
        ("MaxPool x=1x1x2 kernel_shape=2 dynamic=rank", "ConvTranspose x=1x1x9 w=1x2x3 output_shape=3 after=Add:D");
    let strided = |stride: i64| format!("MaxPool x=1x1x2 kernel_shape=2 strides={stride}");
    for (error, line, expected) in [
        ("no", unranked, "unsupported"),
        ("no", &strided(1 << 31), "unsupported"),
        ("no", &strided((1 << 31) - 1), "refuses-valid"),
        ("[ShapeInferenceError] no", shortened, "unsupported"),
        ("no", shortened, "refuses-valid"),
        ("[ShapeInferenceError] no", &strided(2), "refuses-valid"),
    ] {
        assert_eq!(verdict(refuse(error), line), expected, "{line}");
        assert_eq!(verdict(Crash("lib+0x1"), line), "crashes");
    }
}

#[test]
fn a_refusal_past_a_documented_limit_is_unsupported_unless_a_reading_comes_first() {
    let refuses = Fake::new([when(|_| true, refuse("no"))]);
    let judge = |fake: Fake, line: &str| {
        let observed = fake.backend().executor().run_one(&case(line).into(), RunSettings::ALONE);
        let judgement = observed.unwrap().judgement;
        format!("{}: {}", judgement.verdict, judgement.message)
    };
    let torch = |line| judge(refuses.clone().named("torch", "2.0"), line);
    assert!(torch("MaxPool x=1x1x4 kernel_shape=3 pads=2,2").starts_with("unsupported: a documented limit: libtorch"));
    assert_eq!(torch("MaxPool x=1x1x4 kernel_shape=3 dilations=2 pads=2,2"), "refuses-valid: no");
    assert_eq!(torch("Conv x=1x1x4 w=1x1x3 pads=2,2"), "refuses-valid: no");
    let old = "MaxPool opset=6 x=1x1x2 kernel_shape=2";
    assert!(judge(refuses.clone(), old).ends_with("from opset 7"));
    assert_eq!(judge(Fake::new([]), old), "agrees: ");
    assert!(judge(refuses, "ConvTranspose opset=6 x=1x1x1 w=1x1x1 output_shape=2").starts_with("ambiguous"));
}

#[test]
fn older_runs_keep_their_counts_by_feature_beside_the_store() {
    let (sandbox, night) = (Sandbox::new(), Run { is_hunt: true, ..Run::of(&three_bugs()) }.fuzz(300, 4));
    let (text, id) = (serde_json::to_string(&night).unwrap(), &night.runs[0].id);
    for nth in 0..40 {
        let own = text.replace(id, &format!("2026-01-{nth:02}")).replace("seed 4", &format!("seed {nth}"));
        sandbox.write(&format!("{nth}/findings.json"), own);
    }
    let nights = convict_core::join(0..40, " ");
    for merge in
        [format!("merge {nights} --reports all"), "merge all --reports copy".into(), "merge 0 1 --reports copy".into()]
    {
        sandbox.convict(&merge).expect(1);
    }
    let store = Store::open(&sandbox.path("copy")).unwrap();
    let detailed: Vec<bool> = store.runs.iter().map(|run| !run.backends[0].features.is_empty()).collect();
    assert_eq!(detailed, [vec![false; 8], vec![true; 32]].concat());
    assert_eq!([store.backends[0].cases(), store.findings[0].hits], [40 * 300, 40 * night.findings[0].hits]);
    let history = std::fs::read_dir(sandbox.path("copy/history")).unwrap();
    let read = |entry: std::fs::DirEntry| serde_json::from_slice(&std::fs::read(entry.path()).unwrap()).unwrap();
    let set_aside: Vec<convict::store::Run> = history.flatten().map(read).collect();
    assert_eq!(set_aside.len(), 8);
    assert!(set_aside.iter().all(|run| run.backends[0].features == night.runs[0].backends[0].features));
}

#[test]
fn a_draft_says_what_the_failure_needs_and_what_the_model_is() {
    let bugs = [bug("dilated axis; Relu after", Off(1.0)), bug("count_include_pad; ceil overhang", Off(1.0))];
    let threaded = Fake::new([bugs[1].clone()]).named("openvino:threads=all", "2.0");
    let fake = Fake::new(bugs).named("openvino", "2.0").beside(threaded);
    let overhang = "AveragePool x=1x1x3 kernel_shape=2 strides=2 ceil_mode=1 count_include_pad=1";
    let (sandbox, store) = (Sandbox::new(), Run::of(&fake).feed(&[&format!("{DILATED} after=Relu"), overhang]));
    sandbox.write("reports/latest/findings.json", serde_json::to_string(&store).unwrap());
    sandbox.convict("export --all --to out").expect(0);
    let [chain, node] = [0, 1].map(|nth| sandbox.read(&format!("out/{}/report.md", store.findings[nth].id)));
    for (words, in_chain) in [
        ("A chain of MaxPool → Relu", true),
        ("needs one thread", true),
        ("One Average", false),
        ("by convention", false),
    ] {
        assert_eq!([chain.contains(words), node.contains(words)], [in_chain, !in_chain], "{words}");
    }
}

#[test]
fn a_minimal_case_passes_onnx_s_checker_if_any_can() {
    let shortened = "ConvTranspose x=1x1x5 w=1x1x1 output_shape=2";
    let crops = |own: &Subject| has(own, "output_shape") && own.case.plan().unwrap().axes[0].pad_begin > 0;
    let store = Run::of(&Fake::new([when(crops, Off(1.0))])).feed(&[shortened]);
    let minimal = &store.findings[0].case;
    assert!(minimal.node.ints(Attr::OutputShape).unwrap()[0] >= minimal.x[2], "{minimal}");
}

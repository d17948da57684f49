//! A finding as files that a maintainer can use without convict.

mod calls;
mod checks;
mod graph;
mod model;
mod right;
mod script;

use crate::features::{Feature, Profile};
use crate::finding::Finding;
use crate::judge::{OVERWRITTEN, Verdict};
use crate::report::story::Story;
use crate::report::templates::{render_short, render_source};
use crate::run::{Backend, RunSettings};
use crate::store::Store;
use anyhow::{Context, Result, ensure};
use convict_backends::{Limits, Release, Spec, Test};
use convict_core::data::Source;
use convict_core::oracle::Oracle;
use convict_core::{Case, DType, Hint, onnx};
use minijinja::{Value, context};
use std::path::{Path, PathBuf};

/// Larger tensors, those of a large case, are not written out. The script builds them.
const LARGEST_TENSOR: i64 = 1 << 20;

/// Writes `to/<id>/`, and returns that folder. An attachment takes a run of the case, under `limits`.
pub fn export(store: &Store, finding: &Finding, to: &Path, limits: &Limits) -> Result<PathBuf> {
    ensure!(Finding::is_id(&finding.id), "`{}` cannot be a folder's name", finding.id);
    let spec = crate::run::spec_of(&finding.backend)?;
    let attachment = attachment(finding, &spec, limits).unwrap_or_else(|error| {
        convict_backends::tell!("warning: {} gets no attachment: {error:#}", finding.id);
        None
    });
    let reproducer = script::context(finding, &spec)?;
    let script = render_source("repro.py", spec.runtime.export.script, &reproducer)?;
    let test = regression_test(finding, &spec, &reproducer)?;
    let report = context! {
        attachment => attachment.as_ref().map(|(name, _)| name),
        short => short(&spec, &reproducer, "snippet")?.map(|text| Vec::from_iter(text.lines().map(String::from))),
        test => test.first().map(|(name, _)| name),
        script => Vec::from_iter(script.lines()),
        ..draft(store, finding, &spec)?
    };
    let mut files = backend_test(&finding.model());
    files.extend(
        finding.then.iter().filter(|then| then.is_onnx()).map(|then| ("next_model.onnx".into(), onnx::model(&[then]))),
    );
    files.push(("report.md".into(), render_source("report.md", spec.runtime.export.report, &report)?.into_bytes()));
    files.extend(attachment.into_iter().chain(test));
    files.extend((spec.runtime.export.copies)(&spec)?.into_iter().map(|(name, text)| (name, text.into_bytes())));
    for (name, template) in spec.runtime.export.templates {
        files.push(((*name).into(), render_source(name, template, &reproducer)?.into_bytes()));
    }
    files.push(("repro.py".into(), script.into_bytes()));

    let folder = to.join(&finding.id);
    write(&folder, files)?;
    Ok(folder)
}

/// What `report.md` says of the finding, and of where it was seen.
fn draft(store: &Store, finding: &Finding, spec: &Spec) -> Result<Value> {
    let run = finding.sightings.iter().rev().find_map(|sighting| store.runs.iter().find(|run| run.id == sighting.run));
    let (case, is_fenced) = (&finding.case, !script::fence(finding, spec).is_null());
    let stops = [Verdict::Crashes, Verdict::Hangs].contains(&finding.verdict);
    let thread_count = match spec.threads_for(case) {
        0 => "the default number of threads".into(),
        1 => "one thread".into(),
        count => format!("{count} threads"),
    };
    let environment = script::environment(case, spec).into_iter().map(|(key, value)| format!("{key}={value}"));
    Ok(context! {
        finding,
        story => Story::new(finding),
        question => finding.verdict == Verdict::Ambiguous,
        package => spec.distribution(),
        own => (spec.runtime.export.context)(spec, case)?,
        emulator => script::emulator(finding, spec)?,
        graph => graph(finding),
        objection => crate::explain::checker_objection(case),
        has_negative_scale => Profile::of(case).all.has(Feature::NegativeScale),
        vnni => Story::vnni(finding),
        fenced => is_fenced,
        private => stops && is_fenced || finding.is_security_matter(),
        gpu => spec.on_cuda(),
        thread_count,
        optimiser => !spec.has_optimiser_off(),
        environment => Vec::from_iter(environment),
        cpu => run.map_or("unknown", |run| &run.cpu),
        os => run.map_or("Linux", |run| &run.os),
        convict => env!("CARGO_PKG_VERSION"),
    })
}

/// The runtime's script in the short frame, which has no guard pages and no emulator.
fn short(spec: &Spec, reproducer: &Value, form_of_script: &str) -> Result<Option<String>> {
    let context = context!(form_of_script, fence => false, ..reproducer.clone());
    let has_frame = !matches!(spec.runtime.export.test, Test::Script);
    has_frame.then(|| render_short(spec.runtime.export.script, &context)).transpose()
}

/// The files of a test in the form of the runtime's own project. A question has no right answer to test for.
fn regression_test(finding: &Finding, spec: &Spec, reproducer: &Value) -> Result<Vec<(String, Vec<u8>)>> {
    // Those frames run a model once, with one thread, and have no word for a custom operator or for 4 or 16 bits.
    let is_standard = |case: &Case| {
        let (graph, is_run_plainly) = (case.graph(), case.hints.iter().all(|hint| *hint < Hint::Rerun));
        is_run_plainly
            && graph.nodes.iter().all(|node| node.is_standard())
            && !graph.tensors.iter().any(|one| one.dtype.is_4_or_16_bit_integer())
    };
    let is_listable = finding.then.is_none()
        && is_standard(&finding.case)
        && finding.message != OVERWRITTEN
        && finding.company.is_empty()
        && finding.case.model_tensors().iter().all(|one| one.elements() <= model::LISTED);
    let texts: Vec<(&str, String)> = match spec.runtime.export.test {
        _ if finding.verdict == Verdict::Ambiguous => vec![],
        Test::Python => short(spec, reproducer, "test")?.map(|text| ("regression_test.py", text)).into_iter().collect(),
        Test::Files(files) if is_listable && !finding.case.is_large() => files
            .iter()
            .map(|&(name, source)| Ok((name, render_source(name, source, reproducer)?)))
            .collect::<Result<_>>()?,
        Test::Files(_) | Test::Script => vec![],
    };
    Ok(texts.into_iter().map(|(name, text)| (name.into(), text.into_bytes())).collect())
}

/// The file that the runtime writes while it runs the case, if it has such a thing.
fn attachment(finding: &Finding, spec: &Spec, limits: &Limits) -> Result<Option<(String, Vec<u8>)>> {
    let Some((name, option)) = (spec.runtime.export.attachment)(spec) else { return Ok(None) };
    let file = tempfile::NamedTempFile::new()?;
    let backend = Backend::start(&release_of(finding, spec).with(option, &file.path().to_string_lossy())?, limits)?;
    backend.executor().run_one(&finding.case.clone().into(), RunSettings::ALONE)?;
    Ok(Some((name.into(), std::fs::read(file)?)).filter(|(_, bytes)| !bytes.is_empty()))
}

/// `spec` at the release that `finding` was seen on.
fn release_of(finding: &Finding, spec: &Spec) -> Spec {
    spec.with_release(Release::Version(finding.version.clone()))
}

/// The nodes of the case's model, in words.
fn graph(finding: &Finding) -> String {
    let case = &finding.case;
    match &onnx::graph(&finding.model()).node[..] {
        [node] => format!("One {} node", node.op_type),
        nodes
            if case.is_qdq() && case.node.weights.is_some()
                || case.network.is_some()
                || !finding.company.is_empty() =>
        {
            format!("A graph of {}", convict_core::join(nodes.iter().map(|node| &node.op_type), ", "))
        }
        nodes => format!("A chain of {}", convict_core::join(nodes.iter().map(|node| &node.op_type), " → ")),
    }
}

pub fn write(folder: &Path, files: Vec<(String, Vec<u8>)>) -> Result<()> {
    // The folder may hold another case, with more tensors.
    for kind in ["input", "output"] {
        let remove = |nth: &u32| std::fs::remove_file(folder.join(format!("test_data_set_0/{kind}_{nth}.pb"))).is_ok();
        (0..).take_while(remove).for_each(drop);
    }
    for (name, bytes) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// A model of `cases` in the layout of ONNX's backend tests. The outputs are there only if every one has a right value.
/// What ONNX cannot express has no files.
pub fn backend_test(cases: &[&Case]) -> Vec<(String, Vec<u8>)> {
    if !cases.iter().all(|case| case.is_onnx()) {
        return vec![];
    }
    let mut files = vec![("model.onnx".to_owned(), onnx::model(cases))];
    if cases.iter().flat_map(|case| case.model_tensors()).any(|tensor| tensor.elements() > LARGEST_TENSOR) {
        return files;
    }
    let right = cases.iter().map(|case| right_outputs(case)).collect::<Option<Vec<_>>>().unwrap_or_default();
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (nth, case) in cases.iter().enumerate() {
        let encoded = |name: &str, dtype: DType, shape: &[i64], bytes| {
            onnx::tensor(&(onnx::prefix(nth, cases.len()) + name), dtype.onnx(), shape, bytes)
        };
        for (slot, tensor) in case.model_tensors().iter().enumerate().filter(|(_, tensor)| tensor.fed) {
            inputs.push(encoded(&tensor.name, tensor.dtype, &tensor.shape, tensor.encode(&Source::of(case, slot))));
        }
        for ((name, dtype), (shape, values)) in case.outputs().into_iter().zip(right.get(nth).into_iter().flatten()) {
            outputs.push(encoded(&name, dtype, shape, dtype.encode(values)));
        }
    }
    for (kind, tensors) in [("input", inputs), ("output", outputs)] {
        files.extend(
            tensors.into_iter().enumerate().map(|(nth, bytes)| (format!("test_data_set_0/{kind}_{nth}.pb"), bytes)),
        );
    }
    files
}

/// The shape and the elements of each of [`Case::outputs`], if all of them have a right value.
fn right_outputs(case: &Case) -> Option<Vec<(Vec<i64>, Vec<f64>)>> {
    let oracle = Oracle::new(case).ok().filter(|oracle| !oracle.is_large())?;
    let all = |oracle: &Oracle, element: fn(&Oracle, i64) -> Option<f64>| {
        Some((oracle.shape.clone(), (0..oracle.outputs()).map(|at| element(oracle, at)).collect::<Option<_>>()?))
    };
    let value = |oracle: &Oracle, at| oracle.at(at).value();
    let indices = case.node.indices.then(|| all(&oracle, |oracle, at| Some(oracle.node.index_at(at)? as f64)));
    let further = oracle.of_each_output().into_iter().skip(1).map(|oracle| all(&oracle, value));
    [all(&oracle, value)].into_iter().chain(indices).chain(further).collect()
}

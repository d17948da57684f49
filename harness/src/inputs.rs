//! What a CASE on the command line can be, and how each is read.

use crate::generate::FuzzTarget;
use crate::model_file::{self, ModelFile, folder_of, numbered_tensors, read};
use crate::run::Repro;
use crate::store::{Known, Store, read_text};
use anyhow::{Context, Result, anyhow, ensure};
use convict_core::onnx::{self, Imported, proto};
use convict_core::{Answer, Case, abridge};
use std::path::{Path, PathBuf};

/// How deep a folder of folders is searched. It is deeper than any test suite, and ends a loop of links.
const DEPTH: usize = 8;

pub struct Input {
    /// Where it came from, as the user would name it.
    pub source: String,
    pub case: Imported,
    /// These three are as in a [`Repro`], for a finding that needs them.
    pub company: Vec<Case>,
    pub place: usize,
    pub then: Option<Case>,
    /// It is a finding that shows only at times.
    pub is_flaky: bool,
    pub stored: Stored,
}

/// A backend test's own outputs.
pub enum Stored {
    Absent,
    /// They are there, but the case is not one that convict can judge.
    Unread,
    Answers(Vec<Answer>),
}

impl Input {
    fn new(source: impl Into<String>, case: Case) -> Self {
        Self {
            source: source.into(),
            case: Ok(case),
            company: vec![],
            place: 0,
            then: None,
            is_flaky: false,
            stored: Stored::Absent,
        }
    }

    /// `None` for a model that is not a case.
    pub fn repro(&self) -> Option<Repro> {
        Some(Repro::in_company(self.case.as_ref().ok()?.clone(), self.company.clone(), self.place, self.then.clone()))
    }
}

/// The cases that `argument` stands for. An id is looked up in the store at `reports`, then in the known list.
pub fn resolve(argument: &str, reports: &Path) -> Result<Vec<Input>> {
    resolve_each(argument, reports).into_iter().collect()
}

/// As [`resolve`], with an error in the place of each file or line that is bad.
pub fn resolve_each(argument: &str, reports: &Path) -> Vec<Result<Input>> {
    let path = Path::new(argument);
    if !path.exists() {
        return vec![from_word(argument, reports)];
    }
    let inputs = from_path(path, DEPTH);
    if inputs.is_empty() { vec![Err(anyhow!("{argument} holds no case"))] } else { inputs }
}

fn from_word(argument: &str, reports: &Path) -> Result<Input> {
    let word = argument.trim();
    if word.contains('=') || word.is_empty() {
        let case = argument.parse().with_context(|| format!("`{}` is not a case", abridge(word, 200)))?;
        return Ok(Input::new(argument, case));
    }
    ensure!(!word.contains(['/', '.']), "{argument} does not exist");
    let stored = Store::load(reports)?.and_then(|store| store.find(word).ok().map(|own| (own.repro(), own.flaky)));
    let listed = || {
        let (known, word) = (Known::of_environment()?, abridge(word, 200));
        let missing = || format!("`{word}` is no file, no one-line case, and no finding in {}", reports.display());
        let entry = known.find(&word).with_context(missing)?;
        anyhow::Ok((entry.runnable()?, entry.flaky))
    };
    let (repro, is_flaky) = stored.map_or_else(listed, Ok)?;
    let (company, place, then) = (repro.company_cases(), repro.place, repro.then_case().cloned());
    Ok(Input { company, place, then, is_flaky, ..Input::new(word, repro.case().clone()) })
}

fn from_path(path: &Path, depth: usize) -> Vec<Result<Input>> {
    try_path(path, depth).unwrap_or_else(|error| vec![Err(error)])
}

fn try_path(path: &Path, depth: usize) -> Result<Vec<Result<Input>>> {
    let all_good = |inputs: Vec<Input>| inputs.into_iter().map(Ok).collect();
    if path.join("model.onnx").is_file() {
        return from_model(&path.join("model.onnx"), path).map(all_good);
    }
    if path.is_dir() {
        let mut inputs = Vec::new();
        for child in children(path)? {
            let wanted = child.is_dir() || has_extension(&child, "onnx") || has_extension(&child, "cases");
            if depth > 0 && (wanted || is_from_libfuzzer(&child)) {
                inputs.extend(from_path(&child, depth - 1));
            }
        }
        return Ok(inputs);
    }
    if model_file::is_named_like_one(path) {
        return from_model(path, path).map(all_good);
    }
    ensure!(!has_extension(path, "pb"), "{} is a tensor; name the test's folder instead", path.display());
    if is_from_libfuzzer(path) {
        return from_libfuzzer(path).map(all_good);
    }
    let text = read_text(path)?;
    let parse = |(number, line): (usize, &str)| {
        let source = format!("{}:{number}", path.display());
        Ok(Input::new(&source, line.parse().with_context(|| format!("{source} is not a case"))?))
    };
    Ok(case_lines(&text).map(parse).collect())
}

/// The lines of a `.cases` file that are neither empty nor comments, with their numbers.
pub fn case_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty() && !line.trim().starts_with('#'))
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut children: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    children.sort();
    Ok(children)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// libFuzzer names its corpus files by their SHA-1, and its artifacts by a prefix and the same.
fn is_from_libfuzzer(path: &Path) -> bool {
    let name = name(path);
    let is_hash = name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash
        || ["crash-", "timeout-", "oom-", "leak-", "slow-unit-", "minimized-from-"]
            .iter()
            .any(|start| name.starts_with(start))
}

/// What raw bytes mean depends on the target. Its folder tells, or else every target's reading is run.
fn from_libfuzzer(path: &Path) -> Result<Vec<Input>> {
    let bytes = read(path)?;
    let named = path.parent().and_then(|folder| name(folder).parse::<FuzzTarget>().ok());
    let targets = named.as_ref().map_or(FuzzTarget::ALL, std::slice::from_ref);
    let mut cases: Vec<Case> = targets.iter().map(|target| target.generator().decode(&bytes)).collect();
    cases.dedup();
    Ok(cases.into_iter().map(|case| Input::new(path.display().to_string(), case)).collect())
}

/// One input for each `test_data_set_N` beside a `model.onnx`, or one with made-up data.
fn from_model(path: &Path, source: &Path) -> Result<Vec<Input>> {
    let file = ModelFile::read(path)?;
    let (whole, mut model) = (file.model.graph.clone().unwrap_or_default(), file.model.clone());
    model.graph.iter_mut().for_each(proto::Graph::fold_constants);
    let order = |case: &Case| model.graph.as_ref().map_or(vec![], |graph| onnx::output_order(case, graph));
    let with_file = |case: Case| {
        let outputs = order(&case).into_iter().map(|nth| whole.output[nth].name.clone()).collect();
        onnx::with_file(case, model.graph.as_ref().unwrap_or(&whole), file.self_contained(), outputs)
    };
    let mut sets = if name(path) == "model.onnx" { children(folder_of(path))? } else { vec![] };
    sets.retain(|set| set.is_dir() && name(set).starts_with("test_data_set_"));
    let one = |set: Option<&PathBuf>| {
        let tensors = |kind| set.map_or(Ok(vec![]), |set| numbered_tensors(set, kind));
        let source = set.filter(|_| sets.len() > 1).map_or(source, |set| set).display().to_string();
        let (inputs, outputs) = (tensors("input")?, tensors("output")?);
        let case = onnx::case_from(&model, &inputs).with_context(|| format!("in {source}"))?;
        let case = case.map(with_file);
        let stored = match &case {
            _ if outputs.is_empty() => Stored::Absent,
            Ok(case) => Stored::Answers(
                stored_answers(case, &outputs, &order(case)).with_context(|| format!("in the outputs of {source}"))?,
            ),
            Err(_) => Stored::Unread,
        };
        Ok(Input { source, case, company: vec![], place: 0, then: None, is_flaky: false, stored })
    };
    if sets.is_empty() { Ok(vec![one(None)?]) } else { sets.iter().map(Some).map(one).collect() }
}

/// `order` says where each of the case's outputs is among `outputs`.
fn stored_answers(case: &Case, outputs: &[proto::Tensor], order: &[usize]) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = Vec::new();
    for (nth, (name, dtype)) in case.outputs().into_iter().enumerate() {
        let place = order.get(nth).copied().unwrap_or(nth);
        let tensor = outputs.get(place).with_context(|| format!("output_{place}.pb, for {name}, is missing"))?;
        let shape = tensor.dims.clone();
        match answers.first_mut() {
            Some(y) if nth == 1 && case.node.indices => {
                (y.indices_shape, y.indices) = (Some(shape), tensor.integers()?)
            }
            _ => answers.push(Answer {
                shape,
                values: tensor.values(dtype)?,
                intermediate: nth > 0,
                ..Answer::default()
            }),
        }
    }
    Ok(answers)
}

//! `convict scan`

use super::run::{Line, json};
use super::{Common, Found, print, values};
use crate::judge::Verdict;
use crate::report::text::{plain, row, table};
use crate::run::{Backend, Repro, RunSettings};
use crate::scan::{self, Given, Layer};
use crate::store::Known;
use crate::triage::{Scope, Triage};
use anyhow::{Context, Result, ensure};
use convict_core::{abridge, join};
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The shape of an input, such as images=1x3x1280x1920, or the value of a symbolic dimension. Repeatable
    #[arg(long, value_name = "NAME=SHAPE", value_parser = values::parse::<Given>)]
    shape: Vec<Given>,
    /// The known list, or `none`. Default: the built-in list, and ./convict-known.toml if it exists
    #[arg(long, value_name = "FILE|none", env = "CONVICT_KNOWN")]
    known: Option<PathBuf>,
    /// Print a JSON object for each distinct node and backend
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Scanned<'a> {
    #[serde(flatten)]
    line: Line,
    nodes: &'a [String],
    /// The id of the known finding that a failure matches.
    known: Option<String>,
    overflows: &'a [String],
}

struct Scanner {
    backends: Vec<Backend>,
    /// For each backend that the known list has entries for.
    triage: Vec<Option<Triage>>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let model = crate::inputs::read_structure(&arguments.model)?;
    let layers =
        scan::layers(&model, &arguments.shape).with_context(|| format!("cannot scan {}", arguments.model.display()))?;
    let (known, backends) = (Known::load(arguments.known.as_deref())?, common.select(1)?);
    let triage =
        |backend: &Backend| Some(known.listed_for(&backend.target)).filter(|all| !all.is_empty()).map(Triage::new);
    let mut scanner = Scanner { triage: backends.iter().map(triage).collect(), backends };
    let (mut checked, mut differing, mut overflowing, mut worst) = (0, 0, 0, Verdict::Agrees);
    for layer in &layers {
        let sizes = layer.case.iter().flat_map(scan::overflows);
        let overflows: Vec<String> = sizes.map(|(threshold, size)| format!("{threshold} ({size})")).collect();
        let lines = scanner.check(layer, &overflows)?;
        print(&if arguments.json { json(&lines)? } else { text(layer, &lines) })?;
        let count = |holds: bool| if holds { layer.names.len() } else { 0 };
        checked += count(lines.iter().any(|one| one.line.verdict != Verdict::Unsupported));
        differing += count(lines.iter().any(|one| one.line.verdict.is_failure()));
        overflowing += count(!overflows.is_empty());
        worst = lines.iter().map(|one| one.line.verdict).fold(worst, Verdict::min);
    }
    let nodes: usize = layers.iter().map(|layer| layer.names.len()).sum();
    let summary = format!(
        "{nodes} node{}, {} distinct: {checked} checked, {differing} with a difference, {overflowing} with a size past 2^31\n",
        if nodes == 1 { "" } else { "s" },
        layers.len()
    );
    if arguments.json {
        eprint!("{summary}")
    } else {
        print(&summary)?
    }
    ensure!(
        checked > 0,
        if nodes == 0 { "the model has no pooling or convolution node" } else { "no node was judged" }
    );
    Ok((worst < Verdict::Ambiguous).into())
}

impl Scanner {
    fn check<'a>(&mut self, layer: &'a Layer, overflows: &'a [String]) -> Result<Vec<Scanned<'a>>> {
        let repro = layer.case.as_ref().map(|case| Repro::from(scan::affordable(case)));
        let mut lines = Vec::new();
        for (backend, triage) in self.backends.iter().zip(&mut self.triage) {
            let mut line = Line {
                source: layer.names.join(", "),
                case: repro.as_ref().ok().map(|repro| repro.case().to_string()),
                backend: backend.target.spec.label(),
                version: backend.target.version().into(),
                op: layer.op.clone(),
                verdict: Verdict::Unsupported,
                kind: None,
                message: repro.as_ref().err().map_or(String::new(), ToString::to_string),
                usage: None,
            };
            let mut known = None;
            if let Ok(repro) = &repro {
                let executor = &mut backend.executor();
                let batch = executor.run(std::slice::from_ref(repro), RunSettings::ALONE)?;
                let judgement = batch[0].judgement.clone();
                if let Some(triage) = triage.as_mut().filter(|_| judgement.class.is_some()) {
                    triage.replay_known(
                        executor,
                        &Scope { ops: &[repro.case().op()], large: repro.subject.is_large() },
                    )?;
                    known = triage.file(executor, &batch, 0)?.known;
                }
                (line.verdict, line.kind, line.message) = (judgement.verdict, judgement.kind, judgement.message);
            }
            lines.push(Scanned { line, nodes: &layer.names, known, overflows });
        }
        Ok(lines)
    }
}

/// One line for a layer that every backend gets right, and more for any other.
fn text(layer: &Layer, lines: &[Scanned]) -> String {
    let mut rows: Vec<Vec<String>> = Vec::new();
    if let Some(first) = lines.first().filter(|_| layer.case.is_ok()) {
        rows.extend(first.overflows.iter().map(|size| row([&"size", &"past 2^31", size])));
        for Scanned { line, known, .. } in lines.iter().filter(|one| one.line.verdict != Verdict::Agrees) {
            let known = known.as_ref().map_or(String::new(), |id| format!(" [known: {id}]"));
            rows.push(row([&line.backend, &line.verdict, &(abridge(&line.message, 200) + &known)]));
        }
    }
    let agreeing = lines.iter().filter(|one| one.line.verdict == Verdict::Agrees).count();
    let state = match &layer.case {
        Ok(_) => format!("{agreeing} of {} backends agree", lines.len()),
        Err(why) => format!("not checked: {why}"),
    };
    let mut text = plain(&format!("{} {}: {state}", layer.op, layer.names.join(", "))) + "\n";
    if let Some(case) = layer.case.as_ref().ok().filter(|_| !rows.is_empty()) {
        let ran = lines.first().and_then(|first| first.line.case.as_ref()).filter(|ran| **ran != case.to_string());
        let fewer = ran.map(|ran| format!("  run with fewer filters: {ran}\n"));
        text += &format!("  {case}\n{}{}", join(fewer, ""), table(&rows, "  "));
    }
    text
}

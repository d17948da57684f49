//! `convict scan`

use super::run::{Line, json};
use super::{Common, Found, print, values};
use crate::backend::Backend;
use crate::campaign::Ran;
use crate::judge::{Subject, Verdict};
use crate::report::text::{plain, row, table};
use crate::scan::{self, Given, Layer};
use crate::store::{Known, Status};
use crate::triage::{Bench, Triage};
use anyhow::{Context, Result, ensure};
use convict_core::{abridge, join};
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;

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
    known: Known,
    /// For each backend.
    triage: Vec<Triage>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let model = crate::inputs::read_structure(&arguments.model)?;
    let layers =
        scan::layers(&model, &arguments.shape).with_context(|| format!("cannot scan {}", arguments.model.display()))?;
    let (known, backends) = (Known::load(arguments.known.as_deref())?, common.select(1)?);
    let mut scanner = Scanner { triage: backends.iter().map(|_| Triage::default()).collect(), backends, known };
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
        let subject = layer.case.as_ref().map(|case| Arc::new(Subject::new(scan::affordable(case))));
        let mut lines = Vec::new();
        for (backend, triage) in self.backends.iter().zip(&mut self.triage) {
            let mut line = Line {
                source: layer.names.join(", "),
                case: subject.as_ref().ok().map(|subject| subject.case.to_string()),
                backend: backend.spec.label(),
                version: backend.version().into(),
                op: layer.op.clone(),
                verdict: Verdict::Unsupported,
                kind: None,
                message: subject.as_ref().err().map_or(String::new(), ToString::to_string),
                usage: None,
            };
            let mut known = None;
            if let Ok(subject) = &subject {
                let mut lease = backend.lease();
                let ran = Ran::solo(&mut lease, vec![subject.clone()])?;
                let judgement = ran.judgements[0].clone().context("the node was not run")?;
                if judgement.class.is_some() && self.known.entries.iter().any(|entry| entry.accuses(&backend.spec)) {
                    let mut bench = Bench { lease: &mut lease, backends: &[], known: &self.known };
                    known = recognise(triage, &mut bench, &ran)?;
                }
                (line.verdict, line.kind, line.message) = (judgement.verdict, judgement.kind, judgement.message);
            }
            lines.push(Scanned { line, nodes: &layer.names, known, overflows });
        }
        Ok(lines)
    }
}

/// The known finding that the one failure of `ran` shrinks to, if there is one.
fn recognise(triage: &mut Triage, bench: &mut Bench, ran: &Ran) -> Result<Option<String>> {
    let backend = bench.lease.backend;
    triage.replay_known(bench, ran.subjects[0].is_large(), convict_core::Op::ALL)?;
    let before = triage.findings(backend, bench.known);
    ran.judgements.iter().flatten().try_for_each(|judgement| triage.place(bench, ran, 0, judgement).map(drop))?;
    let mut after = triage.findings(backend, bench.known);
    after.retain(|now| {
        now.status == Status::Known && !before.iter().any(|then| then.id == now.id && then.hits == now.hits)
    });
    Ok(after
        .into_iter()
        .find(|now| ran.judgements.iter().flatten().any(|own| own.verdict == now.verdict))
        .map(|now| now.id))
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

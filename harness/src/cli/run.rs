//! `convict run`

use super::{Common, Found, print};
use crate::inputs::{self, Input, Stored};
use crate::judge::{Kind, Subject, Tolerance, Verdict};
use crate::report::text::{plain, row, table};
use crate::run::{Backend, Executor, Observed, Repro, RunSettings, Selection};
use anyhow::{Result, ensure};
use convict_core::answer::Usage;
use convict_core::{Outcome, abridge};
use serde::Serialize;

/// The workers in which the case of a flaky finding must pass, before it is said to agree.
const TRIES_IF_FLAKY: u64 = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// A one-line case, a finding's id, a file of cases, a libFuzzer artifact, a .onnx file, a backend-test folder,
    /// or a folder of any of these
    #[arg(value_name = "CASE", required = true)]
    cases: Vec<String>,
    /// Print a JSON object for each case and backend
    #[arg(long)]
    json: bool,
    /// Exit with status 2, in place of 0, if any case is `unsupported` on any backend
    #[arg(long)]
    strict: bool,
}

/// One case on one backend.
#[derive(Clone, Serialize)]
pub struct Line {
    pub source: String,
    pub case: Option<String>,
    pub backend: String,
    pub version: String,
    pub op: String,
    pub verdict: Verdict,
    pub kind: Option<Kind>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let (mut inputs, mut bad) = (Vec::new(), Vec::new());
    for input in arguments.cases.iter().flat_map(|case| inputs::resolve_each(case, &common.reports)) {
        input.map_or_else(|error| bad.push(format!("{error:#}")), |input| inputs.push(input));
    }
    let all_good = || {
        ensure!(bad.is_empty(), "{}", bad.join("\nerror: "));
        Ok(())
    };
    if inputs.is_empty() {
        all_good()?;
    }
    let Selection { backends, gaps, .. } = common.select()?;
    let mut executors: Vec<Executor> = backends.iter().map(Backend::executor).collect();
    let mut verdicts = Vec::new();
    for input in &inputs {
        let lines = judge(input, &mut executors)?;
        print(&if arguments.json { json(&lines)? } else { text(input, &lines) })?;
        verdicts.extend(lines.iter().map(|line| line.verdict));
    }
    for executor in &executors {
        for Observed { repro, judgement, .. } in &executor.displaced {
            let (backend, what) = (executor.target().label(), &judgement.message);
            convict_backends::tell!(
                "{}",
                plain(&format!("{backend} failed after earlier cases, on {}: {what}", repro.case()))
            );
            verdicts.push(judgement.verdict);
        }
    }
    all_good()?;
    conclude(&verdicts, &gaps, arguments.strict)
}

fn conclude(verdicts: &[Verdict], gaps: &[String], strict: bool) -> Result<Found> {
    if verdicts.iter().any(|verdict| verdict.is_failure()) {
        return Ok(Found::Something);
    }
    ensure!(gaps.is_empty(), "{}", gaps.join("; "));
    let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
    let (unchecked, unsupported) = (count(Verdict::Unchecked), count(Verdict::Unsupported));
    ensure!(unchecked == 0, "{unchecked} of the verdicts are `unchecked`");
    ensure!(count(Verdict::Agrees) > 0, "no case was judged: every verdict is `unsupported`");
    ensure!(!strict || unsupported == 0, "{unsupported} of the verdicts are `unsupported`");
    Ok(Found::NothingNew)
}

pub fn json(lines: &[impl Serialize]) -> Result<String> {
    lines.iter().map(|line| Ok(serde_json::to_string(line)? + "\n")).collect()
}

/// A line for each backend, and one for the stored outputs if there are any.
fn judge(input: &Input, executors: &mut [Executor]) -> Result<Vec<Line>> {
    let (case, op, message) = match &input.case {
        Ok(case) => (Some(case.to_string()), case.op().to_string(), String::new()),
        Err(unsupported) => (None, unsupported.op.clone(), unsupported.why.clone()),
    };
    let line = |backend: String, version: &str, observed: Option<Observed>| {
        let (source, case, op, version) = (input.source.clone(), case.clone(), op.clone(), version.to_owned());
        let usage = observed.as_ref().and_then(|observed| observed.answer()?.usage);
        let (verdict, kind, message) = match observed {
            Some(Observed { judgement, .. }) => (judgement.verdict, judgement.kind, judgement.message),
            None => (Verdict::Unsupported, None, message.clone()),
        };
        Line { source, case, backend, version, op, verdict, kind, message, usage }
    };

    let mut lines = Vec::new();
    for executor in executors {
        let (target, observed) =
            (executor.target(), input.repro().map(|repro| observe(executor, &repro, input.is_flaky)));
        executor.replace_suspect_workers();
        lines.push(line(target.spec.label(), target.version(), observed.transpose()?));
    }
    match (&input.stored, &input.case) {
        (Stored::Absent, _) => {}
        (Stored::Answers(answers), Ok(case)) => {
            let outcome = Outcome::Answered(answers.clone());
            let judgement = Subject::new(case.clone()).judge(&outcome, Tolerance::Suite);
            lines.push(line("stored".into(), "", Some(Observed::new(case.clone().into(), outcome, judgement))));
        }
        _ => lines.push(line("stored".into(), "", None)),
    }
    Ok(lines)
}

fn observe(executor: &mut Executor, repro: &Repro, is_flaky: bool) -> Result<Observed> {
    let mut observed = executor.run_one(repro, RunSettings::ALONE)?;
    for heap in (1..TRIES_IF_FLAKY).filter(|_| is_flaky) {
        if observed.judgement.verdict == Verdict::Agrees {
            observed = executor.run_one(repro, RunSettings { heap: Some(heap), ..RunSettings::FRESH })?;
        }
    }
    Ok(observed)
}

fn text(input: &Input, lines: &[Line]) -> String {
    let mut heading = vec![input.source.trim().to_owned()];
    heading.extend(input.case.iter().map(ToString::to_string).filter(|line| *line != input.source.trim()));
    heading.extend(input.company.iter().map(|other| format!("with {other}")));
    heading.extend(input.then.iter().map(|then| format!("then {then}")));
    let heading: String = heading.iter().map(|line| plain(&abridge(line, 240)) + "\n").collect();
    let rows: Vec<_> =
        lines.iter().map(|line| row([&line.backend, &line.version, &line.verdict, &line.message])).collect();
    heading + &table(&rows, "  ")
}

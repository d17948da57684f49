//! A finding in words, for every kind of report to lay out.

use crate::explain;
use crate::finding::{Behaviour, Finding};
use crate::judge::{Kind, Subject, Verdict, show_shape};
use convict_core::oracle::{Expected, Oracle};
use convict_core::{DType, Isa, abridge, join, unravel};
use serde::Serialize;

/// How many outputs are listed on one line: what fits a terminal.
const LISTED: usize = 12;

#[derive(Serialize)]
pub struct Story {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub worked: Vec<String>,
    /// What is expected, and then what each backend does.
    pub results: Vec<Line>,
    pub specification: String,
    pub boundary: Option<String>,
}

#[derive(Serialize)]
pub struct Line {
    pub who: String,
    pub verdict: String,
    pub what: String,
}

impl Story {
    pub fn new(finding: &Finding) -> Self {
        let Finding { op, case, .. } = finding;
        let verdict = join([finding.verdict.name()].into_iter().chain(finding.kind.map(|kind| kind.name())), ", ");
        let [before, after] = *finding.own_behaviour().and_then(|own| own.rewritten.clone()).unwrap_or_default();
        let mut facts = vec![
            ("verdict", verdict),
            ("status", format!("{}, {} hit{}", finding.status, finding.hits, if finding.hits == 1 { "" } else { "s" })),
            ("device", finding.device.clone().unwrap_or_default()),
            ("trigger", finding.trigger.join(", ")),
            ("what", finding.message.clone()),
            ("same cause as", finding.cause.clone().filter(|cause| *cause != finding.id).unwrap_or_default()),
            ("aliases", finding.aliases.join(", ")),
            ("also on", finding.also.join(", ")),
            ("remarks", Self::remarks(finding).join("; ")),
            ("case", abridge(&case.to_string(), 2000)),
            ("before the rewrite", abridge(&before, 2000)),
            ("after the rewrite", abridge(&after, 2000)),
            ("in one model with", abridge(&join(&finding.company, "; "), 2000)),
            ("at a real size", join(finding.real_case.iter().map(|real| abridge(&real.case.to_string(), 2000)), "")),
            ("error there", Self::real_error(finding).unwrap_or_default()),
            ("then", join(&finding.then, "")),
            ("passes", abridge(&join(&finding.control, ""), 2000)),
            ("note", finding.note.clone()),
            ("caveat", finding.caveat.clone()),
            ("upstream", finding.link.clone()),
            ("introduced in", finding.introduced.clone().unwrap_or_default()),
        ];
        facts.retain(|(_, value)| !value.is_empty());

        let subject = Subject::new(finding.then.as_ref().unwrap_or(case).clone());
        let expected = match &subject.oracle {
            Ok(oracle) => expected(oracle, finding, oracle.output_type, subject.case.node.indices),
            Err(rule) => format!("an error: {rule}"),
        };
        let mut results = vec![Line { who: "expected".into(), verdict: String::new(), what: expected }];
        results.extend(finding.behaviour.iter().map(|behaviour| Line {
            who: format!("{} {}", behaviour.backend, behaviour.version),
            verdict: behaviour.verdict.to_string(),
            what: actual(behaviour, finding),
        }));
        let by_convention = finding.verdict == Verdict::Wrong && explain::convention(&subject, finding.kind).is_some();
        Self {
            title: super::sentence::sentence(finding) + if by_convention { ", by convention" } else { "" },
            facts,
            worked: if finding.then.is_some() {
                vec![]
            } else {
                explain::worked(&subject, Self::position(finding, &subject))
            },
            results,
            specification: op.specification(case.opset),
            boundary: finding.boundary.as_ref().map(ToString::to_string),
        }
    }

    /// Without anything that its case could be built from.
    pub fn withheld(self, id: &str) -> Self {
        let is_harmless = |(name, _): &(&str, String)| {
            !["what", "case", "in one model with", "at a real size", "then", "passes"].contains(name)
        };
        let mut facts: Vec<_> = self.facts.into_iter().filter(is_harmless).collect();
        facts.push(("withheld", format!("It may be a security matter. `convict show {id}` has its case.")));
        let results = self.results.into_iter().skip(1).map(|line| Line { what: String::new(), ..line }).collect();
        Self { facts, worked: vec![], results, ..self }
    }

    /// The output to look at: the first that differs, or else the first without a value.
    pub fn position(finding: &Finding, subject: &Subject) -> Option<i64> {
        let oracle = subject.oracle.as_ref().ok()?;
        let is_empty = |at: i64| oracle.node_position(at).is_some_and(|own| oracle.node.plan.window(own).len() == 0);
        let undefined =
            || (0..oracle.outputs().min(4096)).find(|&at| oracle.at(at) == Expected::Undefined || is_empty(at));
        finding.position.filter(|at| (0..oracle.outputs()).contains(at)).or_else(undefined)
    }

    /// How far off the output of its real layer is, such as `12%`.
    pub fn real_error(finding: &Finding) -> Option<String> {
        finding.real_case.as_ref().filter(|_| finding.verdict == Verdict::Wrong).map(|real| format!("{}%", real.error))
    }

    /// What is known of the instructions that a quantised convolution's wrong output needs.
    pub fn vnni(finding: &Finding) -> Option<&'static str> {
        let case = &finding.case;
        let seen: Vec<bool> = finding.cpus.iter().filter_map(|cpu| cpu.has_vnni()).collect();
        match (seen.contains(&true), seen.contains(&false)) {
            _ if case.quantisation.is_none() || case.node.weights.is_none() || finding.kind != Some(Kind::Value) => {
                None
            }
            _ if case.isa != Isa::Native => Some("needs the kernels of a CPU without VNNI"),
            (true, true) => Some("seen on CPUs with and without VNNI"),
            (true, false) => Some("seen on a CPU with VNNI"),
            (false, true) => Some("seen on a CPU without VNNI"),
            (false, false) => None,
        }
    }

    /// Short things that a reader should know even from a list.
    pub fn remarks(finding: &Finding) -> Vec<String> {
        let flags = [
            (finding.needs_optimiser && finding.pass.is_none(), "needs the optimiser"),
            (finding.needs_one_thread, "needs one thread"),
            (finding.flaky, "flaky"),
            (finding.unshrunk, "not shrunk"),
        ];
        let mut remarks = Vec::from_iter(finding.worse.map(|change| change.to_string()));
        remarks.extend(flags.iter().filter(|(set, _)| *set).map(|(_, remark)| (*remark).into()));
        remarks.extend(
            finding.also_on_cpu.map(|also| if also { "the CPU has it too" } else { "only on this target" }.into()),
        );
        remarks.extend(finding.pass.iter().map(|pass| format!("needs the optimiser's {pass}")));
        remarks.extend(Self::vnni(finding).map(String::from));
        remarks.extend(finding.boundary.iter().map(ToString::to_string));
        if (finding.verdict, finding.kind) == (Verdict::Ambiguous, Some(Kind::Validation)) {
            for (did, answered) in [("refused", false), ("run", true)] {
                let those = finding
                    .behaviour
                    .iter()
                    .filter(|b| b.verdict == Verdict::Ambiguous && b.shape.is_some() == answered);
                remarks.extend(
                    Some(join(those.map(|b| &b.backend), ", "))
                        .filter(|who| !who.is_empty())
                        .map(|who| format!("{did} by {who}")),
                );
            }
        }
        let other_release = |other: &&Behaviour| other.backend == finding.backend && other.version != finding.version;
        let numbers = |version: &str| version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
        for other in finding.behaviour.iter().filter(other_release).filter(|other| other.verdict == Verdict::Agrees) {
            remarks.push(match numbers(&other.version).zip(numbers(&finding.version)) {
                Some((passes, fails)) if passes > fails => format!("fixed in {}", other.version),
                Some(_) => format!("introduced in {}, not in {}", finding.version, other.version),
                None => format!("not in {}", other.version),
            });
        }
        remarks
    }
}

fn outputs(shape: &[i64], values: &[String], indices: &[i64]) -> String {
    let more = if convict_core::volume(shape) > LISTED as i64 { ", …" } else { "" };
    let mut text = format!("{}: [{}{more}]", show_shape(shape), join(values.iter().take(LISTED), ", "));
    if !indices.is_empty() {
        text += &format!(", indices [{}{more}]", join(indices.iter().take(LISTED), ", "));
    }
    text
}

fn one_output(finding: &Finding, shape: &[i64], position: i64, value: &str, index: Option<i64>) -> String {
    let index = index.map_or(String::new(), |index| format!(", index {index}"));
    let name = &finding.case.outputs()[0].0;
    format!("{}: {name}[{}] = {value}{index}", show_shape(shape), join(unravel(position, shape), ","))
}

/// The finding's position, if it is too far in for a list of the first outputs to show it.
fn far_position(finding: &Finding) -> Option<i64> {
    let large = finding.case.is_large();
    finding.position.filter(|&position| large || position >= LISTED as i64)
}

fn expected(oracle: &Oracle, finding: &Finding, dtype: DType, indexed: bool) -> String {
    let value = |position| oracle.at(position).value().map_or("undefined".into(), |value| dtype.show(value));
    let index = |position| indexed.then(|| oracle.node.index_at(position).unwrap_or(-1));
    if let Some(position) = far_position(finding).filter(|&position| position < oracle.outputs()) {
        return one_output(finding, &oracle.shape, position, &value(position), index(position));
    }
    let first = 0..oracle.outputs().min(LISTED as i64);
    outputs(&oracle.shape, &first.clone().map(value).collect::<Vec<_>>(), &first.filter_map(index).collect::<Vec<_>>())
}

fn actual(behaviour: &Behaviour, finding: &Finding) -> String {
    match (&behaviour.shape, far_position(finding).zip(behaviour.value.as_ref())) {
        (None, _) => behaviour.message.clone(),
        (Some(shape), Some((position, value))) => one_output(finding, shape, position, value, behaviour.index),
        (Some(shape), None) if behaviour.values.is_empty() => show_shape(shape),
        (Some(shape), None) => {
            let misshapen = behaviour.indices_shape.iter().map(|shape| format!(" of shape {}", show_shape(shape)));
            outputs(shape, &behaviour.values, &behaviour.indices) + &misshapen.collect::<String>()
        }
    }
}

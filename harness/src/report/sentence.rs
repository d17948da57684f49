//! A finding in one plain sentence, which is safe as a title in any markup.

use crate::explain::SATURATED;
use crate::features::Features;
use crate::finding::Finding;
use crate::judge::{Kind, OVERWRITTEN, Verdict};
use crate::signature::Qualifier;
use convict_core::join;
use convict_core::oracle::Reading;

/// The words of triggers that do not read as they are after "with".
const PHRASES: [(&str, &str); 36] = [
    ("2 or more axes", "2 or more spatial axes"),
    ("3 axes", "3 spatial axes"),
    ("batch > 1", "a batch of several"),
    ("channels > 1", "several channels"),
    ("filters > 1", "several filters"),
    ("depthwise", "one group for each channel"),
    ("bias", "a bias"),
    ("p > 2", "p above 2"),
    ("axis longer than 1", "an input longer than 1"),
    ("axis of 16 or more", "an input of 16 or more"),
    ("kernel > 1", "a kernel above 1"),
    ("stride > 1", "a stride"),
    ("dilated axis", "a dilation"),
    ("begin pad", "a begin pad"),
    ("end pad", "an end pad"),
    ("pad >= kernel", "a pad as large as the kernel"),
    ("kernel larger than the input", "a kernel larger than the input"),
    ("ceil overhang", "a ceil_mode window that reaches past the end"),
    ("last window starts past the input", "a last window that starts past the input"),
    ("window with no input element", "a window that lies wholly in padding"),
    ("negative SAME pad", "a SAME pad that works out negative"),
    ("a constant widens its input", "a constant that broadcasts its input"),
    ("the constant comes first", "the constant as the first operand"),
    ("an intermediate is a graph output", "an intermediate tensor as a graph output"),
    ("quantised", "quantisation"),
    ("attribute around 2^31 or beyond", "a huge attribute"),
    ("dynamic shape", "a dynamic shape"),
    ("undeclared rank", "an input of undeclared rank"),
    ("not float32", "another type than float32"),
    ("lowest value", "the lowest finite value"),
    ("highest value", "the highest finite value"),
    ("-inf", "minus infinity"),
    ("+inf", "infinity"),
    ("empty input", "an empty input"),
    ("large tensor", "a large tensor"),
    ("batch of 1", "a batch of 1"),
];

fn phrase(word: &str) -> String {
    match (PHRASES.iter().find(|(own, _)| *own == word), word.rsplit_once(' ')) {
        (Some((_, phrase)), _) => (*phrase).into(),
        (_, Some((operator, "node"))) => operator.into(),
        (_, Some((node, side @ ("before" | "after")))) => format!("{node} {side} it"),
        _ => word.replace(" >= ", " of at least ").replace(" > ", " above ").replace(" < ", " below "),
    }
}

fn what_it_does(finding: &Finding) -> String {
    // A check names its fault, such as "a data race", where a crash has a signal.
    let how = finding.message.split(':').next().and_then(|start| start.split(" at ").next()).unwrap_or("");
    if finding.verdict == Verdict::Crashes && (how.starts_with("a ") || how.starts_with("an ")) {
        return format!("has {how} on");
    }
    String::from(match (finding.verdict, finding.kind) {
        _ if finding.then.is_some() => "fails in the next model after",
        (Verdict::Crashes, _) => "crashes on",
        (Verdict::Hangs, _) => "hangs on",
        (Verdict::RefusesValid, _) => "refuses a valid",
        (Verdict::AcceptsInvalid, _) => "accepts an invalid",
        (Verdict::Ambiguous, _) => "reads the specification differently for",
        (Verdict::Unsupported, _) => "does not run a valid",
        _ if finding.message == OVERWRITTEN => "overwrites an input of",
        (_, Some(Kind::Shape)) => "gives a wrong shape for",
        _ if finding.case.backward.is_some() => "gives wrong gradients for",
        (_, Some(Kind::Index)) => "gives wrong indices for",
        _ => "gives wrong values for",
    })
}

/// Such as "onnxruntime 1.32.0 gives a wrong shape for MaxPool with SAME padding and a dilation".
pub fn sentence(finding: &Finding) -> String {
    let Finding { backend, version, op, trigger, case, .. } = finding;
    let spec = crate::run::spec_of(backend).ok();
    let (name, settings) = backend.split_once(':').unwrap_or((backend, ""));
    // The package of `cuda` is only its compiler.
    let name = spec.filter(|spec| !spec.runtime.is_on_cuda).and_then(|spec| spec.distribution()).unwrap_or(name);
    let settings = if settings.is_empty() { String::new() } else { format!(" ({settings})") };
    // The other words are a runtime's error, a rule or a reading.
    let is_tested =
        |word: &&String| !Features::named(&[(*word).clone()]).is_empty() || word.parse::<Qualifier>().is_ok();
    let mut phrases: Vec<String> =
        trigger.iter().filter(is_tested).filter(|_| !finding.unshrunk).map(|word| phrase(word)).collect();
    let last = phrases
        .pop()
        .map(|last| if phrases.is_empty() { last } else { format!("{} and {last}", join(&phrases, ", ")) });
    let symptom = finding.symptom.as_ref();
    // A catalogued finding has no symptom, and its trigger starts with its reading.
    let reading = symptom.map_or_else(|| trigger.first().and_then(|word| Reading::named(word)), |own| own.reading);
    let reason = match (case.plan(), reading) {
        (Err(rule), _) => format!(": {}", phrase(&rule.to_string())),
        (_, Some(reading)) if last.is_none() => format!(": {}", phrase(&reading.to_string())),
        _ if symptom.is_some_and(|own| own.has_misreading(SATURATED)) => ", whose sums saturate without VNNI".into(),
        _ => String::new(),
    };
    let invalid = if case.plan().is_err() && finding.verdict != Verdict::AcceptsInvalid { " an invalid" } else { "" };
    let with = last.map_or(String::new(), |all| format!(" with {all}"));
    let company = match (finding.company.is_empty(), &case.network) {
        (false, _) => " in a shared model",
        (true, Some(_)) => " in a graph",
        (true, None) => "",
    };
    let sentence = format!("{name} {version}{settings} {}{invalid} {op}{company}{with}{reason}", what_it_does(finding));
    let words = sentence
        .split(|c: char| !(c.is_alphanumeric() || "._-,:=()+^'/".contains(c)))
        .map(|word| word.trim_matches('_'));
    join(words.filter(|word| !word.is_empty()), " ")
}

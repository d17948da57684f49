//! `convict bisect`

use super::{Common, Found, print};
use crate::inputs;
use crate::judge::Verdict;
use crate::report::text::{row, table};
use crate::run::{Backend, RunSettings};
use anyhow::{Context, Result, anyhow, bail, ensure};
use convict_backends::setup::{self, version_key};
use convict_backends::{Release, Spec};
use convict_core::{abridge, join};
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct Arguments {
    /// One case, in any form that `run` takes. `-b ort` searches every release, and `-b ort@A -b ort@B` those between
    case: String,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let inputs = inputs::resolve(&arguments.case, &common.reports)?;
    let [input] = &inputs[..] else { bail!("{} holds {} cases, and bisect takes one", arguments.case, inputs.len()) };
    input.case.as_ref().map_err(|unsupported| anyhow!("{}: {}", input.source, unsupported.why))?;
    let repro = input.repro().context("it is no case")?;
    let (releases, too_old) = releases(&common.backends)?;
    let name = |nth: usize| match &releases[nth].release {
        Release::Version(version) => version.clone(),
        _ => releases[nth].to_string(),
    };
    let limits = common.limits(1)?;
    let mut tried: BTreeMap<usize, (Option<Verdict>, String)> = BTreeMap::new();
    let span = search(releases.len(), &mut |nth| {
        let verdict = tried.entry(nth).or_insert_with(|| {
            let backend = setup::install(&releases[nth]).and_then(|()| Backend::start(&releases[nth], &limits));
            let result = match backend.and_then(|backend| backend.executor().run_one(&repro, RunSettings::FRESH)) {
                Ok(observed) => (Some(observed.judgement.verdict), observed.judgement.message),
                Err(error) => (None, format!("{error:#}")),
            };
            convict_backends::tell!("{}: {}", name(nth), result.0.map_or("skipped", Verdict::name));
            result
        });
        verdict.0.filter(|verdict| verdict.is_judged()).map(Verdict::is_failure)
    });

    let line = |(&nth, (verdict, message)): (&usize, &(Option<Verdict>, String))| {
        row([&name(nth), &verdict.map_or("skipped", Verdict::name), &abridge(message, 160)])
    };
    print(&table(&tried.iter().map(line).collect::<Vec<_>>(), ""))?;
    if !too_old.is_empty() {
        print(&format!("Skipped, because convict cannot load them: {}\n", join(too_old, ", ")))?;
    }
    let judged = tried.values().filter(|(verdict, _)| verdict.is_some_and(Verdict::is_judged)).count();
    ensure!(judged > 0, "no release could judge the case");
    let Some(Span { before, first, last, after }) = span else {
        return print(&format!("\nIt passes on all {judged} releases that could run it.\n"))
            .map(|()| Found::NothingNew);
    };
    let start = match before {
        Some(before) => format!("introduced in {} (passes on {})", name(first), name(before)),
        None => format!("already in {}, the oldest release that could run it", name(first)),
    };
    let end = match after {
        Some(after) => format!("fixed in {} (last fails on {})", name(after), name(last)),
        None => format!("still in {}", name(last)),
    };
    print(&format!("\n{}: {start}; {end}\n", releases[0].label()))?;
    Ok(Found::NothingNew)
}

/// The releases to search, oldest first and local builds last, and the versions that are too old to load.
fn releases(specs: &[Spec]) -> Result<(Vec<Spec>, Vec<String>)> {
    let spec = specs.first().context("name the runtime to bisect, such as `-b ort`")?;
    ensure!(specs.iter().all(|other| other.label() == spec.label()), "every -b must name the same runtime and options");
    let mut versions = setup::releases(spec)?;
    let package = spec.runtime.package.context("it has no releases")?;
    let named = |spec: &Spec| match &spec.release {
        Release::Version(version) if version == "latest" => versions.last().cloned(),
        Release::Version(version) => Some(version.clone()),
        Release::Pinned => Some(package.pinned.into()),
        Release::Path(_) => None,
    };
    let ends: Vec<String> = specs.iter().filter(|_| specs.len() > 1).filter_map(named).collect();
    if let Some(unknown) = ends.iter().find(|end| !versions.contains(end)) {
        bail!("{} has no release {unknown}", spec.runtime.name);
    }
    let builds: Vec<Spec> = specs.iter().filter(|spec| matches!(spec.release, Release::Path(_))).cloned().collect();
    let low = ends.iter().map(|end| version_key(end)).min();
    let high = ends.iter().map(|end| version_key(end)).max().filter(|_| builds.is_empty());
    versions.retain(|v| {
        low.as_ref().is_none_or(|low| version_key(v) >= *low)
            && high.as_ref().is_none_or(|high| version_key(v) <= *high)
    });
    let (too_old, loadable): (Vec<_>, Vec<_>) =
        versions.into_iter().partition(|v| version_key(v) < version_key(package.oldest));
    Ok((
        loadable.into_iter().map(|version| spec.with_release(Release::Version(version))).chain(builds).collect(),
        too_old,
    ))
}

/// A stretch of failing releases, and the passing ones on either side.
#[derive(Debug, PartialEq)]
struct Span {
    before: Option<usize>,
    first: usize,
    last: usize,
    after: Option<usize>,
}

/// `fails` gives `None` for a release that cannot tell, and is expected to remember its answers.
fn search(count: usize, fails: &mut dyn FnMut(usize) -> Option<bool>) -> Option<Span> {
    // The two ends, then ever finer: a bug may have come and gone between them.
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&nth| (nth + 1 != count, std::cmp::Reverse(nth.trailing_zeros())));
    let failing = order.into_iter().find(|&nth| fails(nth) == Some(true))?;
    // Walks away from `failing` over `rest`, and gives the last release that fails and the next that passes.
    let mut edge = |mut rest: Vec<usize>| {
        let (mut inside, mut outside) = (failing, None);
        while !rest.is_empty() {
            let middle = if outside.is_none() { rest.len() - 1 } else { rest.len() / 2 };
            match fails(rest[middle]) {
                Some(true) => inside = rest.drain(..=middle).next_back().unwrap_or(inside),
                Some(false) => outside = rest.drain(middle..).next(),
                None => drop(rest.remove(middle)),
            }
        }
        (inside, outside)
    };
    let ((first, before), (last, after)) = (edge((0..failing).rev().collect()), edge((failing + 1..count).collect()));
    Some(Span { before, first, last, after })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_both_edges_of_any_stretch_around_releases_that_cannot_tell() {
        let silent = [0, 5, 6, 12];
        let telling = |range: std::ops::Range<usize>| range.filter(|nth| !silent.contains(nth)).collect::<Vec<_>>();
        for (start, end) in (0..13).flat_map(|start| (start..=13).map(move |end| (start, end))) {
            let found = search(13, &mut |nth| (!silent.contains(&nth)).then_some((start..end).contains(&nth)));
            let failing = telling(start..end);
            let expected = failing.first().map(|&first| Span {
                before: telling(0..start).pop(),
                first,
                last: failing[failing.len() - 1],
                after: telling(end..13).first().copied(),
            });
            assert_eq!(found, expected, "{start}..{end}");
        }
    }
}

//! Chooses sizes for a model's open dimensions: one that it accepts, and others for its strides' remainders.

use super::network::Network;
use super::sizes::{Guess, Size, Sizes};
use super::trace::Trace;
use super::{Gap, Subject, or_gap, ruling};
use anyhow::{Result, bail};
use convict_core::{Outcome, abridge, join};
use std::collections::{BTreeMap, BTreeSet};

/// So many other lengths are tried for remainders. The search ends sooner if this many bring nothing new.
const TRIES: usize = 8;
const IN_VAIN: usize = 2;
/// Larger remainders count as this one.
const REMAINDER: i64 = 3;

/// What the reference makes of one guess.
#[derive(Default)]
struct Survey {
    /// The window nodes that get a valid input.
    reached: BTreeSet<usize>,
    /// Why the first of the main graph's nodes, or an output, has no value.
    lost: Option<Gap>,
    /// No size would mend that.
    is_hopeless: bool,
    /// The extent and the stride of each axis of a node that has a stride there.
    strided: BTreeMap<(usize, usize), (i64, i64)>,
}

impl Survey {
    fn remainders(&self) -> impl Iterator<Item = ((usize, usize), i64)> {
        self.strided.iter().map(|(&axis, &(extent, stride))| (axis, (extent % stride).min(REMAINDER)))
    }

    fn rank(&self) -> (bool, usize) {
        (self.lost.is_none(), self.reached.len())
    }
}

fn look(trace: &mut Trace, network: &Network) -> Result<Survey> {
    let mut survey = Survey::default();
    for &nth in &network.windows {
        let member = &network.members[nth];
        let shaped = or_gap(member.reads.iter().try_for_each(|name| trace.header(name).map(drop)))?;
        match or_gap(trace.outline(nth).and_then(ruling::valid))? {
            Ok(outline) => {
                let axes = outline.plan().map_or(vec![], |plan| plan.axes).into_iter().enumerate();
                let strided = axes.filter(|(_, axis)| axis.stride > 1 && !axis.transposed);
                survey.strided.extend(strided.map(|(which, axis)| ((nth, which), (axis.size, axis.stride))));
                survey.reached.insert(nth);
            }
            Err(_) if shaped.is_ok() && convict_core::operators::of(&member.node).is_none() => {
                survey.reached.insert(nth);
            }
            Err(gap) => survey.lost = survey.lost.take().or((member.body == 0).then_some(gap)),
        }
    }
    let outputs = or_gap(network.outputs.iter().try_for_each(|name| trace.header(name).map(drop)))?;
    let is_lacking = |(&nth, failure): (&usize, &Outcome)| {
        matches!(failure, Outcome::Unsupported(_)) || super::check::is_custom(network.node(nth))
    };
    survey.lost = survey.lost.or(outputs.err());
    survey.is_hopeless = survey.lost.is_some() && trace.failures.iter().any(is_lacking);
    Ok(survey)
}

struct Surveyor<'a> {
    subject: &'a Subject<'a>,
    sizes: &'a Sizes,
}

impl Surveyor<'_> {
    fn survey(&self, guess: &Guess) -> Result<Survey> {
        let size = &self.sizes.each(guess, &mut vec![])[0];
        (self.subject.progress)(&format!("trying {}", size.label));
        look(&mut self.subject.trace(size)?, self.subject.network)
    }

    /// The guess that the model takes best, and any that reach other nodes, as in the branches of an If.
    fn accepted(&self) -> Result<Vec<(Guess, Survey)>> {
        let (mut all, mut reached): (Vec<(Guess, Survey)>, BTreeSet<usize>) = (Vec::new(), BTreeSet::new());
        for guess in self.sizes.guesses() {
            let survey = self.survey(&guess)?;
            let is_last = survey.is_hopeless;
            match all.first() {
                Some((_, best)) if survey.rank() <= best.rank() => {
                    if survey.lost.is_none() && !survey.reached.is_subset(&reached) {
                        reached.extend(&survey.reached);
                        all.push((guess, survey));
                    }
                }
                _ => (reached, all) = (survey.reached.clone(), vec![(guess, survey)]),
            }
            if is_last || all[0].1.lost.is_none() && reached.len() == self.subject.network.windows.len() {
                break;
            }
        }
        Ok(all)
    }

    /// Longer guesses, each of which gives some strided node a remainder that it has not had.
    fn for_remainders(&self, guess: &Guess, base: &Survey) -> Result<Vec<Guess>> {
        let Some(length) = self.sizes.length(guess) else { return Ok(vec![]) };
        let (mut met, mut tried, mut found) = (BTreeSet::from_iter(base.remainders()), BTreeSet::new(), Vec::new());
        let mut in_vain = 0;
        for (&axis, &(extent, stride)) in &base.strided {
            for remainder in 0..stride.min(REMAINDER + 1) {
                // The strides before the node have divided the length by about this.
                let more = (remainder - extent).rem_euclid(stride) * ((length + extent / 2) / extent).max(1);
                if met.contains(&(axis, remainder)) || tried.len() == TRIES || in_vain == IN_VAIN || !tried.insert(more)
                {
                    continue;
                }
                let longer = self.sizes.longer(guess, more);
                let (survey, before) = (self.survey(&longer)?, met.len());
                if survey.rank() >= base.rank() {
                    met.extend(survey.remainders());
                    if met.len() > before { found.push(longer) } else { in_vain += 1 }
                }
            }
        }
        Ok(found)
    }
}

/// The sizes at which `subject` is scanned. `notes` gets what was assumed.
pub fn choose(subject: &Subject, sizes: &Sizes, notes: &mut Vec<String>) -> Result<Vec<Size>> {
    let (surveyor, none) = (Surveyor { subject, sizes }, Guess::new());
    if sizes.guesses()[0] == none {
        return Ok(sizes.each(&none, notes));
    }
    let accepted = surveyor.accepted()?;
    let (guess, survey) = &accepted[0];
    let shown = |guess: &Guess| join(guess.iter().map(|(symbol, extent)| format!("{symbol}={extent}")), ", ");
    if let Some(why) = survey.lost.as_ref().filter(|_| !survey.is_hopeless && sizes.length(guess).is_some()) {
        let tried = abridge(&shown(guess), 400);
        bail!("it accepts none of the sizes that were tried; give one with --shape or --inputs. At {tried}, {why}");
    }
    let mut guesses = surveyor.for_remainders(guess, survey)?;
    guesses.extend(accepted[1..].iter().map(|(other, _)| other.clone()));
    let lengths = join(guesses.iter().filter_map(|other| sizes.length(other)), ", ");
    let others = if guesses.is_empty() { String::new() } else { format!(" Other lengths: {lengths}.") };
    notes.push(format!("By default: {}.{others} --shape sets other sizes, or ranges.", abridge(&shown(guess), 400)));
    let first = sizes.each(guess, notes);
    Ok(first.into_iter().chain(guesses.iter().flat_map(|other| sizes.each(other, &mut vec![]))).collect())
}

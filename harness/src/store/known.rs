//! The known list: a TOML file that people edit (docs/findings.md).

use super::{Finding, Status, Variant, check_format, read_text};
use crate::judge::Verdict;
use crate::run::{Cpu, Repro, Target};
use crate::signature::Symptom;
use crate::triage::{Listed, ListedForm};
use anyhow::{Context, Result, ensure};
use convict_backends::Spec;
use convict_core::{Case, Op};
use serde::Deserialize;
use std::path::Path;
use toml_edit::{DocumentMut, Item};

/// Format 1 had no aliases, symptoms, operators, CPUs or versions. It is read as it is.
pub(super) const FORMAT: u32 = 2;
/// The findings of the pinned runtimes.
const BUILT_IN: &str = include_str!("../../../corpus/known.toml");

#[derive(Default)]
pub struct Known {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    /// Other ids that name it.
    #[serde(default)]
    pub aliases: Vec<String>,
    #[serde(default)]
    pub note: String,
    /// The upstream report.
    #[serde(default)]
    pub link: String,
    /// These two are as in a [`Finding`].
    pub introduced: Option<String>,
    pub pass: Option<String>,
    pub backend: String,
    #[serde(deserialize_with = "any_letter_case")]
    pub verdict: Verdict,
    pub trigger: Vec<String>,
    pub case: Case,
    pub then: Option<Case>,
    pub control: Option<Case>,
    /// These four are as in a [`Variant`].
    pub symptom: Option<Symptom>,
    #[serde(default)]
    pub operators: Vec<Op>,
    #[serde(default)]
    pub cpus: Vec<Cpu>,
    pub version: Option<String>,
    #[serde(default)]
    pub variants: Vec<Variant>,
}

fn any_letter_case<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Verdict, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl Entry {
    pub fn is_named(&self, id: &str) -> bool {
        [&self.id].into_iter().chain(&self.aliases).any(|own| own.eq_ignore_ascii_case(id))
    }

    /// Its own form, and then its variants.
    pub fn forms(&self) -> Vec<Variant> {
        let Self { id, trigger, case, then, symptom, operators, cpus, version, variants, .. } = self.clone();
        [Variant { id, trigger, case, then, symptom, operators, cpus, version }].into_iter().chain(variants).collect()
    }

    /// What the list says of it, with no run.
    pub fn finding(&self) -> Finding {
        let Self { id, aliases, note, link, introduced, pass, backend, verdict, trigger, case, then, control, .. } =
            self.clone();
        let Self { symptom, operators, cpus, version, variants, .. } = self.clone();
        let (kind, misreadings) = symptom.clone().map_or((None, None), |own| (own.kind, own.misreadings));
        let needs_optimiser = symptom.as_ref().is_some_and(|own| own.needs_optimiser == Some(true));
        let bare = Finding::bare(id, backend, version.unwrap_or_default(), verdict, trigger, case);
        let (misreadings, status) = (misreadings.unwrap_or_default(), Status::Known);
        Finding {
            aliases,
            note,
            link,
            introduced,
            pass,
            then,
            control,
            symptom,
            operators,
            cpus,
            variants,
            kind,
            misreadings,
            needs_optimiser,
            status,
            ..bare
        }
    }

    /// The variant that once was the finding `id`, or else its own form.
    pub fn form_named(&self, id: &str) -> Variant {
        let mut forms = self.forms();
        forms.swap_remove(forms.iter().position(|form| form.id.eq_ignore_ascii_case(id)).unwrap_or(0))
    }

    fn listed_form(&self, form: Variant, accused: &str, control: Option<Case>) -> ListedForm {
        let mut signature = form.signature(accused, self.verdict);
        if !form.operators.is_empty() {
            signature.operators = form.operators;
        } else if form.symptom.is_none() && self.verdict != Verdict::Wrong {
            signature.operators = Op::ALL.into();
        }
        let (repro, without_symptom) =
            (Repro::new(form.case, form.then), form.symptom.is_none().then_some(form.trigger));
        ListedForm { signature, repro, control, without_symptom, version: form.version, cpus: form.cpus }
    }

    fn check(&mut self) -> Result<()> {
        for id in [&mut self.id].into_iter().chain(&mut self.aliases) {
            *id = id.trim().to_ascii_lowercase();
            ensure!(Finding::is_id(id), "the id `{id}` is not letters, digits and dashes");
        }
        ensure!(self.verdict != Verdict::Agrees, "{}: `{}` is not the verdict of a finding", self.id, self.verdict);
        let agrees = self.symptom.as_ref().is_none_or(|symptom| symptom.verdict == self.verdict);
        ensure!(agrees, "{}: its symptom has another verdict than `{}`", self.id, self.verdict);
        self.backend = self.backend.parse::<Spec>().with_context(|| format!("in {}", self.id))?.label();
        Ok(())
    }
}

impl Known {
    /// Where `convict accept` writes by default. It is read on top of the built-in list.
    pub const LOCAL: &str = "convict-known.toml";

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "format")]
            _format: Option<i64>,
            #[serde(default)]
            finding: Vec<Entry>,
        }
        let document: DocumentMut = text.parse()?;
        check_format(document.get("format").and_then(Item::as_integer).unwrap_or(1), FORMAT)?;
        let mut entries = toml_edit::de::from_str::<File>(text)?.finding;
        entries.iter_mut().try_for_each(Entry::check)?;
        Ok(Self { entries })
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("{} is not a known list", path.display()))
    }

    /// `none` is the empty list, and a file stands alone. The default is [`Self::LOCAL`] and the built-in list.
    pub fn load(choice: Option<&Path>) -> Result<Self> {
        match choice {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => Ok(Self::default()),
            Some(path) => Self::read(path),
            None => {
                let local = Path::new(Self::LOCAL);
                let mut known = if local.exists() { Self::read(local)? } else { Self::default() };
                known.entries.extend(Self::parse(BUILT_IN).context("the built-in known list is damaged")?.entries);
                Ok(known)
            }
        }
    }

    /// For a command that has no `--known`.
    pub fn of_environment() -> Result<Self> {
        Self::load(std::env::var_os("CONVICT_KNOWN").as_deref().map(Path::new))
    }

    /// The entries that accuse `target`. One that is `unsupported` only keeps an id alive, and accuses nobody. Those that share an id are one, with the words of the first.
    pub fn listed_for(&self, target: &Target) -> Vec<Listed> {
        let accuses = |entry: &&Entry| entry.backend.parse::<Spec>().is_ok_and(|own| own.accused() == target.accused);
        let mut all: Vec<Listed> = Vec::new();
        for entry in self.entries.iter().filter(accuses).filter(|entry| entry.verdict.is_failure()) {
            let controls = [entry.control.clone()].into_iter().chain(std::iter::repeat(None));
            let forms = entry.forms().into_iter().zip(controls);
            let forms = forms.map(|(form, control)| entry.listed_form(form, &target.accused, control)).collect();
            let Entry { id, aliases, backend, .. } = entry.clone();
            match all.iter_mut().find(|listed| listed.id == id) {
                Some(first) => first.forms.extend(forms),
                None => all.push(Listed { id, aliases, backend, forms, fixed: false }),
            }
        }
        all
    }

    /// Gives `finding` the names and the words of the entries called `id`.
    pub fn annotate(&self, id: &str, finding: &mut Finding, status: Status) {
        finding.status = status;
        for entry in self.entries.iter().rev().filter(|entry| entry.id == id) {
            (finding.note, finding.link) = (entry.note.clone(), entry.link.clone());
            (finding.introduced, finding.pass) = (entry.introduced.clone(), entry.pass.clone().or(finding.pass.take()));
            finding.aliases.extend(entry.aliases.iter().cloned());
        }
    }

    /// Whether it has entries for `target`, and names some kinds of CPU but never that one's.
    pub fn has_never_seen(&self, target: &Target) -> bool {
        let cpus: Vec<Cpu> = self.entries.iter().flat_map(Entry::forms).flat_map(|form| form.cpus).collect();
        !cpus.is_empty() && !cpus.contains(&target.cpu) && !self.listed_for(target).is_empty()
    }
}

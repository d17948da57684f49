//! A backend that lives in the test's process. It answers from the oracle, but for the bugs that it is given.

use crate::common::case;
use anyhow::Result;
use convict::campaign::{Campaign, Feeder, Goal, Schedule, Stream};
use convict::finding::{Finding, Status};
use convict::generate::{Generator, Strategy, Tier};
use convict::judge::Subject;
use convict::run::{Backend, Cpu, Repro, Selection, Target, TimeLimit, Workers};
use convict::signature::Trigger;
use convict::store::{self, Known, Shard, Store};
use convict_backends::Spec;
use convict_backends::protocol::{Description, Reply};
use convict_core::oracle::Oracle;
use convict_core::{Answer, Case, Op, Outcome};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What a bug makes of a case.
#[derive(Clone)]
pub enum Effect {
    /// Every output is off by this much.
    Off(f64),
    /// Every output is this.
    Fill(f64),
    /// The answer is that of this other node.
    Like(Box<Case>),
    /// The last axis has one more output.
    Longer,
    /// The last axis has none.
    Empty,
    /// An empty batch, in place of an error.
    Swallow,
    /// The same, and the next model in the worker crashes here.
    SwallowAndSpoil(&'static str),
    /// `NODE` in the text stands for the node's name in its model.
    Refuse(String),
    Crash(&'static str),
    Hang,
    /// It says that it has no kernel.
    Decline,
    /// convict's own adapter fails.
    Break,
    /// The answer is right, and the next model in the worker crashes here.
    Spoil(&'static str),
    /// The answer is right, and from then on the worker refuses every model.
    Jam,
}

pub type Bug = Arc<dyn Fn(&Subject) -> Option<Effect> + Send + Sync>;

/// A bug that strikes the last case of a model, given all of them.
pub type ModelBug = Arc<dyn Fn(&[&Case]) -> Option<Effect> + Send + Sync>;

/// Whether a valid case has all of these words, which have `;` between them.
pub fn has(subject: &Subject, words: &str) -> bool {
    let names: Vec<String> = words.split("; ").map(String::from).collect();
    let wanted = Trigger::named(&names);
    assert_eq!(wanted.words().count(), names.len(), "not all of `{words}` are words");
    subject.oracle.is_ok() && wanted.is_in(&Trigger::of(subject))
}

/// A bug of any operator, behind these words.
pub fn bug(words: &str, effect: Effect) -> Bug {
    let words = words.to_owned();
    when(move |subject| has(subject, &words), effect)
}

pub fn when(holds: impl Fn(&Subject) -> bool + Send + Sync + 'static, effect: Effect) -> Bug {
    Arc::new(move |subject| holds(subject).then(|| effect.clone()))
}

/// A bug that computes the node as `misread` has it.
pub fn misreading(words: &'static str, misread: fn(&mut Case)) -> Bug {
    Arc::new(move |subject| {
        let mut other = subject.case.clone();
        has(subject, words).then(|| misread(&mut other)).map(|()| Effect::Like(other.into()))
    })
}

pub fn refuse(text: &str) -> Effect {
    Effect::Refuse(text.into())
}

pub struct Request {
    pub cases: Vec<Case>,
    pub time: TimeLimit,
    /// It was its worker's first.
    pub fresh: bool,
}

#[derive(Clone)]
pub struct Fake {
    /// The first that applies to a case decides.
    bugs: Vec<Bug>,
    model_bug: Option<ModelBug>,
    /// Its run is cancelled once it has had this many requests.
    pub patience: usize,
    pub spec: &'static str,
    pub version: &'static str,
    pub cpu: Cpu,
    pub is_selective: bool,
    compiles_slowly: bool,
    pub requests: Arc<Mutex<Vec<Request>>>,
    /// A pass of its optimiser, and the bugs that are left without that.
    pub cured: Option<(&'static str, Vec<Bug>)>,
    /// The other settings that it can start.
    pub others: Vec<Self>,
    used: bool,
    spoilt: Option<&'static str>,
    is_jammed: bool,
}

pub fn right(oracle: &Oracle, indexed: bool) -> Answer {
    let (shape, all) = (oracle.shape.clone(), || 0..oracle.outputs());
    Answer {
        values: all().map(|at| oracle.at(at).value().unwrap_or(0.0)).collect(),
        indices: all().filter(|_| indexed).map(|at| oracle.node.index_at(at).unwrap_or(0)).collect(),
        indices_shape: indexed.then(|| shape.clone()),
        shape,
        ..Answer::default()
    }
}

fn crash(site: &str) -> Outcome {
    Outcome::Crashed { how: "SIGSEGV".into(), log: String::new(), site: Some(site.into()).filter(|_| !site.is_empty()) }
}

fn answer(subject: &Subject, change: impl FnOnce(&mut Answer)) -> Outcome {
    let Ok(oracle) = &subject.oracle else { return Outcome::Refused("invalid".into()) };
    let mut answer = right(oracle, subject.case.node.indices);
    change(&mut answer);
    Outcome::Answered(vec![answer])
}

fn reshape(answer: &mut Answer, change: fn(&mut [i64])) {
    change(&mut answer.shape);
    let len = convict_core::volume(&answer.shape) as usize;
    answer.values.resize(len, 77.0);
    if let Some(shape) = &mut answer.indices_shape {
        *shape = answer.shape.clone();
        answer.indices.resize(len, 0);
    }
}

impl Fake {
    pub fn new(bugs: impl IntoIterator<Item = Bug>) -> Self {
        let bugs = bugs.into_iter().collect();
        Self {
            bugs,
            model_bug: None,
            patience: usize::MAX,
            spec: "ort",
            version: "2.0",
            cpu: Cpu::Avx2,
            is_selective: false,
            compiles_slowly: false,
            requests: Arc::default(),
            cured: None,
            others: vec![],
            used: false,
            is_jammed: false,
            spoilt: None,
        }
    }

    /// A module of the user's, which has no baseline.
    pub fn unheld(bugs: impl IntoIterator<Item = Bug>) -> Self {
        Self::new(bugs).named("python:module=own", "local")
    }

    pub fn in_models(self, holds: impl Fn(&[&Case]) -> bool + Send + Sync + 'static, effect: Effect) -> Self {
        Self { model_bug: Some(Arc::new(move |cases| holds(cases).then(|| effect.clone()))), ..self }
    }

    pub fn is_cancelled(&self) -> bool {
        self.requests.lock().unwrap().len() >= self.patience
    }

    pub fn cancelled_after(self, patience: usize) -> Self {
        Self { patience, ..self }
    }

    pub fn on(self, cpu: Cpu) -> Self {
        Self { cpu, ..self }
    }

    pub fn slow(self) -> Self {
        Self { compiles_slowly: true, ..self }
    }

    pub fn selective(self) -> Self {
        Self { is_selective: true, ..self }
    }

    pub fn beside(self, other: Self) -> Self {
        Self { others: vec![other], ..self }
    }

    pub fn named(self, spec: &'static str, version: &'static str) -> Self {
        Self { spec, version, ..self }
    }

    pub fn backend(&self) -> Backend {
        let description = Description {
            version: self.version.into(),
            pack: 32,
            compiles_slowly: self.compiles_slowly,
            is_selective: self.is_selective,
            ..Description::default()
        };
        Backend::new(Target::new(self.spec.parse().unwrap(), description, self.cpu), self.fork())
    }

    /// How many cases it has been sent in models of their own.
    pub fn runs_alone(&self) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.cases.len() == 1).count()
    }

    fn outcome(&mut self, case: &Case, of_model: Option<Effect>) -> Outcome {
        let subject = &Subject::new(case.clone());
        // Any answer to these is a finding, which no test is about.
        if subject.oracle.as_ref().is_ok_and(|oracle| oracle.has_undefined || oracle.is_large()) {
            return Outcome::Unsupported("the fake leaves it out".into());
        }
        match of_model.or_else(|| self.bugs.iter().find_map(|bug| bug(subject))) {
            None => answer(subject, |_| {}),
            Some(Effect::Off(by)) => answer(subject, |answer| answer.values.iter_mut().for_each(|value| *value += by)),
            Some(Effect::Fill(value)) => answer(subject, |answer| answer.values.fill(value)),
            Some(Effect::Like(other)) if other.plan().is_err() => answer(subject, |_| {}),
            Some(Effect::Like(other)) => answer(&Subject::new(*other), |_| {}),
            Some(Effect::Longer) => answer(subject, |answer| reshape(answer, |shape| *shape.last_mut().unwrap() += 1)),
            Some(Effect::Empty) => answer(subject, |answer| reshape(answer, |shape| *shape.last_mut().unwrap() = 0)),
            Some(Effect::Swallow) => answer(subject, |answer| reshape(answer, |shape| shape[0] = 0)),
            Some(Effect::SwallowAndSpoil(site)) => {
                self.spoilt = Some(site);
                answer(subject, |answer| reshape(answer, |shape| shape[0] = 0))
            }
            Some(Effect::Refuse(text)) => Outcome::Refused(text),
            Some(Effect::Crash(site)) => crash(site),
            Some(Effect::Decline) => Outcome::Unsupported("no kernel".into()),
            Some(Effect::Break) => Outcome::Unchecked("the adapter failed".into()),
            Some(Effect::Hang) => Outcome::Hung { seconds: 10 },
            Some(Effect::Jam) => {
                self.is_jammed = true;
                answer(subject, |_| {})
            }
            Some(Effect::Spoil(site)) => {
                self.spoilt = Some(site);
                answer(subject, |_| {})
            }
        }
    }
}

impl Workers for Fake {
    fn send(&mut self, cases: &[&Case], time: TimeLimit) -> Result<Reply> {
        anyhow::ensure!(!self.is_cancelled(), "interrupted");
        self.requests.lock().unwrap().push(Request {
            cases: cases.iter().map(|&case| case.clone()).collect(),
            time,
            fresh: !self.used,
        });
        self.used = true;
        let outcomes: Vec<Outcome> = match self.spoilt {
            Some(site) => vec![crash(site)],
            None if self.is_jammed => vec![Outcome::Refused("jammed".into())],
            None => {
                let effect = self.model_bug.as_ref().and_then(|bug| bug(cases));
                let of_model = |nth: usize| effect.clone().filter(|_| nth + 1 == cases.len());
                cases.iter().enumerate().map(|(nth, case)| self.outcome(case, of_model(nth))).collect()
            }
        };
        let fatal = |outcome: &Outcome| !matches!(outcome, Outcome::Answered(_) | Outcome::Unsupported(_));
        let Some(nth) = outcomes.iter().position(fatal) else { return Ok(Reply::Each(outcomes)) };
        if let Outcome::Refused(text) = &outcomes[nth] {
            let name = convict_core::onnx::prefix(nth, cases.len()) + "node";
            return Ok(Reply::Whole(Outcome::Refused(text.replace("NODE", &name))));
        }
        self.replace(cases[0]);
        Ok(Reply::Whole(outcomes[nth].clone()))
    }

    fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>> {
        let effect = |case: &Case| {
            let subject = Subject::new(case.clone());
            self.bugs.iter().find_map(|bug| bug(&subject))
        };
        Ok(cases.iter().map(|case| !matches!(effect(case), Some(Effect::Decline))).collect())
    }

    fn is_used(&self, _: &Case) -> bool {
        self.used
    }

    fn replace(&mut self, _: &Case) {
        (self.used, self.spoilt, self.is_jammed) = (false, None, false);
    }

    fn fork(&self) -> Box<dyn Workers> {
        Box::new(Self { used: false, spoilt: None, is_jammed: false, ..self.clone() })
    }

    fn start_other(&self, spec: &Spec) -> Option<Backend> {
        if let Some((pass, rest)) = self.cured.as_ref().filter(|_| spec.to_string().contains("disable_specified")) {
            return Some(Self::new(if spec.to_string().contains(pass) { rest } else { &self.bugs }.clone()).backend());
        }
        self.others.iter().find(|other| other.spec == spec.to_string()).map(Self::backend)
    }
}

/// One run of `convict fuzz`, on fakes.
pub struct Run {
    pub fakes: Vec<Fake>,
    /// What the first fake is compared with, as by `--baseline`.
    pub baseline: Option<Fake>,
    /// The pinned release that the first fake is held to.
    pub pinned: Option<Fake>,
    pub is_hunt: bool,
    pub reports: Option<std::path::PathBuf>,
    pub known: String,
    pub ops: Vec<Op>,
    pub tier: Tier,
    pub strategy: Strategy,
    pub jobs: usize,
    pub packing: bool,
    pub shard: Shard,
}

impl Run {
    pub fn of(fake: &Fake) -> Self {
        let (fakes, ops) = (vec![fake.clone()], Op::CORE.into());
        Self {
            fakes,
            baseline: None,
            known: String::new(),
            ops,
            tier: Tier::Small,
            strategy: Strategy::Aimed,
            jobs: 1,
            packing: true,
            shard: Shard::WHOLE,
            pinned: None,
            is_hunt: false,
            reports: None,
        }
    }

    /// A build by path, held to the `pinned` release.
    pub fn of_build(build: Fake, pinned: Fake) -> Self {
        Self { pinned: Some(pinned), ..Self::of(&build.named("ort@./build", "2.0")) }
    }

    pub fn known(self, list: &str) -> Self {
        Self { known: list.into(), ..self }
    }

    fn with(&self, seed: u64, work: impl FnOnce(&mut Campaign)) -> Store {
        let (folder, known) = (tempfile::tempdir().unwrap(), Known::parse(&self.known).unwrap());
        let generator = Generator::new(&self.ops, self.tier);
        let first = self.fakes[0].backend();
        let findings = Goal::Findings { known, is_hunt: self.is_hunt };
        let (backends, goal) = match (&self.baseline, &self.pinned) {
            (Some(baseline), _) => (first.against(baseline.backend()), Goal::Changes),
            (_, Some(pinned)) => (vec![first.held_to(pinned.backend())], findings),
            _ => (self.fakes.iter().map(Fake::backend).collect(), findings),
        };
        let stream = Stream { seed: Some(seed), shard: self.shard, cases: None, repeatable: true };
        let selection = Selection { backends, ..Selection::default() };
        let mut campaign =
            Campaign::new(selection, generator, goal, self.reports.clone().unwrap_or(folder.path().into()), stream)
                .unwrap();
        work(&mut campaign);
        campaign.check_entries().unwrap();
        campaign.save(true).unwrap()
    }

    pub fn repros(&self, repros: impl IntoIterator<Item = Repro>) -> Store {
        self.with(0, |campaign| repros.into_iter().for_each(|repro| campaign.feed(&repro).unwrap()))
    }

    /// Judges and files these one-line cases, in order.
    pub fn feed(&self, lines: &[&str]) -> Store {
        self.repros(lines.iter().map(|line| case(line).into()))
    }

    pub fn fuzz(&self, cases: u64, seed: u64) -> Store {
        let cancelled = &|| self.fakes[0].is_cancelled();
        self.with(seed, |campaign| Schedule { cancelled, ..self.schedule(cases, seed) }.run(campaign).unwrap())
    }

    /// A run whose cases `feed` brings, as libFuzzer does.
    pub fn fed(&self, feed: impl FnOnce(&mut Feeder) -> Result<()>) -> Store {
        self.with(0, |campaign| self.schedule(0, 0).run_fed(campaign, feed).unwrap())
    }

    fn schedule(&self, cases: u64, seed: u64) -> Schedule<'static> {
        let Self { jobs, packing, shard, strategy, .. } = *self;
        let cases = Some(cases);
        Schedule {
            seed,
            shard,
            cases,
            time: None,
            jobs,
            packing,
            strategy,
            overtime: Duration::ZERO,
            cancelled: &|| false,
        }
    }
}

/// The known list that `convict accept --all` makes of `list` and `store`.
pub fn accepted(list: &str, store: &Store) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.toml");
    if !list.is_empty() {
        std::fs::write(&path, list).unwrap();
    }
    let findings: Vec<&Finding> = store.findings.iter().filter(|finding| finding.status != Status::Fixed).collect();
    store::accept(&path, &findings, None).unwrap();
    std::fs::read_to_string(path).unwrap()
}

/// Each finding as `status verdict: trigger`, sorted.
pub fn told(store: &Store) -> Vec<String> {
    let tell = |finding: &Finding| format!("{} {}: {}", finding.status, finding.verdict, finding.trigger.join("; "));
    let mut all: Vec<String> = store.findings.iter().map(tell).collect();
    all.sort();
    all
}

/// The text of each report, with the terminal's summary first.
pub fn reports(store: &Store) -> [String; 4] {
    let folder = tempfile::tempdir().unwrap();
    convict::report::write(store, folder.path()).unwrap();
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let all =
        [convict::report::summary(store, folder.path()), read("summary.md"), read("junit.xml"), read("report.html")];
    all.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
}

//! `convict scan`

mod fix;
mod output;

use super::{Common, Found, print, values};
use crate::judge::Verdict;
use crate::model_file::{ModelFile, folder_of, numbered_tensors};
use crate::run::Selection;
use crate::scan::{self, Checker, Given, Group, Network, Rewrite, Row, Runtime, Sizes, Workarounds};
use crate::store::Known;
use anyhow::{Context, Result, ensure};
use convict_backends::{Limits, Supervisor};
use std::cell::OnceCell;
use std::path::PathBuf;

/// Without `--fix`, ways out are sought for so many groups. Each search takes as long as a dozen checks.
const SEARCHED: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The shape of an input, such as images=1x3x1280x1920, or a symbolic dimension, such as h=32 or h=31..34. Repeatable
    #[arg(long, value_name = "NAME=SHAPE", value_parser = values::parse::<Given>)]
    shape: Vec<Given>,
    /// The known list, or `none`. Default: the catalogue, and ./convict-known.toml if it exists
    #[arg(long, value_name = "FILE|none", env = "CONVICT_KNOWN")]
    known: Option<PathBuf>,
    /// Print a JSON object for each distinct node and backend
    #[arg(long)]
    json: bool,
    /// Exit with status 2 unless every node was checked, on each backend that -b names
    #[arg(long)]
    strict: bool,
    /// Write the model here, with the rewrites that made its affected nodes right
    #[arg(long, value_name = "OUT.onnx")]
    fix: Option<PathBuf>,
}

/// All that was found out about one group. Each list has an entry for each backend.
struct Scanned {
    group: Group,
    rows: Vec<Row>,
    known: Vec<Option<String>>,
    /// Absent where none was sought.
    ways_out: Option<Vec<Vec<String>>>,
    cure: Option<Rewrite>,
    /// Why it does not count as checked.
    gap: Option<String>,
}

impl Scanned {
    fn is_affected(&self) -> bool {
        self.rows.iter().any(Row::is_affected)
    }
}

struct Scanner<'a> {
    arguments: &'a Arguments,
    limits: Limits,
    checkers: Vec<Checker>,
    /// The user has named the backends, and wants to know about each.
    needs_all: bool,
    workarounds: Workarounds,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let (path, limits) = (&arguments.model, common.limits(1)?);
    let (file, runtime) = (ModelFile::read(path)?, OnceCell::new());
    let network = Network::new(&file)?;
    arguments.fix.iter().try_for_each(|out| fix::check_destination(&network, path, out))?;
    let sizes = sizes(&network, arguments).with_context(|| format!("cannot scan {}", path.display()))?;
    let known = Known::load(arguments.known.as_deref())?;
    let Selection { backends, gaps, .. } = common.select()?;
    let checkers = backends.into_iter().map(|backend| Checker::new(backend, &known)).collect();
    let (needs_all, workarounds) = (!common.backends.is_empty(), Workarounds::default());
    let mut scanner = Scanner { arguments, limits: limits.clone(), checkers, needs_all, workarounds };

    sizes.notes.iter().try_for_each(|note| scanner.say(note))?;
    let mut all: Vec<Scanned> = Vec::new();
    for group in scan::groups(&network, &sizes, &|| runtime.get_or_init(|| shape_runtime(&limits))) {
        let may_search = arguments.fix.is_some() || all.iter().filter(|one| one.ways_out.is_some()).count() < SEARCHED;
        let scanned = scanner.scan(group, may_search)?;
        let lines = output::lines(&scanned, &scanner.checkers, &sizes);
        print(&if arguments.json { super::run::json(&lines)? } else { output::text(&scanned, &lines) })?;
        all.push(scanned);
    }
    let fixed = arguments.fix.iter().try_for_each(|out| fix::write(&mut scanner, &network, &sizes, &all, out));
    scanner.say(&output::last_line(&all))?;
    fixed?;
    conclude(&all, &gaps, arguments.strict)
}

fn sizes(network: &Network, arguments: &Arguments) -> Result<Sizes> {
    let (path, set) = (&arguments.model, folder_of(&arguments.model).join("test_data_set_0"));
    let samples = if path.ends_with("model.onnx") { numbered_tensors(&set, "input")? } else { vec![] };
    Sizes::new(network, &arguments.shape, &samples)
}

fn shape_runtime(limits: &Limits) -> Runtime {
    let spec = &convict_backends::for_whole_models()[0];
    Supervisor::start(spec, limits).map_err(|error| format!("{} is needed for that: {error:#}", spec.runtime.name))
}

fn conclude(all: &[Scanned], gaps: &[String], strict: bool) -> Result<Found> {
    ensure!(!all.is_empty(), "the model has no pooling or convolution node");
    let is_judged = |row: &Row| row.verdicts.iter().any(|verdict| verdict.is_judged());
    ensure!(all.iter().flat_map(|one| &one.rows).any(is_judged), "no node was judged");
    ensure!(!strict || all.iter().all(|one| one.gap.is_none()), "not every node was checked");
    let is_affected = all.iter().any(Scanned::is_affected);
    let has_unchecked = all.iter().flat_map(|one| &one.rows).any(|row| row.verdicts.contains(&Verdict::Unchecked));
    ensure!(is_affected || !has_unchecked, "some of the verdicts are `unchecked`");
    ensure!(is_affected || gaps.is_empty(), "{}", gaps.join("; "));
    Ok(is_affected.into())
}

impl Scanner<'_> {
    /// A line for people, which must stay out of the JSON.
    fn say(&self, line: &str) -> Result<()> {
        let line = crate::report::text::plain(line) + "\n";
        if !self.arguments.json {
            return print(&line);
        }
        eprint!("{line}");
        Ok(())
    }

    fn check(&mut self, group: &Group) -> Result<Vec<Row>> {
        self.checkers.iter_mut().map(|checker| checker.check(group)).collect()
    }

    fn scan(&mut self, group: Group, may_search: bool) -> Result<Scanned> {
        let rows = self.check(&group)?;
        let known = self.checkers.iter().zip(&rows).map(|(checker, row)| checker.known(row)).collect();
        let search = may_search && rows.iter().any(Row::wants_a_way_out);
        let found = search.then(|| self.workarounds.search(&group, &rows, &mut self.checkers)).transpose()?;
        let cure = found.as_ref().and_then(|found| found.cure);
        Ok(Scanned {
            gap: self.gap(&group, &rows),
            ways_out: found.map(|found| found.worked),
            group,
            rows,
            known,
            cure,
        })
    }

    fn gap(&self, group: &Group, rows: &[Row]) -> Option<String> {
        let has_gap = |row: &Row| !row.verdicts.iter().all(|verdict| verdict.is_judged());
        let (checker, row) = self.checkers.iter().zip(rows).find(|(_, row)| has_gap(row))?;
        let why = match (group.cases.iter().find_map(|case| case.as_ref().err()), &row.worst) {
            (Some(why), _) => why.clone(),
            (None, Ok(own)) if !row.verdict.is_judged() => {
                format!("{} does not judge it: {}", checker.backend.target.label(), own.judgement.message)
            }
            _ => format!("{} does not judge it at every size", checker.backend.target.label()),
        };
        (self.needs_all || rows.iter().all(has_gap)).then_some(why)
    }
}

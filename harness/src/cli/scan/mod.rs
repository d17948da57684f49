//! `convict scan`

mod export;
mod fix;
mod groups;
mod output;

use super::progress::Steps;
use super::{Common, Found, print, values};
use crate::model_file::{ModelFile, folder_of, numbered_tensors};
use crate::report::text::plain;
use crate::run::{Backend, Selection};
use crate::scan::{self, Given, Network, Scan, Sizes, Subject};
use crate::store::Known;
use anyhow::{Context, Result, ensure};
use convict_backends::Origin;
use convict_core::onnx::proto::Tensor;
use groups::Summary;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The shape of an input, such as images=1x3x1280x1920, or a symbolic dimension, such as h=32 or h=31..34. Repeatable
    #[arg(long, value_name = "NAME=SHAPE", value_parser = values::parse::<Given>)]
    shape: Vec<Given>,
    /// The model's inputs, as numpy.savez writes them, or a folder such as test_data_set_0. Default: made up
    #[arg(long, value_name = "FILE.npz")]
    inputs: Option<PathBuf>,
    /// The known list, or `none`. Default: the catalogue, and ./convict-known.toml if it exists
    #[arg(long, value_name = "FILE|none", env = "CONVICT_KNOWN")]
    known: Option<PathBuf>,
    /// Print a JSON object for each distinct node and backend
    #[arg(long)]
    json: bool,
    /// Allow exit status 0 although some nodes were not checked
    #[arg(long)]
    partial: bool,
    /// Exit with status 1 for an ambiguous node too
    #[arg(long)]
    strict: bool,
    /// Write the model here, with the rewrites that made its affected nodes right
    #[arg(long, value_name = "OUT.onnx")]
    fix: Option<PathBuf>,
    /// Write each cause's guilty nodes into a new folder in this one, as a model with its data
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
}

impl Arguments {
    /// Where the user's own inputs are, if there are any.
    fn inputs(&self) -> Option<PathBuf> {
        let set = folder_of(&self.model).join("test_data_set_0");
        self.inputs.clone().or((self.model.ends_with("model.onnx") && set.is_dir()).then_some(set))
    }

    fn samples(&self, network: &Network) -> Result<Vec<Tensor>> {
        let Some(path) = self.inputs() else { return Ok(vec![]) };
        let mut tensors = if path.is_dir() { numbered_tensors(&path, "input")? } else { scan::npz::read(&path)? };
        // A data set goes by the order of the inputs, whatever its tensors are called.
        tensors.iter_mut().filter(|_| path.is_dir()).for_each(|tensor| tensor.name.clear());
        ensure!(self.inputs.is_none() || !tensors.is_empty(), "{} holds no input", path.display());
        scan::matched(network, tensors).with_context(|| format!("cannot use {}", path.display()))
    }

    /// A line for people, which must stay out of the JSON.
    fn say(&self, line: &str) -> Result<()> {
        self.show(&(plain(line) + "\n"))
    }

    fn show(&self, text: &str) -> Result<()> {
        if !self.json {
            return print(text);
        }
        convict_backends::tell!("{}", text.strip_suffix('\n').unwrap_or(text));
        Ok(())
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let (path, cannot) = (&arguments.model, || format!("cannot scan {}", arguments.model.display()));
    let file = &ModelFile::read(path)?;
    let network = &Network::new(&file.model).with_context(cannot)?;
    arguments.fix.iter().try_for_each(|out| fix::check_destination(arguments, file, out))?;
    let samples = &arguments.samples(network)?;
    let open = Sizes::new(network, &arguments.shape, samples).with_context(cannot)?;
    let known = Known::load(arguments.known.as_deref())?;
    let Selection { mut backends, gaps, .. } = common.select()?;
    backends.retain(|backend| backend.target.origin != Origin::Convict || !common.backends.is_empty());
    let reference = Backend::start(&convict_backends::reference(), &common.limits(1)?);
    let reference = &reference.context("scan needs ONNX Runtime for its reference run")?;

    let (steps, mut notes) = (Steps::new(), assumptions(network, samples));
    let (keeps_reproducers, progress) = (arguments.export.is_some(), &|text: &str| steps.show(text));
    let subject = &Subject { path, file, network, samples, reference, keeps_reproducers, progress };
    let sizes = scan::choose(subject, &open, &mut notes).with_context(cannot)?;
    steps.clear();
    notes.iter().try_for_each(|note| arguments.say(note))?;
    let mut scan = Scan::run(subject, &backends, &sizes, &known).with_context(cannot)?;
    scan.find_ways_out()?;
    steps.clear();

    let summary = Summary::new(&scan, !common.backends.is_empty());
    if arguments.json {
        print(&super::run::json(&output::rows(&scan, &summary))?)?;
    }
    arguments.show(&output::text(&scan, &summary))?;
    let exported = arguments.export.iter().try_for_each(|folder| export::write(arguments, &scan, folder));
    let fixed = arguments.fix.iter().try_for_each(|out| fix::write(arguments, &scan, open.are_pinned(), out));
    steps.clear();
    arguments.say(&output::last_line(&scan, &summary))?;
    exported.and(fixed)?;
    conclude(arguments, &scan, &summary, &gaps)
}

fn assumptions(network: &Network, samples: &[Tensor]) -> Vec<String> {
    let lacking = network.inputs.iter().map(|input| &input.name);
    let lacking = Vec::from_iter(lacking.filter(|name| samples.iter().all(|sample| sample.name != **name)));
    let inputs = (!samples.is_empty() && !lacking.is_empty())
        .then(|| format!("The data has nothing for {}, so that is made up.", output::names(lacking)));
    let weights = network.has_made_up_weights.then(|| "External data is missing, so its weights are made up.".into());
    inputs.into_iter().chain(weights).collect()
}

fn conclude(arguments: &Arguments, scan: &Scan, summary: &Summary, gaps: &[String]) -> Result<Found> {
    let is_whole = summary.groups.iter().all(|group| group.gap.is_none()) && summary.not_run.is_none();
    let is_ambiguous = arguments.strict && scan.causes().next().is_some();
    let incomplete = "not every node was checked; --partial allows that";
    ensure!(is_whole || arguments.partial || !arguments.strict, incomplete);
    if scan.is_affected() || is_ambiguous {
        return Ok(Found::Something);
    }
    let cells = scan.findings.iter().flat_map(|own| own.cells.values().flatten());
    let has_run = scan.findings.iter().flat_map(|own| &own.wholes).any(Result::is_ok);
    ensure!(cells.clone().any(|cell| cell.finding.verdict.is_judged()) || has_run, "no node was judged");
    ensure!(is_whole || arguments.partial, incomplete);
    ensure!(gaps.is_empty(), "{}", gaps.join("; "));
    Ok(Found::NothingNew)
}

//! Reads a user's model as it comes: with external data, behind symbolic links, or not a model at all.

use anyhow::{Context, Result, bail, ensure};
use convict_core::onnx;
use convict_core::onnx::proto::{self, Message};
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::path::Component::{CurDir, Normal};
use std::path::{Path, PathBuf};

/// Protobuf's own limit.
const LARGEST_FILE: u64 = 2 << 30;
const TEXT_EXTENSIONS: [&str; 5] = ["onnxtxt", "onnxtext", "textproto", "prototxt", "pbtxt"];
const LFS_POINTER: &[u8] = b"version https://git-lfs";

pub struct ModelFile {
    pub bytes: Vec<u8>,
    /// With its external data. Data that is missing stays missing.
    pub model: proto::Model,
    /// The files that it names for its external data.
    pub locations: BTreeSet<String>,
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Whether `path` has the extension of some format of model.
pub fn is_named_like_one(path: &Path) -> bool {
    TEXT_EXTENSIONS.iter().chain(&["onnx", "ort"]).any(|one| extension(path) == *one)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let metadata = std::fs::metadata(path)?;
        ensure!(metadata.is_file() && metadata.len() <= LARGEST_FILE, "it is not a plain file of at most 2 GiB");
        let bytes = std::fs::read(path)?;
        check_is_no_pointer(&bytes).map(|()| bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn check_is_no_pointer(start: &[u8]) -> Result<()> {
    ensure!(!start.starts_with(LFS_POINTER), "it is a Git LFS pointer, not the file itself; run `git lfs pull`");
    Ok(())
}

/// The tensors `KIND_0.pb`, `KIND_1.pb` and so on of a backend test's data set.
pub fn numbered_tensors(set: &Path, kind: &str) -> Result<Vec<proto::Tensor>> {
    let paths = (0..).map(|nth| set.join(format!("{kind}_{nth}.pb"))).take_while(|path| path.exists());
    paths
        .map(|path| onnx::read_tensor(&read(&path)?).with_context(|| format!("cannot read {}", path.display())))
        .collect()
}

impl ModelFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(read(path)?, path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Its bytes, with the external data that was found inside them. A runtime gets them from memory.
    pub fn self_contained(&self) -> Vec<u8> {
        if self.locations.is_empty() {
            return self.bytes.clone();
        }
        let mut model = self.model.clone();
        model.tensors_mut().into_iter().for_each(|tensor| tensor.external_data.clear());
        model.encode_to_vec()
    }

    /// As if the file at `path` held these `bytes`.
    pub fn parse(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        let mut model = match onnx::read_model(&bytes) {
            Err(_) if bytes.get(4..8) == Some(b"ORTM") || extension(path) == "ort" => {
                bail!("it is in ONNX Runtime's own .ort format; give the .onnx file that it was converted from")
            }
            Err(_) if TEXT_EXTENSIONS.contains(&&*extension(path)) => {
                bail!(
                    "it is ONNX as text (.{}); convert it with onnx.save(onnx.load(FILE), \"model.onnx\")",
                    extension(path)
                )
            }
            model => model?,
        };
        let (mut room, mut locations) = (LARGEST_FILE.saturating_sub(bytes.len() as u64), BTreeSet::new());
        let mut tensors = model.tensors_mut();
        let mut extents = Vec::new();
        for tensor in &tensors {
            let extent = external_data(tensor, path).with_context(|| format!("in tensor `{}`", tensor.name))?;
            let rest = room.checked_sub(extent.as_ref().map_or(0, |own| own.length));
            room = rest.context("with its external data it is larger than 2 GiB")?;
            locations.extend(tensor.location().map(String::from));
            extents.push(extent);
        }
        for (tensor, extent) in tensors.iter_mut().zip(extents).filter_map(|(one, extent)| Some((one, extent?))) {
            let data = tensor.raw_data.insert(vec![0; extent.length as usize]);
            std::fs::File::open(extent.path)?.read_exact_at(data, extent.offset)?;
        }
        Ok(Self { bytes, model, locations })
    }
}

/// Where a tensor's data lies.
struct Extent {
    path: PathBuf,
    offset: u64,
    length: u64,
}

/// `None` unless `tensor`, of the model at `model`, has external data that is there.
fn external_data(tensor: &proto::Tensor, model: &Path) -> Result<Option<Extent>> {
    let Some(location) = tensor.location() else { return Ok(None) };
    let path = folder_of(model).join(location);
    // In a model cache both files are links, into one folder of blobs.
    let folders = [folder_of(model).canonicalize(), model.canonicalize().map(|real| folder_of(&real).into())];
    let is_inside = |real: &Path| folders.iter().flatten().any(|folder| real.starts_with(folder));
    let stays = Path::new(location).components().all(|part| matches!(part, Normal(_) | CurDir));
    let is_inside = stays && path.canonicalize().ok().is_none_or(|real| is_inside(&real));
    ensure!(is_inside, "its external data, `{location}`, lies outside the model's folder");
    if !path.is_file() {
        return Ok(None);
    }
    let number =
        |key| tensor.external(key).map(|text| text.parse().with_context(|| format!("its {key} is not a number")));
    let (file, mut start) = (std::fs::File::open(&path)?, [0; LFS_POINTER.len()]);
    file.read_at(&mut start, 0)?;
    check_is_no_pointer(&start).with_context(|| format!("cannot read `{location}`"))?;
    let offset = number("offset").transpose()?.unwrap_or(0);
    let rest = file.metadata()?.len().saturating_sub(offset);
    let length = number("length").transpose()?.unwrap_or(rest);
    ensure!(length <= rest, "its external data runs past the end of `{location}`");
    Ok(Some(Extent { path, offset, length }))
}

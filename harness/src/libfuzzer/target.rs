//! What runs inside a fuzz target.

use super::{COUNTERS, Request};
use crate::generate::FuzzTarget;
use crate::lock;
use anyhow::{Context, Result};
use convict_backends::protocol;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

/// libFuzzer's own exit status for a crash.
const FOUND: i32 = 77;
const BROKEN: i32 = 2;

static SERVER: Mutex<Option<Child>> = Mutex::new(None);

/// A fuzz target's side of the conversation with the server.
#[derive(Clone, Copy)]
pub struct Client(pub FuzzTarget);

impl Client {
    /// Judges one input, and marks what it reached in `counters`. A new finding ends the process as a crash would.
    pub fn test(self, bytes: &[u8], counters: &mut [u8; COUNTERS]) {
        for &counter in self.ask(&Request::Test, bytes).as_chunks().0 {
            counters[usize::from(u16::from_le_bytes(counter))] = 1;
        }
    }

    /// Replaces `data[..size]` by a mutant, and returns that one's size.
    pub fn mutate(self, data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
        let (line, room) = (self.ask(&Request::Mutate { seed }, &data[..size]), max_size.min(data.len()));
        let raw = convict_core::random::bytes::<160>(seed.into());
        let bytes = if line.len() <= room { &line[..] } else { &raw[..room.min(raw.len())] };
        data[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }

    fn ask(self, request: &Request, input: &[u8]) -> Vec<u8> {
        let reply = exchange(lock(&SERVER).get_or_insert_with(|| self.start()), request, input);
        reply.unwrap_or_else(|| {
            finish();
            exit(BROKEN)
        })
    }

    fn start(self) -> Child {
        let start = || {
            let program = program()?;
            let mut command = Command::new(&program);
            // In a group of its own it outlives a Ctrl-C, and still files what is queued.
            command.args(["libfuzzer", self.0.name()]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
            for flag in ["-artifact_prefix=", "-exact_artifact_path="] {
                let last = std::env::args().rev().find(|own| own.starts_with(flag));
                command.args(last.map(|own| format!("-{own}")));
            }
            command.spawn().with_context(|| format!("cannot start {}", program.display()))
        };
        // SAFETY: `finish` is a plain function.
        unsafe { libc::atexit(finish) };
        start().unwrap_or_else(|error| {
            convict_backends::tell!("convict: {error:#}");
            exit(BROKEN)
        })
    }
}

/// The checkout's binary, or else an installed one.
fn program() -> Result<PathBuf> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/release/convict");
    let (path, worker) = (std::env::var_os("PATH").unwrap_or_default(), std::env::var_os("CONVICT_WORKER"));
    let on_path = std::env::split_paths(&path).map(|folder| folder.join("convict"));
    let found = [checkout].into_iter().chain(on_path).chain(worker.map(PathBuf::from)).find(|path| path.is_file());
    found.context("the fuzz targets need the convict binary; run scripts/setup")
}

/// The blob of the reply. `None` if the run must stop, or the server has.
fn exchange(server: &mut Child, request: &Request, input: &[u8]) -> Option<Vec<u8>> {
    let mut frame = Vec::new();
    server.stdin.as_mut()?.write_all(&protocol::frame(request, input)).ok()?;
    protocol::read(server.stdout.as_mut()?, &mut frame).ok()?.then_some(())?;
    let (must_stop, blob): (bool, _) = protocol::parse(&frame).ok()?;
    (!must_stop).then(|| blob.into())
}

/// Waits until the server has filed what is queued. It returns only if nothing is new.
extern "C" fn finish() {
    let Some(mut server) = lock(&SERVER).take() else { return };
    match server.wait().ok().and_then(|status| status.code()) {
        Some(0) => {}
        Some(1) => exit(FOUND),
        _ => exit(BROKEN),
    }
}

fn exit(status: i32) -> ! {
    // SAFETY: it ends the process. With `exit`, libFuzzer would save its last input, which need not be the guilty one.
    unsafe { libc::_exit(status) }
}

//! One worker process: starting it, exchanging frames under limits, and making sure that it ends.

use crate::protocol::frame_len;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

/// How often a silent worker is looked at. It can fault in some tens of megabytes meanwhile.
const TICK: Duration = Duration::from_millis(10);

pub struct Process {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    log: File,
    /// It has been sent a request.
    pub is_used: bool,
    /// How many cases it has answered.
    pub served: usize,
    /// Its resident bytes once the runtime had loaded.
    pub loaded: u64,
    /// [`oom_kills`] when it started.
    oom_kills: u64,
}

/// Why no frame came back. The process is of no more use after any of these.
pub enum Trouble {
    /// The signal's name, or the exit status.
    Died(String),
    Garbage(String),
    /// After this long.
    TimedOut(Duration),
    /// It was past its time and still computing when the run was cancelled.
    Overdue,
    /// The kernel killed it, because the machine had no memory left.
    Starved,
    OverMemory,
    Cancelled,
}

pub struct Watch<'a> {
    pub time: Duration,
    /// It gets this many times as long, for as long as it is computing.
    pub patience: u32,
    /// Resident bytes. A cap on address space would count sparse mappings, and the CUDA driver's.
    pub memory: u64,
    pub cancelled: &'a dyn Fn() -> bool,
}

impl Process {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let log = anonymous_file()?;
        // In a group of its own, Ctrl-C does not reach it and whatever it starts can be killed with it.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?).process_group(0);
        let mut child = spawn_tied_to_this_process(command)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        fcntl_setfl(&input, OFlags::NONBLOCK)?;
        // Only a hint. A reply that fits takes one switch of process.
        let _ = rustix::pipe::fcntl_setpipe_size(&output, 1 << 19);
        // If memory runs out all the same, the kernel should take a worker and not convict.
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
        Ok(Self { child, input, output, log, is_used: false, served: 0, loaded: 0, oom_kills: oom_kills() })
    }

    /// Sends `request`, which may be empty, and waits for one frame.
    pub fn exchange(&mut self, mut request: &[u8], watch: &Watch) -> Result<Vec<u8>, Trouble> {
        if !request.is_empty() {
            let _ = self.log.set_len(0);
            self.is_used = true;
        }
        let (start, mut looked) = (Instant::now(), Instant::now());
        let (mut frame, mut chunk) = (Vec::new(), [0; 1 << 16]);
        loop {
            // A write that fails for good means a dead worker, which the read below reports.
            request = &request[self.input.write(request).unwrap_or(0)..];
            if self.readable(!request.is_empty()) {
                match self.output.read(&mut chunk) {
                    Ok(0) => return Err(self.death(Duration::from_secs(2))),
                    Ok(count) => frame.extend_from_slice(&chunk[..count]),
                    Err(_) => {}
                }
                match frame_len(&frame) {
                    Ok(Some(len)) if frame.len() >= len => return Ok(frame),
                    Ok(_) => {}
                    Err(error) => return Err(Trouble::Garbage(error.to_string())),
                }
            }
            if looked.elapsed() >= TICK {
                looked = Instant::now();
                self.look(start, watch)?;
            }
        }
    }

    fn look(&mut self, start: Instant, watch: &Watch) -> Result<(), Trouble> {
        if (watch.cancelled)() {
            return Err(if start.elapsed() > watch.time { Trouble::Overdue } else { Trouble::Cancelled });
        }
        // A process that it started may hold the pipe open after its death.
        if self.has_exited() && !self.readable(false) {
            return Err(self.death(Duration::ZERO));
        }
        if self.resident() > watch.memory {
            return Err(Trouble::OverMemory);
        }
        let longest = watch.time.saturating_mul(watch.patience);
        match start.elapsed() {
            waited if waited > longest => Err(Trouble::TimedOut(longest)),
            waited if waited > watch.time && !self.is_busy() => Err(Trouble::TimedOut(watch.time)),
            _ => Ok(()),
        }
    }

    fn death(&mut self, grace: Duration) -> Trouble {
        match self.end(grace) {
            how if how == "SIGKILL" && oom_kills() > self.oom_kills => Trouble::Starved,
            how => Trouble::Died(how),
        }
    }

    /// Whether it is running, or gets some CPU time within a moment.
    fn is_busy(&self) -> bool {
        let before = self.cpu_ticks();
        self.stats().iter().any(|stat| stat.first().is_some_and(|state| state == "R")) || {
            std::thread::sleep(Duration::from_millis(100));
            self.cpu_ticks() > before
        }
    }

    fn readable(&self, writing: bool) -> bool {
        let mut pipes = [PollFd::new(&self.output, PollFlags::IN), PollFd::new(&self.input, PollFlags::OUT)];
        let _ = poll(&mut pipes[..1 + usize::from(writing)], Timespec::try_from(TICK).ok().as_ref());
        !pipes[0].revents().is_empty()
    }

    /// The fields of /proc/PID/stat from the state on, for each of its family.
    fn stats(&self) -> Vec<Vec<String>> {
        let fields =
            |stat: String| stat.rsplit(')').next().unwrap_or("").split_whitespace().map(String::from).collect();
        self.family()
            .iter()
            .filter_map(|id| std::fs::read_to_string(format!("/proc/{id}/stat")).ok())
            .map(fields)
            .collect()
    }

    fn cpu_ticks(&self) -> u64 {
        self.stats()
            .iter()
            .flat_map(|stat| stat.iter().skip(11).take(2))
            .filter_map(|field| field.parse::<u64>().ok())
            .sum()
    }

    /// Its id, and those of the processes that it started, such as a Python backend's interpreter.
    fn family(&self) -> Vec<String> {
        let (mut family, mut next) = (vec![self.child.id().to_string()], 0);
        while let Some(id) = family.get(next) {
            let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
            family.extend(children.split_whitespace().map(String::from));
            next += 1;
        }
        family
    }

    pub fn resident(&self) -> u64 {
        let of = |id: &String| {
            std::fs::read_to_string(format!("/proc/{id}/statm")).ok()?.split(' ').nth(1)?.parse::<u64>().ok()
        };
        let pages: u64 = self.family().iter().filter_map(of).sum();
        pages * rustix::param::page_size() as u64
    }

    /// Asks without reaping it, so that its id, which names its group, stays ours.
    fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    /// Gives it `grace` to exit, kills its group, and says how it ended.
    fn end(&mut self, grace: Duration) -> String {
        let start = Instant::now();
        while !self.has_exited() && start.elapsed() < grace {
            std::thread::sleep(Duration::from_micros(200));
        }
        // The worker is not reaped yet, so the group with its id is still the one that we made.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let status = self.child.wait().unwrap_or_default();
        status.signal().map_or_else(|| format!("exit status {}", status.code().unwrap_or(0)), signal_name)
    }

    /// The end of what it printed since the last request.
    pub fn log(&self) -> String {
        // A sanitizer's report has to fit.
        let mut tail = vec![0; 1 << 16];
        let len = self.log.metadata().map_or(0, |metadata| metadata.len());
        let start = len.saturating_sub(tail.len() as u64);
        let count = self.log.read_at(&mut tail, start).unwrap_or(0);
        String::from_utf8_lossy(&tail[..count]).trim().to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `try_wait` would reap a worker that has exited before its group is killed.
        let reaped = self.has_exited() && self.stats().is_empty();
        if !reaped {
            self.end(Duration::ZERO);
        }
    }
}

/// How many processes the kernel has killed for want of memory.
fn oom_kills() -> u64 {
    let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

/// A file in memory, in append mode, so that a full or read-only disk does not stop a worker.
fn anonymous_file() -> io::Result<File> {
    let file = memfd_create(c"convict-worker-log", MemfdFlags::CLOEXEC)?;
    fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file.into())
}

/// `command`, whose process is killed if the thread that started it ends first.
pub fn tied(mut command: Command) -> Command {
    // SAFETY: between fork and exec the closure makes one async-signal-safe system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
    command
}

/// The kernel sends the parent-death signal when the *thread* that forked ends, so one thread that never ends
/// starts every worker.
/// The worker asks for that signal itself: doing it for it would take a fork, which copies all our page tables.
fn spawn_tied_to_this_process(command: Command) -> io::Result<Child> {
    type Order = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = mpsc::channel::<Order>();
        std::thread::spawn(move || {
            orders.into_iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn())))
        });
        sender
    });
    let (reply, result) = mpsc::channel();
    SPAWNER.send((command, reply)).map_err(|_| io::Error::other("the thread that starts workers has ended"))?;
    result.recv().map_err(io::Error::other)?
}

fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), String::from)
}

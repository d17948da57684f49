//! What a run shows on standard error while it goes: live lines on a terminal, and only the first new findings elsewhere.

use crate::campaign::Campaign;
use crate::finding::Status;
use crate::report::text::{clip, plain, row, table, width};
use indicatif::{ProgressBar, ProgressStyle};
use std::cell::Cell;
use std::collections::HashSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// More new findings would push the summary off the screen, and it ranks them anyway.
const ANNOUNCED: usize = 3;
/// Off a terminal, a long run says this often that it is alive.
const COUNT_EVERY: Duration = Duration::from_secs(600);
const STEP_EVERY: Duration = Duration::from_secs(10);

/// Prints one line, cut to the terminal's width.
pub fn say(line: &str) {
    convict_backends::tell!("{}", clip(&plain(line), width().unwrap_or(100)).trim_end());
}

/// Shows `campaign` for as long as `work` runs. `goal` says when it will end.
pub fn watching<T>(campaign: &Campaign, goal: &str, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let bar = spinner();
            let every = Duration::from_millis(if bar.is_hidden() { 2000 } else { 250 });
            let (mut announced, mut counted) = (HashSet::new(), Instant::now());
            while ended.recv_timeout(every) == Err(mpsc::RecvTimeoutError::Timeout) {
                let store = campaign.snapshot(false);
                for finding in store.findings.iter().filter(|f| {
                    f.status == Status::New
                        && !f.unshrunk
                        && announced.len() < ANNOUNCED
                        && announced.insert(f.id.clone())
                }) {
                    bar.suspend(|| {
                        say(&format!("new  {}  {}: {}", finding.id, finding.op, finding.trigger.join(", ")))
                    });
                }
                if bar.is_hidden() && counted.elapsed() > COUNT_EVERY {
                    let cases: u64 = store.backends.iter().map(|tally| tally.cases()).sum();
                    say(&format!("{cases} verdicts, {} new findings", store.count(Status::New)));
                    counted = Instant::now();
                }
                let mut rows = vec![row([&"backend", &"cases", &"findings"])];
                for tally in &store.backends {
                    let own = store
                        .findings
                        .iter()
                        .filter(|f| f.hits > 0 && (f.backend == tally.backend || f.also.contains(&tally.backend)));
                    rows.push(row([&tally.backend, &tally.cases(), &own.count()]));
                }
                bar.set_message(format!("{goal}, {} new\n{}", store.count(Status::New), table(&rows, "  ").trim_end()));
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(running);
        result
    })
}

/// Says what a long command is doing: on a terminal all the time, and otherwise every ten seconds.
pub struct Steps {
    bar: ProgressBar,
    said: Cell<Instant>,
}

impl Steps {
    pub fn new() -> Self {
        Self { bar: spinner(), said: Instant::now().into() }
    }

    pub fn show(&self, step: &str) {
        self.bar.set_message(plain(step));
        if self.bar.is_hidden() && self.said.get().elapsed() > STEP_EVERY {
            self.said.set(Instant::now());
            say(step.trim_end());
        }
    }

    /// Makes room for other output, until the next step.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
        self.bar.reset();
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").unwrap_or(ProgressStyle::default_spinner());
    ProgressBar::new_spinner().with_style(style)
}

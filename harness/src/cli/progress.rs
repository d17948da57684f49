//! What a run shows on standard error while it goes: live lines on a terminal, and only new findings elsewhere.

use crate::campaign::Campaign;
use crate::report::text::{plain, row, table};
use crate::store::Status;
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::HashSet;
use std::sync::mpsc;
use std::time::Duration;

/// Shows `campaign` for as long as `work` runs. `goal` says when it will end.
pub fn watching<T>(campaign: &Campaign, goal: &str, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let style =
                ProgressStyle::with_template("{spinner} {elapsed} {msg}").unwrap_or(ProgressStyle::default_spinner());
            let bar = ProgressBar::new_spinner().with_style(style);
            let every = Duration::from_millis(if bar.is_hidden() { 2000 } else { 250 });
            let mut announced = HashSet::new();
            while ended.recv_timeout(every) == Err(mpsc::RecvTimeoutError::Timeout) {
                let store = campaign.snapshot(false);
                for finding in
                    store.findings.iter().filter(|f| f.status == Status::New && announced.insert(f.id.clone()))
                {
                    let trigger = convict_core::abridge(&finding.trigger.join(", "), 80);
                    bar.suspend(|| eprintln!("new  {}  {}: {}", finding.id, finding.op, plain(&trigger)));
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

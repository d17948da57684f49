"""Times every small `wrong` and `crashes` cause of the catalogue that this CPU has."""

import argparse
import json
import os
import statistics
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

from runs import HERE, NEVER, SEEDS, finished_cases, fuzz, summary, table

RUNTIMES = ["ort", "openvino", "torch"]
VERDICTS = ["wrong", "crashes"]
LOOP = "Python loop"


@dataclass
class Cause:
    id: str
    words: str
    is_old: bool
    """Release 7e0e823 listed it."""


def entries(path: str) -> list[Any]:
    return list(tomllib.loads((HERE.parent / path).read_text())["finding"])


def fails_here(convict: str, entry: Any) -> bool:
    is_small = "case" in entry and "data=sparse" not in entry["case"]
    verdict = entry.get("verdict", entry["id"].split("-")[-2])
    if entry["backend"] not in RUNTIMES or verdict not in VERDICTS or not is_small:
        return False
    command = [convict, "run", "--json", "--backend", entry["backend"], entry["id"]]
    return bool(json.loads(subprocess.run(command, capture_output=True).stdout)["verdict"] == verdict)


def causes(convict: str) -> list[Cause]:
    listed = entries("corpus/known.toml")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        here = list(compress(listed, pool.map(partial(fails_here, convict), listed)))
    released = {entry["id"] for entry in entries("harness/tests/fixtures/7e0e823/known.toml")}

    def cause(entry: Any) -> Cause:
        words = f"{entry['case'].split()[0]}: {', '.join(entry['trigger'])}"
        return Cause(entry["id"], words, bool(released & {entry["id"], *entry.get("aliases", [])}))

    return [cause(entry) for entry in here]


def store_of(options: argparse.Namespace, strategy: str, seed: int) -> Any:
    kept = options.keep / f"{strategy}-{seed}.json"
    if not kept.exists():
        kept.write_text(json.dumps(run_for(options, strategy, seed)))
    return json.loads(kept.read_text())


def run_for(options: argparse.Namespace, strategy: str, seed: int) -> Any:
    flags = [f"--strategy={strategy}", f"--time={options.hunt_seconds}s"]
    if strategy == LOOP:
        # The aimed run has the loop's cases in the loop's order, if it got that far on every backend.
        cases, aimed = int(options.loop_rate * options.jobs * options.hunt_seconds), store_of(options, "aimed", seed)
        if finished_cases(aimed) >= cases:
            return aimed
        flags = [f"--cases={cases}"]
    return fuzz(options.convict, options.backends, *flags, f"--jobs={options.jobs}", f"--seed={seed}").store


def met_after(options: argparse.Namespace, strategy: str, store: Any, cause: Cause) -> float:
    """The loop runs the aimed stream, and is credited with a cause as soon as it would reach a case that has it."""
    found = [one for one in store["findings"] if one["id"] == cause.id and one["hits"]]
    key, each = (
        ("found_after_cases", options.loop_rate * options.jobs) if strategy == LOOP else ("found_after_ms", 1000)
    )
    seconds = min((float(seen[key] / each) for one in found for seen in one["sightings"]), default=NEVER)
    return seconds if seconds <= options.hunt_seconds else NEVER


def plot(options: argparse.Namespace, times: dict[str, list[list[float]]]) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "convict"})
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    seconds = range(options.hunt_seconds + 1)
    for strategy, runs in times.items():
        shares = [[100 * sum(one <= now for one in run) / len(run) for run in runs] for now in seconds]
        axes.plot(seconds, [statistics.median(share) for share in shares], label=strategy)
        axes.fill_between(seconds, list(map(min, shares)), list(map(max, shares)), alpha=0.15)
    axes.set(xlabel="Seconds", ylabel="Causes met, %", xlim=(0, options.hunt_seconds), ylim=(0, 100))
    axes.legend()
    figure.savefig(options.plot, metadata={"Date": None, "Creator": None})


def count_met(runs: list[list[float]]) -> object:
    return ", ".join(str(sum(seconds < NEVER for seconds in run)) for run in runs)


def detection(options: argparse.Namespace) -> None:
    """Seconds until a run with the default flags meets each cause: the median, and the seeds that met it."""
    wanted, times, counts = causes(options.convict), {}, []
    released = [cause for cause in wanted if cause.is_old]
    for strategy in options.strategies + [LOOP] * bool(options.loop_rate):
        stores = [store_of(options, strategy, seed) for seed in SEEDS]
        times[strategy] = [[met_after(options, strategy, store, cause) for cause in wanted] for store in stores]
        old = [[met_after(options, strategy, store, cause) for cause in released] for store in stores]
        counts.append([strategy, count_met(times[strategy]), count_met(old)])
    rows: list[list[object]] = [
        [f"`{cause.id}`", cause.words, *(summary([run[nth] for run in runs]) for runs in times.values())]
        for nth, cause in enumerate(wanted)
    ]
    table(["Cause", "Trigger", *times], *rows)
    table(["Met on each seed", f"Of {len(wanted)} causes", f"Of {len(released)} in release 7e0e823"], *counts)
    plot(options, times)

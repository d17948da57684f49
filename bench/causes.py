"""Times every small `wrong` and `crashes` cause of the catalogue that this CPU has."""

import argparse
import json
import os
import statistics
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import Any

from runs import CONVICT, HERE, NEVER, SEEDS, fuzz, summary, table

RUNTIMES = ["ort", "openvino", "torch"]
VERDICTS = ["wrong", "crashes"]


@dataclass
class Cause:
    id: str
    words: str
    ids: set[str]
    """Its aliases too, under which an earlier release files it."""


def fails_here(entry: Any) -> bool:
    is_small = "case" in entry and "data=sparse" not in entry["case"]
    verdict = entry.get("verdict", entry["id"].split("-")[-2])
    if entry["backend"] not in RUNTIMES or verdict not in VERDICTS or not is_small:
        return False
    command = [CONVICT, "run", "--json", "--backend", entry["backend"], entry["id"]]
    return bool(json.loads(subprocess.run(command, capture_output=True).stdout)["verdict"] == verdict)


def causes() -> list[Cause]:
    listed = tomllib.loads((HERE.parent / "corpus/known.toml").read_text())["finding"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        here = list(compress(listed, pool.map(fails_here, listed)))

    def cause(entry: Any) -> Cause:
        words = f"{entry['case'].split()[0]}: {', '.join(entry['trigger'])}"
        return Cause(entry["id"], words, {entry["id"], *entry.get("aliases", [])})

    return list({entry["id"]: cause(entry) for entry in here}.values())


def store_of(options: argparse.Namespace, strategy: str, seed: int) -> Any:
    kept = options.keep / f"{strategy}-{seed}.json"
    if not kept.exists():
        flags = [f"--strategy={strategy}", f"--time={options.hunt_seconds}s", f"--jobs={options.jobs}"]
        kept.write_text(json.dumps(fuzz(options.convict, options.backends, *flags, f"--seed={seed}").store))
    return json.loads(kept.read_text())


def met_after(store: Any, cause: Cause) -> float:
    found = [one for one in store["findings"] if one["id"] in cause.ids and one["hits"]]
    return min((float(seen["found_after_ms"] / 1000) for one in found for seen in one["sightings"]), default=NEVER)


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


def count_met(runs: list[list[float]], limit: float) -> object:
    return ", ".join(str(sum(seconds < limit for seconds in run)) for run in runs)


def detection(options: argparse.Namespace) -> None:
    """Seconds until a run with the default flags meets each cause: the median, and the seeds that met it."""
    wanted, times, counts = causes(), {}, []
    for strategy in options.strategies:
        stores = [store_of(options, strategy, seed) for seed in SEEDS]
        times[strategy] = [[met_after(store, cause) for cause in wanted] for store in stores]
        counts.append([strategy, *(count_met(times[strategy], limit) for limit in (options.hunt_seconds / 2, NEVER))])
    rows: list[list[object]] = [
        [f"`{cause.id}`", cause.words, *(summary([run[nth] for run in runs]) for runs in times.values())]
        for nth, cause in enumerate(wanted)
    ]
    table(["Cause", "Trigger", *times], *rows)
    table([f"Of {len(wanted)} causes, on each seed", "In half the time", "By the end"], *counts)
    plot(options, times)

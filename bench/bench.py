"""convict's benchmark (docs/figures.md). Prints Markdown tables."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from causes import detection
from runs import CONVICT, HERE, NEVER, SEEDS, Run, finished_cases, fuzz, judged_cases, summary, table

OPS = ["--tier", "small", "--ops", "MaxPool,AveragePool,Conv"]
ORT = ["ort", "ort:opt=off"]
THREE = [*ORT, "openvino", "torch"]


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@one_core()
def throughput(options: argparse.Namespace) -> None:
    """Cases for each CPU-second on one core, beside the Python loop on the start of the same stream."""
    rows: list[list[object]] = []
    stream = ["--cases", str(10**9), "--seed", "1"]
    for name, backends in [("Three runtimes", THREE), ("ONNX Runtime", ORT)][: options.rows]:
        run = fuzz(options.convict, backends, *OPS, *stream, "--jobs", "1", "--time", f"{options.seconds}s")
        loop = [sys.executable, str(HERE / "python_loop.py"), str(options.loop_seconds), *backends]
        with subprocess.Popen([options.convict, "generate", *OPS, *stream], stdout=subprocess.PIPE) as lines:
            python = json.loads(subprocess.check_output(loop, stdin=lines.stdout))
            lines.kill()
        ours, theirs = finished_cases(run.store) / run.cpu, python["cases"] / python["cpu_seconds"]
        share = f"{1 - run.own_cpu / run.cpu:.0%}"
        rows.append([name, finished_cases(run.store), f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}×", share])
    table(["Backends", "Cases", "convict", "Python loop", "Ratio", "CPU in workers"], *rows)


def costs(options: argparse.Namespace) -> None:
    """Where the seconds of a default run go. A thread waits for its worker, so its time is that of both."""
    run = fuzz(options.convict, [], f"--time={options.hunt_seconds}s", f"--jobs={options.jobs}", "--seed=1")
    tallies = run.store["runs"][0]["backends"]
    spent = [
        {name: own["seconds"] for name, own in tally["costs"].items()} | {"triage": tally["triage_seconds"]}
        for tally in tallies
    ]
    names = sorted({name for own in spent for name in own}, key=lambda name: -sum(own.get(name, 0) for own in spent))
    table(
        ["Seconds", *(f"`{tally['backend']}`" for tally in tallies)],
        *([name.capitalize(), *(f"{own.get(name, 0):.1f}" for own in spent)] for name in names),
        ["**Cases judged**", *(f"{judged_cases(tally):,}" for tally in tallies)],
    )
    total = sum(sum(own.values()) for own in spent)
    print(f"The rows add up to {total:.0f} s. All processes together took {run.cpu:.0f} CPU-seconds.\n")


@one_core()
def openvino(options: argparse.Namespace) -> None:
    """Small cases of every operator that OpenVINO judges for each CPU-second, in a run with no other flag."""
    run = fuzz(options.convict, ["openvino"], "--tier=small", f"--time={options.seconds}s", "--seed=1")
    cases = judged_cases(run.store["backends"][0])
    table(["Judged", "CPU-seconds", "For each"], [cases, f"{run.cpu:.0f}", f"{cases / run.cpu:.0f}"])


def coverage(options: argparse.Namespace) -> None:
    """Seconds on one job until each fault in bench/narrow.c is filed, with the kernel's coverage and without."""
    faults = re.findall(r"FAULT == (\d+) // (.*)", (HERE / "narrow.c").read_text())
    rows: list[list[object]] = []
    for number, words in faults:
        kernel = f"kernel@{HERE / 'narrow.c'}:flags=-DFAULT={number}"
        ways = [(kernel, "guided"), (f"{kernel}:coverage=off", "aimed")]
        times = [[until_found(options, *way, seed) for seed in SEEDS] for way in ways]
        guided, aimed = map(statistics.median, times)
        ratio = f"{'over ' if aimed == NEVER else ''}{min(aimed, options.narrow_seconds) / guided:.0f}×"
        rows.append([words, *(summary(seconds, 2) for seconds in times), ratio])
    table(["The output is wrong only with", "Coverage", "Aimed", "Sooner"], *rows)


def until_found(options: argparse.Namespace, backend: str, strategy: str, seed: int) -> float:
    flags = [f"--backend={backend}", f"--strategy={strategy}", f"--seed={seed}", f"--time={options.narrow_seconds}s"]
    with tempfile.TemporaryDirectory() as folder:
        command = [options.convict, "fuzz", "--jobs=1", f"--reports={folder}", *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            if any("-wrong-" in line for line in child.stderr or []):
                child.terminate()
                child.communicate()
        findings = json.loads((Path(folder) / "findings.json").read_text())["findings"]
        return min((float(one["sightings"][0]["found_after_ms"]) / 1000 for one in findings), default=NEVER)


def libfuzzer(options: argparse.Namespace) -> None:
    """Cases judged on each backend, on one core, by the maxpool target from an empty corpus and by `convict fuzz`."""
    subprocess.run(["cargo", "fuzz", "build", "-s", "none", "maxpool"], cwd=HERE.parent, check=True)
    with one_core(), tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as reports:
        environment, start = {**os.environ, "CONVICT_KEEP_GOING": "1", "CONVICT_REPORTS": reports}, time.monotonic()
        command = ["cargo", "fuzz", "run", "-s", "none", "maxpool", corpus, "--", "-max_total_time=60", "-seed=1"]
        subprocess.run(command, cwd=HERE.parent, env=environment, capture_output=True, check=True)
        target = Run(json.loads((Path(reports) / "findings.json").read_text()), time.monotonic() - start, 0, 0, 0)
        own = fuzz(options.convict, [], "--ops=MaxPool", "--jobs=1", "--time=60s", "--seed=1")
    rows: list[list[object]] = []
    for name, run in [("`cargo fuzz run`", target), ("`convict fuzz`", own)]:
        rows.append([name, f"{run.wall:.0f}", *map(judged_cases, run.store["backends"])])
    table(["", "Seconds", *(f"`{tally['backend']}`" for tally in own.store["backends"])], *rows)


def faults(options: argparse.Namespace) -> None:
    """Cases and seconds until each planted fault first fails."""
    columns: list[dict[str, list[Any]]] = []
    for flags in ([], ["--uniform"]):
        command = [options.convict, "selftest", "--json", "--seeds=5", "--memory=4G", *flags]
        columns.append({})
        for hunt in map(json.loads, subprocess.run(command, stdout=subprocess.PIPE).stdout.splitlines()):
            columns[-1].setdefault(hunt["fault"], []).append(hunt)

    def cells(hunts: list[Any]) -> list[str]:
        medians = ([hunt[key] if hunt["caught"] else NEVER for hunt in hunts] for key in ("cases", "seconds"))
        return [summary(values, digits) if hunts else "–" for values, digits in zip(medians, (0, 3), strict=True)]

    names = [name for name in columns[0] if name != "none"]
    rows: list[list[object]] = [[f"`{n}`", *cells(columns[0][n]), *cells(columns[1].get(n, []))] for n in names]
    table(["Fault", "Aimed: cases", "seconds", "Uniform: cases", "seconds"], *rows)


def scaling(options: argparse.Namespace) -> None:
    """Time and memory at ten times the cases, and with two jobs."""
    rows: list[list[object]] = []
    for cases, jobs in [(options.cases, 1), (10 * options.cases, 1), (10 * options.cases, 2)]:
        run = fuzz(options.convict, THREE, *OPS, f"--cases={cases}", f"--jobs={jobs}", "--seed=1")
        rows.append([cases, jobs, f"{run.wall:.0f}", f"{run.cpu:.0f}", run.own_peak // 1024])
    table(["Cases", "Jobs", "Seconds", "CPU-seconds", "convict's peak, MiB"], *rows)


def resident(pid: int) -> list[float]:
    """The mebibytes of a process, and of each that it started. Nothing for one that has just ended."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    except OSError:
        return []
    return [pages * os.sysconf("SC_PAGESIZE") / 2**20, *(size for child in children for size in resident(int(child)))]


def night(options: argparse.Namespace) -> None:
    """Runs the nightly job on one job. Resident MiB of all its processes in each step, sampled every second."""
    flags = [f"--time={options.long_seconds}s", "--jobs=1", "--memory=8G", f"--seed={options.seed}"]
    steps: dict[str, list[float]] = {}
    with tempfile.NamedTemporaryFile("w") as log:
        command = [str(HERE.parent / "scripts/nightly"), *flags, f"--reports={options.reports}"]
        with subprocess.Popen(command, stdout=sys.stderr, stderr=log) as child:
            while child.poll() is None:
                if started := re.findall(r"^== (cargo-fuzz|[^,]*)", Path(log.name).read_text(), re.MULTILINE):
                    steps.setdefault(started[-1], []).append(sum(resident(child.pid)))
                time.sleep(1)
        print(Path(log.name).read_text(), file=sys.stderr)
    rows: list[list[object]] = []
    for step, sizes in steps.items():
        thirds = [sizes[len(sizes) * nth // 3 : len(sizes) * (nth + 1) // 3] or sizes for nth in range(3)]
        rows.append([step, len(sizes), *(f"{statistics.mean(own):.0f}" for own in thirds), f"{max(sizes):.0f}"])
    table(["Step", "Seconds", "Mean: first third", "second", "last", "Peak"], *rows)
    if child.returncode not in (0, 1):
        sys.exit("the night is broken")


def forms(options: argparse.Namespace) -> None:
    """The large tier, blind: the runtimes that judged a case of each form past 2^31 in each quantity."""
    judged: dict[str, dict[str, set[str]]] = {}
    for seed in range(1, options.large_seeds + 1):
        flags = ["--tier=large", "--known=none", f"--seed={seed}", f"--time={options.seconds}s"]
        for tally in fuzz(options.convict, ["ort", "openvino", "torch"], *flags).store["runs"][0]["backends"]:
            for form, counts in tally.get("forms", {}).items():
                for quantity in counts:
                    judged.setdefault(form, {}).setdefault(quantity, set()).add(tally["backend"])
    quantities = sorted({quantity for row in judged.values() for quantity in row})
    rows: list[list[object]] = [
        [form, *(" ".join(sorted(row.get(quantity, "-"))) for quantity in quantities)]
        for form, row in sorted(judged.items())
    ]
    table(["Form", *quantities], *rows)


def main() -> None:
    every = (costs, throughput, openvino, detection, coverage, libfuzzer, faults, scaling, night, forms)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--convict", default=CONVICT, help="the binary that is measured")
    parser.add_argument("--seconds", type=int, default=300, help="throughput, openvino; forms: for each seed")
    parser.add_argument("--large-seeds", type=int, default=3, help="forms")
    parser.add_argument("--loop-seconds", type=int, default=60, help="throughput: for the Python loop")
    parser.add_argument("--rows", type=int, default=2, help="throughput: 1 for the three runtimes only")
    parser.add_argument("--hunt-seconds", type=int, default=120, help="costs; detection: for each seed")
    parser.add_argument("--strategies", type=lambda text: text.split(","), default=["guided", "aimed"])
    parser.add_argument("--jobs", type=int, default=2, help="costs, detection")
    parser.add_argument("--backends", type=lambda text: text.split(","), default=[], help="detection")
    parser.add_argument("--keep", type=Path, help="detection: a folder that keeps the runs, and reuses those it has")
    parser.add_argument("--plot", type=Path, default=HERE.parent / "docs/detection.svg", help="detection")
    parser.add_argument("--narrow-seconds", type=int, default=20, help="coverage: the limit of each run")
    parser.add_argument("--cases", type=int, default=4000, help="scaling: the smaller number")
    parser.add_argument("--long-seconds", type=int, default=3600, help="night")
    parser.add_argument("--seed", type=int, default=1, help="night")
    parser.add_argument("--reports", default="reports/long", help="night: where the run's findings are kept")
    options = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    options.keep = options.keep or Path(scratch.name)
    for name in options.parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name}")
        print(f"### {name}\n\n{parts[name].__doc__}\n")
        parts[name](options)


if __name__ == "__main__":
    main()

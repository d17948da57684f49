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
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
OPS = ["--ops", "MaxPool,AveragePool,Conv"]
ORT = ["ort", "ort:opt=off"]
THREE = [*ORT, "openvino", "torch"]
ROWS = [*THREE, "ort@1.22.1", "cuda-host:fault=clamp-start"]
OLD = "openvino@2025.1.0"
NEVER = float("inf")


@dataclass
class Run:
    store: Any
    wall: float
    cpu: float
    """Of convict and of every worker."""
    own_cpu: float
    own_peak: int
    """Kibibytes."""

    def cases(self) -> int:
        """Those that every backend has finished."""
        return min(int(sum(tally["verdicts"].values())) for tally in self.store["backends"])


def fuzz(convict: str, backends: list[str], *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [convict, "fuzz", *OPS, *flags, *(f"--backend={backend}" for backend in backends)]
        start, own_cpu, own_peak = time.monotonic(), 0.0, 0
        with (Path(folder) / "log").open("w") as log:
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
            own_cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            own_peak = max(own_peak, int(fields[21]) * os.sysconf("SC_PAGESIZE") // 1024)
            time.sleep(0.1)
        if os.waitstatus_to_exitcode(ended[1]) not in (0, 1):
            sys.exit(f"failed: {' '.join(command)}\n{Path(log.name).read_text()[-1000:]}")
        store = json.loads((Path(folder) / "reports/latest/findings.json").read_text())
        return Run(store, time.monotonic() - start, ended[2].ru_utime + ended[2].ru_stime, own_cpu, own_peak)


def table(*rows: list[object]) -> None:
    rule: list[object] = ["---"] * len(rows[0])
    for row in [rows[0], rule, *rows[1:]]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def throughput(options: argparse.Namespace) -> None:
    """Cases for each CPU-second on one core, beside the Python loop on the start of the same stream."""
    cores, rows = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, {min(cores)})
    stream = ["--cases", str(10**9), "--seed", "1"]
    for name, backends in [("Three runtimes", THREE), ("ONNX Runtime", ORT)][: options.rows]:
        run = fuzz(options.convict, backends, *stream, "--jobs", "1", "--time", f"{options.seconds}s")
        loop = [sys.executable, str(HERE / "python_loop.py"), str(options.loop_seconds), *backends]
        with subprocess.Popen([options.convict, "generate", *OPS, *stream], stdout=subprocess.PIPE) as lines:
            python = json.loads(subprocess.check_output(loop, stdin=lines.stdout))
            lines.kill()
        ours, theirs = run.cases() / run.cpu, python["cases"] / python["cpu_seconds"]
        share = f"{1 - run.own_cpu / run.cpu:.0%}"
        rows.append([name, run.cases(), f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}×", share])
    os.sched_setaffinity(0, cores)
    table(["Backends", "Cases", "convict", "Python loop", "Ratio", "CPU in workers"], *rows)


def first_seen(run: Run, release: str, verdict: str, pattern: str) -> float:
    name, _, version = release.partition("@")
    own = [tally["version"] for tally in run.store["backends"] if tally["backend"].split(":")[0] == name]
    seconds = [NEVER]
    for finding in run.store["findings"]:
        forms = [finding, *finding["variants"]]
        texts = (f"{form['case'].split()[0]}: {', '.join(form['trigger'])} | {form['case']}" for form in forms)
        if finding["verdict"] == verdict and any(re.search(pattern, text) for text in texts):
            for seen in finding["sightings"]:
                if seen["backend"].split(":")[0] == name and seen["version"] == (version or own[0]):
                    seconds.append(seen["found_after_ms"] / 1000)
    return min(seconds)


def summary(seconds: list[float], digits: int = 0) -> str:
    """The median, and the seeds that found it if not all did."""
    median, found = statistics.median(seconds), sum(one < NEVER for one in seconds)
    text = "–" if median == NEVER else f"{median:.{digits}f}"
    return text if found == len(seconds) else f"{text} ({found}/{len(seconds)})"


def detection(options: argparse.Namespace) -> None:
    """Seconds until each real bug is shrunk, confirmed and filed, from nothing."""
    bugs, columns = tomllib.loads((HERE / "bugs.toml").read_text())["bugs"], []
    if OLD in options.backends:
        bugs += [[name, OLD, *rest] for name, release, *rest in bugs if release == "openvino"]
    bugs = [bug for bug in bugs if bug[1] in [backend.split(":")[0] for backend in options.backends]]
    for strategy in options.strategies:
        flags = ["--known=none", f"--strategy={strategy}", f"--time={options.hunt_seconds}s", f"--jobs={options.jobs}"]
        runs = [fuzz(options.convict, options.backends, *flags, f"--seed={n}") for n in range(1, 6)]
        column = [summary([first_seen(run, *bug[1:]) for run in runs]) for bug in bugs]
        columns.append([*column, statistics.median(len(run.store["findings"]) for run in runs)])
    names = [[f"`{bug[1]}`", bug[0]] for bug in bugs] + [["", "Findings of any kind"]]
    table(["Release", "Bug", *options.strategies], *([*a, *b] for a, *b in zip(names, *columns, strict=True)))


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
        run = fuzz(options.convict, THREE, f"--cases={cases}", f"--jobs={jobs}", "--seed=1")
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


def memory(options: argparse.Namespace) -> None:
    """Resident MiB in each sixth of a long run with every operator and one job, sampled every second."""
    flags = [f"--time={options.long_seconds}s", "--jobs=1", f"--seed={options.seed}", f"--reports={options.reports}"]
    samples = []
    with subprocess.Popen([options.convict, "fuzz", *flags], stdout=sys.stderr) as child:
        while child.poll() is None:
            if sizes := resident(child.pid):
                samples.append((sizes[0], sum(sizes[1:])))
            time.sleep(1)
    if child.returncode not in (0, 1):
        sys.exit("the long run failed")
    rows: list[list[object]] = []
    for nth in range(6):
        columns = zip(*samples[len(samples) * nth // 6 : len(samples) * (nth + 1) // 6], strict=True)
        rows.append([nth + 1, *(f"{how(column):.0f}" for column in columns for how in (statistics.mean, max))])
    table(["Sixth", "convict: mean", "peak", "Workers: mean", "peak"], *rows)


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
    parts = {part.__name__: part for part in (throughput, detection, faults, scaling, memory, forms)}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--convict", default=str(HERE.resolve().parent / "target/release/convict"))
    parser.add_argument("--seconds", type=int, default=300, help="throughput: for convict; forms: for each seed")
    parser.add_argument("--large-seeds", type=int, default=3, help="forms")
    parser.add_argument("--loop-seconds", type=int, default=60, help="throughput: for the Python loop")
    parser.add_argument("--rows", type=int, default=2, help="throughput: 1 for the three runtimes only")
    parser.add_argument("--hunt-seconds", type=int, default=120, help="detection: for each seed")
    parser.add_argument("--strategies", type=lambda text: text.split(","), default=["guided", "aimed", "uniform"])
    parser.add_argument("--jobs", type=int, default=2, help="detection")
    parser.add_argument("--backends", type=lambda text: text.split(","), default=ROWS, help=f"detection; try {OLD}")
    parser.add_argument("--cases", type=int, default=4000, help="scaling: the smaller number")
    parser.add_argument("--long-seconds", type=int, default=3600, help="memory")
    parser.add_argument("--seed", type=int, default=1, help="memory")
    parser.add_argument("--reports", default="reports/long", help="memory: where the run's findings are kept")
    options = parser.parse_args()
    for name in options.parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name}")
        print(f"### {name}\n\n{parts[name].__doc__}\n")
        parts[name](options)


if __name__ == "__main__":
    main()

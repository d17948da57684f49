"""Runs `convict fuzz` for the benchmark, and prints its tables."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CONVICT = str(HERE.parent / "target/release/convict")
SEEDS = range(1, 6)
NEVER = float("inf")
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Run:
    store: Any
    wall: float
    cpu: float
    """Of convict and of every worker, those that were killed included."""
    own_cpu: float
    own_peak: int
    """Kibibytes."""


def finished_cases(store: Any) -> int:
    """Those that every backend has finished."""
    return min(int(sum(tally["verdicts"].values())) for tally in store["backends"])


def judged_cases(tally: Any) -> int:
    return int(sum(tally["verdicts"].values()) - tally["verdicts"].get("unsupported", 0))


def cpu_of_orphans() -> float:
    """Waits for the processes whose parent was killed. Nobody else counts their time."""
    seconds = 0.0
    with suppress(ChildProcessError):
        while usage := os.wait3(0)[2]:
            seconds += usage.ru_utime + usage.ru_stime
    return seconds


def fuzz(convict: str, backends: list[str], *flags: str) -> Run:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder:
        command = [convict, "fuzz", *flags, *(f"--backend={backend}" for backend in backends)]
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
        cpu = ended[2].ru_utime + ended[2].ru_stime + cpu_of_orphans()
        return Run(store, time.monotonic() - start, cpu, own_cpu, own_peak)


def table(*rows: list[object]) -> None:
    rule: list[object] = ["---"] * len(rows[0])
    for row in [rows[0], rule, *rows[1:]]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def summary(seconds: list[float], digits: int = 0) -> str:
    """The median, and the seeds that found it if not all did."""
    median, found = statistics.median(seconds), sum(one < NEVER for one in seconds)
    text = "–" if median == NEVER else f"{median:.{digits}f}"
    return text if found == len(seconds) else f"{text} ({found}/{len(seconds)})"

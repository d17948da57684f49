"""Fuzzes a function or a backend from a pytest test, by running the `convict` command (docs/python-kernels.md)."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

__all__ = ["check"]

# How many findings a failure explains. It names the others.
EXPLAINED = 3


def check(
    subject: Callable[..., Any] | str,
    like: str | None = None,
    *,
    cases: int = 1000,
    device: str = "cpu",
    flags: Sequence[str] = (),
) -> None:
    """Fails the test for a new finding, and marks it as an expected failure if it has only known ones.

    `subject` is a function, or a backend as `-b` names it. `like` is the function of torch.nn.functional that it
    stands for, if its own name is another. `flags` go to `convict fuzz`.
    """
    import pytest

    __tracebackhide__ = True
    spec = subject if isinstance(subject, str) else spec_of(subject, like, device)
    test = os.environ.get("PYTEST_CURRENT_TEST", spec).removesuffix(" (call)")
    reports = Path("reports", "pytest", re.sub(r"[^\w.-]+", "-", test)[-200:])
    # The store is this test's own, and what an earlier run found may be fixed by now.
    (reports / "findings.json").unlink(missing_ok=True)
    ran = convict("fuzz", f"--backend={spec}", f"--cases={cases}", f"--reports={reports}", *flags)
    if ran.returncode not in (0, 1):
        pytest.fail(f"convict could not check {spec}:\n{ran.stdout}{ran.stderr}", pytrace=False)
    findings = json.loads((reports / "findings.json").read_text())["findings"]
    if ran.returncode == 1:
        pytest.fail(explanation(findings, reports), pytrace=False)
    if expected := [one["id"] for one in findings if one["status"] != "fixed"]:
        pytest.xfail(f"known: {', '.join(expected)}")


def spec_of(function: Callable[..., Any], like: str | None, device: str) -> str:
    module, name = sys.modules.get(function.__module__), function.__name__
    if getattr(module, name, None) is not function:
        raise ValueError(f"{name} runs in another process, so it must be defined at the top level of its file")
    file = os.path.relpath(inspect.getfile(module))  # type: ignore[arg-type]
    return f"kernel@{file}:device={device}:only={like or name}/{name}"


def convict(*words: str) -> subprocess.CompletedProcess[str]:
    """Runs the command, which uses this interpreter and its packages."""
    program = shutil.which("convict", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    return subprocess.run([program or "convict", *words], capture_output=True, text=True, env=environment)


def explanation(findings: list[Any], reports: Path) -> str:
    ids = [one["id"] for one in findings if one["status"] == "new" and not one.get("tolerated")]
    shown = [convict("show", one, f"--reports={reports}").stdout for one in ids[:EXPLAINED]]
    accept = shlex.join(["convict", "accept", "--new", "--reports", str(reports)])
    return "\n".join([f"New findings: {', '.join(ids)}\n", *shown, f"To expect them from now on: {accept}"])

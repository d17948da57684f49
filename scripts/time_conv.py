"""Times a Conv on convict's implicit GEMM and on cuDNN, in float32 with TF32 off. For scripts/gpu-check."""

import json
import os
import statistics
import subprocess
import sys
import time

# Over the stand-in driver there is nothing to measure, and each run takes seconds.
HAS_GPU = "STAND_IN_CUBINS" not in os.environ
RUNS = 5 if HAS_GPU else 1
MOST_TIMES_SLOWER = 2.0
MOST_BYTES = 10**9


def time_convict(convict: str, backend: str, cases: str) -> tuple[str, float, int]:
    """The case, the kernel's median seconds, and the bytes on the device. The first run warms up."""
    command = [convict, "run", "--strict", "--json", "-b", f"{backend}:conv=implicit", *[cases] * (RUNS + 1)]
    lines = [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()][1:]
    return lines[0]["case"], statistics.median(line["usage"]["seconds"] for line in lines), lines[0]["usage"]["bytes"]


def time_cudnn(case: str) -> float:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    words = dict(word.split("=") for word in case.split() if "=" in word)
    x, w = (torch.rand([int(extent) for extent in words[name].split("x")], device="cuda") for name in "xw")
    padding = [int(pad) for pad in words["pads"].split(",")[:2]]
    seconds = []
    for _ in range(RUNS + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        torch.nn.functional.conv2d(x, w, padding=padding)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main() -> int:
    convict, backend, cases = sys.argv[1:]
    case, own, held = time_convict(convict, backend, cases)
    print(f"implicit GEMM: {own * 1000:.1f} ms, {held / 1e6:.0f} MB (target: under {MOST_BYTES / 1e6:.0f} MB)")
    if not HAS_GPU:
        print("That is the time of the stand-in driver, so cuDNN is not timed.")
        return 0 if held < MOST_BYTES else 1
    try:
        cudnn = time_cudnn(case)
    except (ImportError, AssertionError, RuntimeError) as error:
        print(f"cannot time cuDNN without PyTorch and a GPU: {error}", file=sys.stderr)
        return 2
    print(f"cuDNN: {cudnn * 1000:.1f} ms; ratio {own / cudnn:.2f} (target: at most {MOST_TIMES_SLOWER})")
    return 0 if own <= MOST_TIMES_SLOWER * cudnn and held < MOST_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())

"""Counts the instructions of the implicit GEMM's inner loop in its cubin. That needs no GPU.

Arguments: the convict binary, and the folder that has cuobjdump and nvdisasm. Exits 1 if the loop misses its target.
"""

import collections
import os
import re
import subprocess
import sys
from pathlib import Path

KERNEL = "implicit_gemm_float32"
LEAST_SHARE = 0.75


def inner_loop(listing: str) -> list[str]:
    """The opcodes of the shortest loop that has most of the FFMAs."""
    pattern = r"/\*([0-9a-f]+)\*/\s+(?:@!?\w+ +)?([A-Z0-9]+)(.*);"
    code = [(int(address, 16), opcode, rest) for address, opcode, rest in re.findall(pattern, listing)]
    jumps = [(int(rest.split("0x")[-1], 16), address) for address, opcode, rest in code if opcode == "BRA"]
    loops = [[opcode for address, opcode, _ in code if start <= address <= end] for start, end in jumps]
    total = sum(opcode == "FFMA" for _, opcode, _ in code)
    return min((loop for loop in loops if 2 * loop.count("FFMA") > total), key=len)


def main() -> int:
    convict, tools = sys.argv[1:]
    cubins = subprocess.check_output([convict, "compile", "for-gpu", "90"], text=True).splitlines()
    cubin = next(own for own in cubins if KERNEL.encode() in Path(own).read_bytes())

    def dump(flag: str) -> str:
        command = [f"{tools}/cuobjdump", flag, "--function", KERNEL, cubin]
        return subprocess.check_output(command, text=True, env={**os.environ, "NVDISASM_PATH": tools})

    loop = inner_loop(dump("--dump-sass"))
    usage = {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", dump("--dump-resource-usage"))}
    share, spilt = loop.count("FFMA") / len(loop), usage["STACK"] + usage["LOCAL"]
    print(
        f"{KERNEL} for sm_90: {loop.count('FFMA')} of the inner loop's {len(loop)} instructions are FFMA ({share:.1%})"
    )
    print(", ".join(f"{count} {opcode}" for opcode, count in collections.Counter(loop).most_common(8)))
    print(f"{usage['REG']} registers, {usage['SHARED']} bytes of shared memory, {spilt} bytes of stack or spills")
    return 0 if share >= LEAST_SHARE and not spilt else 1


if __name__ == "__main__":
    sys.exit(main())

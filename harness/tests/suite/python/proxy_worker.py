#!/usr/bin/env python3
"""A worker that passes requests on to a real one, and misbehaves on the cases that hold every word of $WHEN.

`|` separates alternatives.
"""

import ctypes
import json
import os
import signal
import struct
import subprocess
import sys
import time

PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
real = subprocess.Popen([os.environ["REAL_WORKER"], *sys.argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
how, choices = os.environ["HOW"], [choice.split() for choice in os.environ["WHEN"].split("|")]


def read(stream):
    header = stream.read(12)
    if len(header) < 12:
        sys.exit(0)
    text, blob = struct.unpack("<II", header[4:])
    return json.loads(stream.read(text)), bytearray(stream.read(blob))


def write(stream, message, blob):
    text = json.dumps(message).encode()
    stream.write(b"CVT1" + struct.pack("<II", len(text), len(blob)) + text + blob)
    stream.flush()


def misbehave():
    if how in ("segfault", "late"):
        os.kill(os.getpid(), signal.SIGSEGV)
    elif how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "panic":
        sys.exit("convict worker panicked: planted")
    elif how == "spin":
        while True:
            pass
    elif how == "hang":
        time.sleep(3600)
    elif how == "hog":
        hoard = []
        while len(hoard) < 300:
            hoard.append(b"x" * 10_000_000)
        time.sleep(3600)
    elif how == "garbage":
        sys.stdout.buffer.write(b"this is no frame")
        sys.stdout.flush()


def tamper(reply, blob, hits):
    """Adds 1 to the first value of each chosen answer."""
    offset = 0
    for outcome, hit in zip(reply.get("each", []), hits, strict=False):
        for _ in outcome.get("answered", []):
            (count,) = struct.unpack_from("<I", blob, offset)
            if hit and count:
                struct.pack_into("<d", blob, offset + 4, struct.unpack_from("<d", blob, offset + 4)[0] + 1)
            offset += 4 + 8 * count
            offset += 4 + 8 * struct.unpack_from("<I", blob, offset)[0]


write(sys.stdout.buffer, *read(real.stdout))
armed = False
while True:
    request, _ = read(sys.stdin.buffer)
    hits = [any(all(word in item["case"] for word in words) for words in choices) for item in request["cases"]]
    if armed or any(hits) and how != "late":
        misbehave()
    if how == "on-one-heap" and request.get("heap") == 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    armed = how == "late" and any(hits)
    write(real.stdin, request, b"")
    reply, blob = read(real.stdout)
    if how == "tamper":
        tamper(reply, blob, hits)
    elif how == "spread":
        tamper(reply, blob, [any(hits)] * len(hits))
    elif how == "short" and any(hits):
        blob = blob[:-9]
    elif how == "refuse" and any(hits):
        reply, blob = {"whole": {"refused": os.environ["TEXT"]}}, b""
    write(sys.stdout.buffer, reply, blob)

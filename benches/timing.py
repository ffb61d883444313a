"""What the scripts that time gradgram's peers share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def best_seconds(call: Callable[[], object]) -> float:
    """The fastest of at least five calls, by the same rule as src/cli/experiments/timing.rs."""

    def once() -> float:
        start = time.perf_counter()
        result = call()
        elapsed = time.perf_counter() - start
        del result
        return elapsed

    if once() > 2:
        return once()
    start, times = time.perf_counter(), [once()]
    while len(times) < 5 or time.perf_counter() - start < 0.5:
        times.append(once())
    return min(times)


def seconds_and_megabytes(words: list[str], folder: str) -> tuple[float, float]:
    """A command's time and peak memory, on Linux or macOS."""
    start = time.perf_counter()
    child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def build(name: str, kind: str = "bench") -> Path:
    """Builds a Rust benchmark, or a program of another kind, for release, and returns it."""
    command = ["cargo", "build", "--release", f"--{kind}", name, "--message-format", "json"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
    built = (json.loads(line) for line in lines)
    return next(Path(item["executable"]) for item in built if item.get("target", {}).get("kind") == [kind])

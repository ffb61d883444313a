"""What the scripts that time gradgram's peers share."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path


def best_seconds(call: Callable[[], object]) -> float:
    """The fastest of at least five calls, by the same rule as src/experiments/speed.rs."""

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


def build(bench: str) -> Path:
    """Builds one of the Rust benchmarks, and returns its program."""
    command = ["cargo", "bench", "--no-run", "--bench", bench, "--message-format", "json"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
    built = (json.loads(line) for line in lines)
    return next(Path(item["executable"]) for item in built if item.get("target", {}).get("kind") == ["bench"])

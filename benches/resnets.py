"""Times `gradgram map --output max` on two ResNets from ONNX files, with its peak memory, beside torch.func.

    python benches/resnets.py              # both
    python benches/resnets.py ResNet-18

It needs timm and onnxscript, downloads the pretrained ResNet-18, and takes about ten minutes. The images are noise.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from timing import build, seconds_and_megabytes

if TYPE_CHECKING:
    from torch import nn

#: Each network's images, their side, and the further options of each run.
JOBS = {"ResNet-18": (128, 224, ["", "--memory-limit 6"]), "ResNet-20": (50_000, 32, ["--sketch 4096"])}

#: The most bytes of gradients that torch.func is given to hold.
MOST_HELD = 8e9


def prepare(name: str, folder: Path) -> str:
    """Writes the model and the points, and returns torch.func's time for the kernel."""
    # A child starts with its parent's peak memory, so the parent does not load these.
    import timm
    import torch
    from positions import by_torch_func
    from shaped_networks import resnet

    makers: dict[str, Callable[[], nn.Module]] = {
        "ResNet-18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
        "ResNet-20": resnet,
    }
    torch.manual_seed(0)
    (count, side, _), module = JOBS[name], makers[name]().eval()
    points = torch.nn.functional.interpolate(torch.randn(count, 3, side // 8, side // 8), side, mode="bicubic")
    np.save(folder / "points.npy", points.numpy())
    torch.onnx.export(module, (points[:1],), folder / "model.onnx", optimize=False, verbose=False)

    held = 4 * count * sum(each.numel() for each in module.parameters())
    if held > MOST_HELD:
        return f"needs {held / 1e9:.0f} GB"
    with torch.no_grad():
        outputs = module(points).argmax(1)
    start = time.perf_counter()
    kernel = by_torch_func(module, points, outputs, chunk=8)
    seconds = time.perf_counter() - start
    np.save(folder / "expected.npy", kernel.numpy())
    return f"{seconds:.0f} s, with {held / 1e9:.0f} GB of gradients"


def report(program: Path, folder: Path, options: str) -> None:
    """Runs the command, and compares its kernel with torch.func's if that has run."""
    is_checked = (folder / "expected.npy").exists()
    words = f"map --model model.onnx --points points.npy --output max --out out {options}".split()
    words += ["--measure", "kernel", "--save-matrix"] if is_checked else []
    seconds, megabytes = seconds_and_megabytes([str(program), *words], str(folder))
    print(f"  gradgram {options}: {seconds:.0f} s and {megabytes:.0f} MB")
    if is_checked:
        found, expected = np.load(folder / "out/matrix.npy"), np.load(folder / "expected.npy")
        misses = np.abs(found - expected) / np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
        print(f"  the kernels differ by {np.median(misses):.1e} in the median, and at most {misses.max():.1e}")
    else:
        summary = json.loads((folder / "out/summary.json").read_text())
        print(" ", {key: summary[key] for key in ("sketch_error", "localization", "localization_interval")})


def main() -> None:
    program = build("gradgram", "bin")
    for name in sys.argv[1:] or JOBS:
        count, _, runs = JOBS[name]
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                peer = pool.submit(prepare, name, Path(folder)).result()
            print(f"{name}, {count:,} images\n  torch.func: {peer}", flush=True)
            for options in runs:
                report(program, Path(folder), options)


if __name__ == "__main__":
    main()

"""How the package behaves in its process: imports, threads, signals, forks, memory and the command."""

import json
import signal
import subprocess
import sys
import sysconfig
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gradgram

COMMAND = Path(sysconfig.get_path("scripts")) / "gradgram"

#: Only a job that never ends meets this.
PATIENCE = 120


def python(code):
    start = "import gradgram, numpy as np\nnetwork = gradgram.Network.mlp([2, 256, 256, 1])\n"
    command = [sys.executable, "-c", start + textwrap.dedent(code)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=PATIENCE, check=True).stdout.strip()


def test_no_optional_package_is_imported():
    code = """
        import sys
        gradgram.interference(network, np.ones((3, 2)))
        print({"torch", "sklearn", "matplotlib", "dask"} & set(sys.modules))
    """
    assert python(code) == "set()"


@pytest.mark.parametrize(
    "endless",
    [
        "gradgram.Map(network, x).survey()",
        "gradgram.localize(network, x[:3000], untrained=True, iterations=10**9)",
        "gradgram.OnlineLearner(network).update(x, x[:, 0])",
    ],
)
def test_another_thread_runs_during_a_job_and_its_ctrl_c_ends_it(endless):
    code = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.random.default_rng(0).random((1_000_000, 2))
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            {endless}
        except KeyboardInterrupt:
            print(gradgram.kernel(network, x[:500]).shape)
    """
    assert python(code) == "(500, 500)"


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_forked_child_has_threads_of_its_own():
    code = """
        import multiprocessing
        x = np.random.default_rng(0).random((1000, 2))
        here = gradgram.localization(network, x)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(gradgram.localization, (network, x)) == here)
    """
    assert python(code) == "True"


def test_threads_share_a_network():
    network, sets = gradgram.Network.mlp([2, 64, 64, 1]), np.random.default_rng(0).random((8, 400, 2))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: gradgram.interference(network, x), sets))
    np.testing.assert_array_equal(together, [gradgram.interference(network, x) for x in sets])


def test_neither_the_points_nor_the_result_are_copied():
    network, x = gradgram.Network.mlp([500, 4, 1]), np.ones((1000, 1000))[:, ::2]
    tracemalloc.start()
    matrix = gradgram.interference(network, x)
    _, numpys_peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert numpys_peak < matrix.nbytes / 100
    assert matrix.flags.writeable and matrix.flags.c_contiguous and not matrix.flags.owndata


def test_the_command_has_its_own_name_and_the_packages_version():
    assert subprocess.check_output([COMMAND, "--version"], text=True).split() == ["gradgram", gradgram.__version__]


def test_the_command_agrees_with_the_package(tmp_path):
    network, model = gradgram.Network.mlp([2, 8, 1]), tmp_path / "model"
    network.save(model)
    printed = subprocess.check_output([COMMAND, "localization", "--model", model, "--grid", "9", "--range", "-1:1"])
    summary = gradgram.Map(network, gradgram.Grid(9, [(-1, 1)] * 2)).summary()
    assert {name: value for name, value in json.loads(printed).items() if name != "seconds"} == summary


@pytest.mark.parametrize("method, kind", [("mlp", "SCGClassifier"), ("pnn", "PNNClassifier")])
def test_an_estimator_has_the_commands_defaults(method, kind, tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 70))
    y = (x[:, 0] > x[:, 1]).astype(int)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    getattr(gradgram, kind)(features="kl").fit(x, y).save(tmp_path / "ours")
    words = f"classifier train --data x.npy --labels y.npy --method {method} --features kl --out theirs"
    subprocess.run([COMMAND, *words.split()], cwd=tmp_path, capture_output=True, check=True)
    for name in ("ours", "theirs"):
        words = f"classifier predict --data x.npy --model {name} --probabilities --out {name}.csv"
        subprocess.run([COMMAND, *words.split()], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "ours.csv").read_text() == (tmp_path / "theirs.csv").read_text()


@pytest.mark.parametrize("words, status", [(["inspect", "--model", "absent"], 1), (["--absent"], 2)])
def test_the_command_fails_with_its_own_status_and_message(words, status):
    ended = subprocess.run([COMMAND, *words], capture_output=True, text=True, check=False)
    assert ended.returncode == status
    assert ended.stderr.startswith("error: ") and "absent" in ended.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no SIGINT")
def test_the_command_saves_what_it_has_learned_at_ctrl_c(tmp_path):
    words = [
        COMMAND,
        "learn",
        "--data",
        "-",
        "--header",
        "no",
        "--target",
        "1",
        "--predictions",
        "-",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as learning:
        print(*(f"{row},{row * row}" for row in range(20)), sep="\n", file=learning.stdin, flush=True)
        for _ in range(21):
            learning.stdout.readline()
        learning.send_signal(signal.SIGINT)
        assert learning.wait(PATIENCE) == 130
    assert gradgram.OnlineLearner.load(tmp_path / "model.safetensors").steps == 20


def test_the_command_does_not_import_numpy():
    code = "import sys, gradgram.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

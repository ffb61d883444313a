"""Two worker processes, against this one."""

import dask.array as da
import numpy as np
import pytest
import torch
from architectures import Critic
from dask.distributed import Client, LocalCluster
from oracle import assert_close, perceptron
from shaped import made

import gradgram


@pytest.fixture(scope="module", autouse=True)
def client():
    nowhere = {"dashboard_address": None, "worker_dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    cluster = LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, processes=True, **nowhere)
    with cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("measure", ["interference", "kernel", "cosine", "localization"])
@pytest.mark.parametrize("others", [0, 40])
def test_blocks_give_the_single_process_result(measure, others):
    module, x = perceptron(3, 8, 4), torch.randn(75, 3)
    against = torch.randn(others, 3) if others else None
    for options in [{}, {"output": torch.randint(4, (75 + others,)), "targets": torch.randn(75 + others), "only": "0"}]:
        lazy = getattr(gradgram.dask, measure)(module, x, against, chunks=32, **options)
        assert isinstance(lazy, da.Array)
        assert_close(lazy.compute(), getattr(gradgram, measure)(module, x, against, **options))


def test_equal_blocks_count_twice():
    network, x = gradgram.Network.mlp([2, 8, 1]), np.tile(np.random.default_rng(0).normal(size=(10, 2)), (3, 1))
    assert_close(gradgram.dask.localization(network, x, chunks=10).compute(), gradgram.localization(network, x))


def test_lazy_points_are_read_by_the_workers_which_need_no_torch(client):
    critic, inputs = Critic(), (np.random.default_rng(0).normal(size=(200, 5)), np.ones((200, 2), int))
    lazy = gradgram.dask.interference(critic, tuple(da.from_array(each, chunks=70) for each in inputs), chunks=25)
    assert lazy.chunks == ((25,) * 8,) * 2
    assert_close(lazy.compute(), gradgram.interference(critic, inputs))
    loaded = client.run(eval, "{'gradgram', 'torch'} & set(__import__('sys').modules)")
    assert list(loaded.values()) == [{"gradgram"}] * 2


def test_lazy_tokens_by_name_and_a_sketch():
    module, points = made("bert")
    lazy = {name: da.from_array(each.numpy(), chunks=3) for name, each in points.items()}
    for sketch in None, 64:
        blocks = gradgram.dask.kernel(module, lazy, dict(reversed(lazy.items())), chunks=2, sketch=sketch)
        assert_close(blocks.compute(), gradgram.kernel(module, points, sketch=sketch))
    with pytest.raises(ValueError, match="block by block"):
        gradgram.dask.localization(module, lazy, sketch=64)


def test_only_the_blocks_that_are_asked_for_are_computed():
    network, x = gradgram.Network.mlp([1, 8, 1]), np.linspace(0, 1, 100)
    x[-1] = np.nan
    lazy = gradgram.dask.kernel(network, x, chunks=20)
    assert_close(lazy[:20, 20:60].compute(), gradgram.kernel(network, x[:20], x[20:60]))
    with pytest.raises(ValueError, match="finite"):
        lazy.compute()

"""The measures by their definitions, from whole Jacobians in float64."""

import copy
import subprocess
import sys
from itertools import pairwise

import numpy as np
import torch
from torch import nn

import gradgram


def perceptron(*sizes, unit=nn.Tanh):
    layers = [each for pair in pairwise(sizes) for each in (unit(), nn.Linear(*pair))]
    return nn.Sequential(*layers[1:])


def jacobians(module, *inputs, finish=lambda outputs: outputs):
    """For each trainable tensor's name, an array of [point, output, weight]."""
    module = copy.deepcopy(module).double()
    weights = {name: each.detach() for name, each in module.named_parameters() if each.requires_grad}
    inputs = tuple(torch.as_tensor(each).double() for each in inputs)

    def outputs(weights):
        return finish(torch.func.functional_call(module, weights, inputs)).reshape(len(inputs[0]), -1)

    return {name: each.flatten(2).numpy() for name, each in torch.func.jacrev(outputs)(weights).items()}


def gradients(module, *inputs, **keywords):
    return np.concatenate(list(jacobians(module, *inputs, **keywords).values()), axis=2)


def gram(rows, columns=None):
    return np.einsum("iop,jop->ij", rows, rows if columns is None else columns)


def kernel(module, *inputs):
    return gram(gradients(module, *inputs))


def interference(module, *inputs):
    whole = kernel(module, *inputs)
    return whole / whole.diagonal()[:, None]


def assert_close(found, expected, share=1e-5):
    """Within a share of the largest value. The default is the bound that the manual gives for float32."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def by_autograd(function, parameters, x):
    """The kernel of any function, one point and one output at a time."""
    parameters = [each for each in parameters if each.requires_grad]

    def gradient(output):
        found = torch.autograd.grad(output, parameters, retain_graph=True, materialize_grads=True)
        return torch.cat([each.flatten() for each in found]).double()

    rows = [torch.stack([gradient(output) for output in function(point[None].clone()).flatten()]) for point in x]
    return gram(torch.stack(rows).numpy())


def assert_same(network, module, x, mapped=None):
    """The module's outputs, and the kernel of `mapped`, which is the module up to any final softmax."""
    assert_close(network(x), module(x).detach().reshape(len(x), -1))
    assert_close(gradgram.kernel(network, x), by_autograd(mapped or module, module.parameters(), x))


def command(*words):
    """Runs the package's command, and returns the finished process."""
    return subprocess.run(
        [sys.executable, "-m", "gradgram", *map(str, words)], capture_output=True, text=True, check=False
    )

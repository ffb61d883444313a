"""The measures by their definitions, from whole Jacobians in float64."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import nn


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

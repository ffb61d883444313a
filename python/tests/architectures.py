"""Modules as people write them. Each comes with the shape of one point's part in each input."""

import math

import torch
from oracle import perceptron
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations


class Custom(nn.Module):
    """A `forward` over some named parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, x):
        return self.function(self, x)


def around(function, width=6):
    """A function between two dense layers."""
    return Custom(lambda m, x: m.last(function(m.first(x))), first=nn.Linear(3, 6), last=nn.Linear(width, 2))


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = perceptron(7, 16, 16, 1, unit=nn.ReLU)

    def forward(self, state, action):
        return self.layers(torch.cat([state, action], dim=-1)).squeeze(-1)


class LateAction(nn.Module):
    def __init__(self):
        super().__init__()
        self.state, self.joint, self.value = nn.Linear(5, 40), nn.Linear(42, 12), nn.Linear(12, 1)

    def forward(self, state, action):
        return self.value(F.elu(self.joint(torch.cat((F.leaky_relu(self.state(state), 0.2), action), 1))))


def residual():
    def forward(m, x):
        x = m.first(x)
        for block in m.blocks:
            x += block(x.clone())
        return m.last(x)

    blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(8), perceptron(8, 12, 8, unit=nn.GELU)) for _ in range(2))
    return Custom(forward, first=nn.Linear(4, 8), blocks=blocks, last=nn.Linear(8, 3))


def dueling():
    def forward(m, x):
        hidden = F.relu(m.body(x), inplace=True)
        advantage = m.advantage(hidden)
        return m.value(hidden) + advantage - advantage.mean(dim=1, keepdim=True)

    return Custom(forward, body=nn.Linear(4, 16), value=nn.Linear(16, 1), advantage=nn.Linear(16, 3))


def tied():
    def forward(m, x):
        return F.linear(torch.sigmoid(m.encode(x)), m.encode.weight.t())

    return Custom(forward, encode=nn.Linear(5, 3))


def repeated():
    shared = nn.Linear(6, 6)
    return nn.Sequential(nn.Linear(3, 6), nn.Tanh(), shared, nn.Tanh(), shared, nn.SiLU(), nn.Linear(6, 1))


def frozen():
    module = perceptron(3, 8, 8, 2)
    module[0].requires_grad_(False)
    module[2].bias.requires_grad_(False)
    module[4].weight.requires_grad_(False)
    return module


def normalized():
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.PReLU(8), nn.Dropout(), nn.Linear(8, 8))
    module(torch.randn(32, 4))
    return module.extend([nn.RMSNorm(8, eps=1e-6), nn.Linear(8, 2, bias=False)]).eval()


def fourier():
    def forward(m, x):
        phases = 2 * math.pi * ((x - m.mean) / m.deviation).clamp(-1.5, 1.5) @ m.frequencies
        return m.head(torch.cat([phases.sin(), phases.cos()], -1))

    fixed = {"mean": torch.rand(2), "deviation": 1 + torch.rand(2), "frequencies": torch.randn(2, 5) / 4}
    return Custom(forward, head=perceptron(10, 8, 1), **fixed)


def bare_matrices():
    def forward(m, x):
        return torch.einsum("bi,io->bo", torch.sin(3 * (x @ m.first + m.bias)), m.second)

    shapes = {"first": (3, 3), "bias": (3,), "second": (3, 2)}
    return Custom(forward, **{name: nn.Parameter(torch.randn(shape)) for name, shape in shapes.items()})


def radial():
    def forward(m, x):
        return m.heights(torch.exp(-((x[:, None, :] - m.centres) ** 2).sum(-1) * m.sharpness.square()))

    parts = {"centres": nn.Parameter(torch.randn(7, 2)), "sharpness": nn.Parameter(torch.rand(7))}
    return Custom(forward, heights=nn.Linear(7, 1), **parts)


def gated():
    def forward(m, x):
        value, gate = m.both(x).chunk(2, dim=1)
        mixture = m.router(x).softmax(-1)
        return (torch.stack([m.left(value * F.silu(gate)), m.right(gate)], 2) * mixture.unsqueeze(1)).sum(2)

    return Custom(forward, both=nn.Linear(3, 10), router=nn.Linear(3, 2), left=nn.Linear(5, 2), right=nn.Linear(5, 2))


def written_in_place():
    def forward(m, x):
        features = x.new_zeros(x.size(0), 8)
        features[:, 2:6] = m.first(x).tanh_()
        features[:, :4] *= 2
        return m.last(features)

    return Custom(forward, first=nn.Linear(3, 4), last=nn.Linear(8, 1))


def hooked():
    module = nn.Sequential(parametrizations.weight_norm(nn.Linear(3, 5)), nn.Softplus(), nn.Linear(5, 1))
    module[1].register_forward_hook(lambda _module, _inputs, output: output.square())
    return module


def over_a_set():
    def forward(m, x):
        return m.head(m.each(x).amax(dim=1))

    return Custom(forward, each=perceptron(2, 6, 4), head=nn.Linear(4, 1))


ARCHITECTURES = {
    "paper": (lambda: perceptron(1, 10, 10, 1, unit=nn.Sigmoid), [(1,)]),
    "image": (lambda: nn.Sequential(nn.Flatten(), perceptron(12, 9, 4, unit=nn.ReLU)), [(3, 4)]),
    "viewed": (lambda: Custom(lambda m, x: m.all(x.view(-1, 12)), all=perceptron(12, 5, 2)), [(3, 4)]),
    "bilinear": (lambda: nn.Bilinear(3, 4, 2), [(3,), (4,)]),
    "critic": (Critic, [(5,), (2,)]),
    "late action": (LateAction, [(5,), (2,)]),
    "residual": (residual, [(4,)]),
    "dueling": (dueling, [(4,)]),
    "tied": (tied, [(5,)]),
    "repeated": (repeated, [(3,)]),
    "frozen": (frozen, [(3,)]),
    "normalized": (normalized, [(4,)]),
    "fourier": (fourier, [(2,)]),
    "bare matrices": (bare_matrices, [(3,)]),
    "radial": (radial, [(2,)]),
    "gated": (gated, [(3,)]),
    "in place": (written_in_place, [(3,)]),
    "hooked": (hooked, [(3,)]),
    "set": (over_a_set, [(3, 2)]),
}

#: Each keeps a width of 6.
FUNCTIONS = {
    **{
        type(unit).__name__: unit
        for unit in [
            nn.CELU(0.5),
            nn.GELU("tanh"),
            nn.GroupNorm(2, 6, affine=False),
            nn.Hardshrink(0.2),
            nn.Hardswish(),
            nn.Hardtanh(-0.3, 0.4),
            nn.LogSigmoid(),
            nn.LogSoftmax(1),
            nn.Mish(),
            nn.ReLU6(),
            nn.SELU(),
            nn.Softmin(1),
            nn.Softplus(2, 1),
            nn.Softshrink(0.2),
            nn.Softsign(),
            nn.Tanhshrink(),
            nn.Threshold(0.1, -1.0),
        ]
    },
    "arithmetic": lambda h: (1 - h).abs().sqrt() / (2 + h.cos()) - torch.add(h, h.erf(), alpha=3) + 2**h,
    "logarithms": lambda h: h.exp().log1p() + h.expm1() + (h * h + 1).log() + (h * h + 1).rsqrt(),
    "where": lambda h: torch.where((h > 0) & ~(h >= 0.5), h, 0.1 * h) + (h < 0).to(h.dtype) * h.sign(),
    "extremes": lambda h: torch.max(h, -2 * h) + h.max(1, keepdim=True).values - h.min(dim=1)[0][:, None],
    "moments": lambda h: (h - h.mean(-1, True)) / h.std(-1, keepdim=True) + h.var(1, unbiased=False)[:, None],
    "normalize": lambda h: F.normalize(h) + h.logsumexp(1, True) + h.norm(1, dim=1, keepdim=True),
    "rearranged": lambda h: h.flip(1) + h.roll(2, 1) * h[:, [0, 0, 3, 2, 5, 1]] + h.view(-1, 2, 3).mT.flatten(1),
    "running": lambda h: h.cumsum(1) + h.cumprod(1),
    "padded": lambda h: F.pad(F.glu(h), (1, 2), value=0.5) + h[:, ::2].repeat(1, 2),
    "masked": lambda h: h.masked_fill(torch.arange(6) % 2 == 0, 0.5).lerp(h, 0.3),
}

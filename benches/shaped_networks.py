"""Networks that share their weights across positions: the workloads of benches/positions.py."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    #: Of all the points together.
    shape: tuple[int, ...]
    #: If there is one, the points are tokens.
    vocabulary: int | None = None

    def made(self) -> tuple[nn.Module, Tensor]:
        torch.manual_seed(0)
        points = torch.rand(self.shape) if self.vocabulary is None else torch.randint(self.vocabulary, self.shape)
        return self.build().eval(), points


def head(*widths: int) -> list[nn.Module]:
    layers = [each for pair in pairwise(widths) for each in (nn.ReLU(), nn.Linear(*pair))]
    return [nn.Flatten(), *layers[1:]]


class Shortcut(nn.Module):
    """Two convolutions, and the way around them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.first_norm = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.second, self.second_norm = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        self.around = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = self.first_norm(self.first(x)).relu()
        return torch.relu(self.second_norm(self.second(inner)) + self.around(x))


def resnet(width: int = 16, depth: int = 3) -> nn.Module:
    """With the defaults, ResNet-20."""
    widths = [width] + [width << stage for stage in range(3) for _ in range(depth)]
    stem = [nn.Conv2d(3, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
    blocks = [Shortcut(*pair) for pair in pairwise(widths)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), *head(widths[-1], 10))


class Layer(nn.Module):
    """Attention with four heads, and a perceptron, each behind a layer normalization."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.into, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = (
            each.unflatten(2, (4, -1)).transpose(1, 2) for each in self.into(self.before(x)).chunk(3, 2)
        )
        shares = torch.softmax(queries @ keys.transpose(2, 3) * queries.shape[3] ** -0.5, 3)
        x = x + self.out((shares @ values).transpose(1, 2).flatten(2))
        result: Tensor = x + self.down(nn.functional.gelu(self.up(self.between(x))))
        return result


class Encoder(nn.Module):
    """It is read at its last token, or at the mean of all."""

    def __init__(self, vocabulary: int, length: int, width: int, depth: int, outputs: int, pools: bool = False) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.layers, self.last = nn.Sequential(*[Layer(width) for _ in range(depth)]), nn.Linear(width, outputs)
        self.pools = pools

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.layers(self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1]).expand(tokens.shape)))
        result: Tensor = self.last(x.mean(1) if self.pools else x[:, -1])
        return result


def stack(*convolutions: nn.Module) -> list[nn.Module]:
    return [each for layer in convolutions for each in (layer, nn.ReLU())]


def lenet() -> nn.Module:
    first, second = stack(nn.Conv2d(1, 6, 5, padding=2)), stack(nn.Conv2d(6, 16, 5))
    return nn.Sequential(*first, nn.MaxPool2d(2), *second, nn.MaxPool2d(2), *head(400, 120, 84, 10))


def atari() -> nn.Module:
    return nn.Sequential(
        *stack(nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)), *head(3136, 512, 6)
    )


WORKLOADS = {
    "minatar": Workload(lambda: nn.Sequential(*stack(nn.Conv2d(4, 16, 3)), *head(1024, 128, 6)), (4096, 4, 10, 10)),
    "lenet": Workload(lenet, (2048, 1, 28, 28)),
    "atari": Workload(atari, (512, 4, 84, 84)),
    "resnet-20": Workload(resnet, (256, 3, 32, 32)),
    "grokking": Workload(lambda: Encoder(114, 3, 128, 1, 113), (2048, 3), 114),
    "encoder": Workload(lambda: Encoder(1000, 64, 128, 2, 2), (256, 64), 1000),
}


def drawn(seed: int) -> tuple[str, Workload]:
    """A shape that nothing was tuned to, and its description."""
    rng = random.Random(seed)
    count = rng.randrange(150, 900)
    if seed % 3 == 2:
        vocabulary, length, width = rng.randrange(30, 3000), rng.randrange(4, 48), 4 * rng.randrange(8, 28)
        depth, pools = rng.randint(1, 3), rng.random() < 0.5
        name = f"{depth} × attention of {width}, {length} tokens of {vocabulary}, {'pooled' if pools else 'last token'}"
        return name, Workload(lambda: Encoder(vocabulary, length, width, depth, 5, pools), (count, length), vocabulary)
    side = rng.randrange(12, 40)
    if seed % 3 == 1:
        width, depth = rng.randrange(6, 24), rng.randint(1, 2)
        return f"ResNet-{6 * depth + 2} from {width} channels, {side} × {side}", Workload(
            lambda: resnet(width, depth), (count, 3, side, side)
        )
    channels = [rng.randint(1, 4)] + [rng.randrange(6, 48) for _ in range(rng.randint(2, 3))]
    windows = [(rng.choice([3, 5]), rng.randint(1, 2)) for _ in channels[1:]]

    def build() -> nn.Module:
        pairs = zip(pairwise(channels), windows, strict=True)
        layers = stack(*[nn.Conv2d(*pair, size, stride, size // 2) for pair, (size, stride) in pairs])
        return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(3), *head(9 * channels[-1], 64, 7))

    return f"convolutions of {'-'.join(map(str, channels))} channels, {side} × {side}", Workload(
        build, (count, channels[0], side, side)
    )

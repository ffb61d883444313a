"""Modules with convolutions, attention and embeddings, each with some points for it."""

import torch
from architectures import Custom
from torch import nn
from torch.nn import functional as F

POINTS = 5


def images(*shape):
    return torch.randn(POINTS, *shape)


def tokens(vocabulary, length):
    return torch.randint(1, vocabulary, (POINTS, length))


def padded(vocabulary, length, on_the_left=False):
    """The first point has no padding, so a trace of it alone would show none."""
    mask = torch.arange(length) < torch.tensor([length, 1, 3, length - 1, 2])[:, None]
    mask = mask.flip(1) if on_the_left else mask
    return {"input_ids": tokens(vocabulary, length) * mask, "attention_mask": mask.long()}


def ending(*layers):
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3))


def residual():
    def forward(m, x):
        x = F.relu(m.norm(m.stem(x)), inplace=True)
        x = F.max_pool2d(x, 3, 2, 1)
        y = m.second_norm(m.second(m.first(x).relu()))
        y += m.shortcut(x)
        return m.last(F.adaptive_avg_pool2d(y.relu(), 1).flatten(1))

    layers = {
        "stem": nn.Conv2d(3, 8, 5, 2, 2, bias=False),
        "norm": nn.BatchNorm2d(8),
        "first": nn.Conv2d(8, 16, 3, 2, 1),
        "second": nn.Conv2d(16, 16, 3, padding=1, bias=False),
        "second_norm": nn.BatchNorm2d(16),
        "shortcut": nn.Conv2d(8, 16, 1, 2),
        "last": nn.Linear(16, 3),
    }
    return Custom(forward, **layers), images(3, 17, 20)


def separable():
    def forward(m, x):
        x = F.hardswish(m.depthwise(m.widen(x)))
        gate = m.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        return m.last(m.grouped(x * gate).amax((2, 3)))

    depthwise, grouped = nn.Conv2d(12, 12, 3, padding=1, groups=12), nn.Conv2d(12, 6, (1, 3), groups=3)
    layers = {"widen": nn.Conv2d(2, 12, 1), "gate": nn.Conv2d(12, 12, 1), "last": nn.Linear(6, 2)}
    return Custom(forward, depthwise=depthwise, grouped=grouped, **layers), images(2, 6, 7)


def u_net():
    def forward(m, x):
        fine = F.silu(m.norm(m.down(x)))
        coarse = m.up(m.middle(F.avg_pool2d(fine, 2)).tanh())
        return m.last(torch.cat([fine, coarse, F.interpolate(F.max_pool2d(fine, 2), scale_factor=2)], 1))[..., ::3, ::3]

    layers = {
        "down": nn.Conv2d(1, 4, 3, padding=1, padding_mode="reflect"),
        "norm": nn.GroupNorm(2, 4),
        "middle": nn.Conv2d(4, 8, 3, padding="same", dilation=2),
        "up": nn.ConvTranspose2d(8, 4, 3, 2, 1, output_padding=1, groups=2),
        "last": nn.Conv2d(12, 1, 1),
    }
    return Custom(forward, **layers), images(1, 6, 6)


def temporal():
    first = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 9, 3, dilation=2))
    layers = (
        nn.ConstantPad1d((4, 0), 0),
        first,
        nn.InstanceNorm1d(9, affine=True),
        nn.GELU(),
        nn.MaxPool1d(3, 2, ceil_mode=True),
    )
    return ending(*layers, nn.ConvTranspose1d(9, 2, 4, 2), nn.AdaptiveAvgPool1d(5)), images(3, 12)


def poolings():
    counted = nn.AvgPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(2, 1, 1, count_include_pad=False)
    return ending(nn.Conv2d(2, 3, 2), nn.MaxPool2d(2, 1, dilation=2), *counted, nn.AdaptiveMaxPool2d((2, 3))), images(
        2, 11, 13
    )


def frames():
    """One convolution for each frame of a clip, and a recurrent layer over them."""

    def forward(m, x):
        features = m.convolution(x.flatten(0, 1)).tanh().reshape(len(x), 3, -1)
        return m.last(m.recurrent(features)[0][:, -1])

    layers = {
        "convolution": nn.Conv2d(1, 2, 3),
        "recurrent": nn.GRU(18, 24, batch_first=True),
        "last": nn.Linear(24, 2),
    }
    return Custom(forward, **layers), images(3, 1, 5, 5)


def vision_transformer():
    def forward(m, x):
        x = m.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([m.token.expand(len(x), -1, -1), x], 1) + m.positions
        return m.last(m.layers(x)[:, 0])

    layer = nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu", batch_first=True, norm_first=True)
    arrays = {"token": nn.Parameter(torch.randn(1, 1, 16)), "positions": nn.Parameter(torch.randn(1, 5, 16))}
    layers = {"patches": nn.Conv2d(3, 16, 4, 4), "layers": nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)}
    return Custom(forward, last=nn.Linear(16, 3), **arrays, **layers), images(3, 8, 8)


class CrossAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(50, 8, padding_idx=0), nn.RMSNorm(8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, queries, words, is_padding):
        memory = self.norm(self.words(words) + 0.5)
        return self.attention(queries, memory, memory, key_padding_mask=is_padding)[0].sum(1) + memory.mean(1)


def cross_attention():
    ids, mask = padded(50, 6).values()
    return CrossAttention(), (images(2, 8), ids, mask == 0)


def ensemble():
    def forward(m, x):
        hidden = torch.einsum("bi,eio->ebo", x, m.first) + m.first_bias
        return torch.baddbmm(m.second_bias, hidden.relu(), m.second)[..., 0].T

    shapes = {"first": (4, 30, 40), "first_bias": (4, 1, 40), "second": (4, 40, 1), "second_bias": (4, 1, 1)}
    return Custom(forward, **{name: nn.Parameter(torch.randn(shape) / 4) for name, shape in shapes.items()}), images(30)


class Observer(nn.Module):
    """It takes one dict, as a policy does whose observations have several parts."""

    def __init__(self):
        super().__init__()
        self.sight, self.last = nn.Conv2d(1, 2, 3), nn.Linear(10, 2)

    def forward(self, observation):
        return self.last(torch.cat([self.sight(observation["image"] / 255).tanh().flatten(1), observation["place"]], 1))


def observer():
    return Observer(), {"image": torch.randint(256, (POINTS, 1, 4, 4), dtype=torch.uint8), "place": images(2)}


def bert(**settings):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.BertConfig(
        vocab_size=300, max_position_embeddings=12, initializer_range=0.3, **sizes, **settings
    )
    return transformers.BertForSequenceClassification(config), padded(300, 7)


def gpt2(head, points):
    import transformers

    sizes = {"vocab_size": 11, "n_positions": 8, "n_embd": 12, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, initializer_range=0.3, bos_token_id=1, eos_token_id=1, pad_token_id=0)
    return getattr(transformers, head)(config), points


def llama():
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 20, "num_hidden_layers": 1, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=9, num_key_value_heads=2, initializer_range=0.3, **sizes)
    return transformers.LlamaForCausalLM(config), padded(9, 4, on_the_left=True)


SHAPED = {
    "lenet": lambda: (
        ending(nn.Conv2d(1, 3, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(3, 8, 3), nn.Tanh()),
        images(1, 12, 12),
    ),
    "volume": lambda: (ending(nn.Conv3d(2, 3, 2, padding=1), nn.Tanh(), nn.MaxPool3d(2)), images(2, 3, 4, 5)),
    **{make.__name__: make for make in (residual, separable, u_net, temporal, poolings, frames)},
    **{make.__name__: make for make in (vision_transformer, cross_attention, ensemble, observer, bert, llama)},
    "bert, eager": lambda: bert(attn_implementation="eager"),
    "gpt2": lambda: gpt2("GPT2LMHeadModel", tokens(11, 4)),
    "gpt2, classifying": lambda: gpt2("GPT2ForSequenceClassification", padded(11, 6)),
}


def call(module, points):
    if isinstance(points, dict) and not isinstance(module, Observer):
        result = module(**points)
    else:
        result = module(*points) if isinstance(points, tuple) else module(points)
    return getattr(result, "logits", result)


def made(name):
    """The module as after some training: no bias is 0, and no normalization leaves its values as they are."""
    module, points = SHAPED[name]()
    call(module, points)
    with torch.no_grad():
        for tensor in [*module.parameters(), *(each for own, each in module.named_buffers() if "running" in own)]:
            tensor += 0.1 * torch.rand_like(tensor)
    return module.eval(), points

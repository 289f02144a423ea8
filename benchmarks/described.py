"""The words of described.hpp, as a PyTorch module."""

import torch
from torch import nn

OPTIONS = {"k": "kernel_size", "s": "stride", "p": "padding", "d": "dilation", "g": "groups"}
# These have no use for their input afterwards, so they may overwrite it.
IN_PLACE = {"ReLU", "ReLU6"}


class LayerNorm2d(nn.LayerNorm):
    """On a channels-last image neither permutation copies."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def make_layer(phrase: str, shape: list[int], keeps_input: bool = False) -> nn.Module:
    """From words such as 'Conv2d 64 k11 s4 p2', for samples of that shape."""
    kind, *words = phrase.split()
    is_image = len(shape) == 3
    if kind == "BatchNorm":
        return nn.BatchNorm2d(shape[0]) if is_image else nn.BatchNorm1d(shape[0])
    if kind == "LayerNorm":
        return LayerNorm2d(shape[0]) if is_image else nn.LayerNorm(shape[0])
    if kind == "GlobalAvgPool":
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    if kind == "LocalResponseNorm":
        return nn.LocalResponseNorm(5)
    if kind == "Dropout":
        return nn.Dropout(*map(float, words))
    options: dict[str, object] = {"inplace": not keeps_input} if kind in IN_PLACE else {}
    for word in words:
        if word[0] in OPTIONS:
            sizes = tuple(map(int, word[1:].split("x")))
            options[OPTIONS[word[0]]] = sizes if len(sizes) > 1 else sizes[0]
    if "b0" in words:
        options["bias"] = False
    widths = [shape[0], int(words[0])] if words and words[0].isdigit() else []
    layer: nn.Module = getattr(nn, kind)(*widths, **options)
    return layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return,unused-ignore]


class Described(nn.Module):
    def __init__(self, text: str) -> None:
        super().__init__()
        first, *self.phrases = (phrase.strip() for phrase in text.split(","))
        self.sample = [int(word) for word in first.split()[1:]]
        self.layers = nn.ModuleList()
        # The first pass makes each layer, when its input's shape is known.
        with torch.no_grad():
            self.classes = self(torch.zeros(2, *self.sample)).shape[1]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept = []
        made = iter(list(self.layers))
        for phrase in self.phrases:
            if phrase == "Fork":
                kept.append(x)
            elif phrase == "Swap":
                x, kept[-1] = kept[-1], x
            elif phrase == "Sum":
                x = x.add_(kept.pop())
            elif phrase == "Concat":
                x = torch.cat([x, kept.pop()], 1)
            else:
                layer = next(made, None)
                if layer is None:
                    layer = make_layer(phrase, list(x.shape[1:]))
                    self.layers.append(layer)
                x = layer(x)
        return x

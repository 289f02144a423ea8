"""The language models of language_models.hpp, in PyTorch."""

import torch
from torch import nn
from torch.nn.functional import gelu, linear, scaled_dot_product_attention


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project_in, self.project_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        together = self.project_in(self.before_attention(x)).view(*x.shape[:2], 3 * self.heads, -1)
        q, k, v = together.transpose(1, 2).chunk(3, dim=1)
        heads = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project_out(heads.transpose(1, 2).reshape(x.shape))
        return x + self.down(gelu(self.up(self.before_mlp(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.layers = nn.Sequential(*[Layer(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = nn.functional.embedding(tokens, self.tokens) + self.positions
        return linear(self.norm(self.layers(x)), self.tokens)


class CharLstm(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.classify = nn.Linear(width, vocabulary)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(self.embed(tokens))
        return self.classify(states)


# The vocabulary and the context.
SIZES = {"gpt2": (50257, 256), "char-gpt": (96, 128), "char-lstm": (96, 128)}


def make(name: str) -> nn.Module:
    if name == "char-lstm":
        return CharLstm(SIZES[name][0], 256)
    return Gpt(*SIZES[name], 768, 12, 12) if name == "gpt2" else Gpt(*SIZES[name], 128, 4, 4)

"""PyTorch's FSDP and pipeline, for language_models.Gpt. The process group must be open."""

from collections.abc import Callable

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

from language_models import Gpt

# The head costs as much as five of GPT-2's twelve layers.
LAYERS_OF_FIRST_STAGE = 9


def token_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def shard(model: Gpt) -> None:
    mesh = init_device_mesh("cpu", (distributed.get_world_size(),))
    for part in [*model.layers, model]:
        fully_shard(part, mesh=mesh)


class Half(nn.Module):
    """Both have the tied table."""

    def __init__(self, model: Gpt, is_first: bool) -> None:
        super().__init__()
        self.tokens = model.tokens
        self.positions = model.positions if is_first else None
        cut = LAYERS_OF_FIRST_STAGE
        self.layers = (
            model.layers[:cut] if is_first else nn.Sequential(*model.layers[cut:], model.norm)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.positions is None:
            return nn.functional.linear(self.layers(x), self.tokens)
        return self.layers(nn.functional.embedding(x, self.tokens) + self.positions)


def pipeline_step(model: Gpt, tokens: torch.Tensor, labels: torch.Tensor) -> Callable[[], None]:
    """On two ranks, with a micro-batch for each sample."""
    rank = distributed.get_rank()
    half = Half(model, rank == 0)
    stage = PipelineStage(half, rank, 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, len(tokens), loss_fn=token_loss)
    adamw = torch.optim.AdamW(half.parameters(), 1e-4, fused=True)

    def step() -> None:
        adamw.zero_grad()
        if rank == 0:
            schedule.step(tokens)
        else:
            schedule.step(target=labels, return_outputs=False)
        distributed.all_reduce(half.tokens.grad)
        adamw.step()

    return step

"""Times PyTorch on the steps that train_step times on a GPU, and prints a line of JSON for each.

As there, every batch is uploaded from pinned memory on a second stream, images travel as bytes, and
the host waits only for the loss. scripts/gpu-check.sh starts it. The CPU takes the same path, with
streams that do nothing, so that it can be rehearsed.
"""

import argparse
import gc
import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

import language_models
from pytorch_peer import make_adamw, make_network, make_sgd, median_seconds

Figures = dict[str, Any]

# The modes of torch.compile: with CUDA graphs, and without for where those fail.
COMPILED = {
    "compiled": ["reduce-overhead", "default"],
    "tuned": ["max-autotune", "max-autotune-no-cudagraphs"],
}


@dataclass
class Case:
    net: str
    precision: str
    batch: int
    steps: int

    @property
    def is_language_model(self) -> bool:
        return self.net in language_models.SIZES

    @property
    def unit(self) -> str:
        return "tokens_per_second" if self.is_language_model else "images_per_second"


def parse_case(text: str) -> Case:
    net, precision, batch, steps = text.split(":")
    if precision not in ("float", "tf32", "bf16") or min(int(batch), int(steps)) < 1:
        raise ValueError(text)
    return Case(net, precision, int(batch), int(steps))


def pinned(tensor: torch.Tensor, device: str) -> torch.Tensor:
    return tensor.pin_memory() if device == "cuda" else tensor


class Uploader:
    """Copies the batch to the device for every step, one step ahead."""

    def __init__(self, batch: list[torch.Tensor], device: str) -> None:
        self.runtime = torch.get_device_module(device)
        self.main, self.side = self.runtime.current_stream(), self.runtime.Stream()
        self.batch = [pinned(tensor, device) for tensor in batch]
        self.in_use, self.ahead = ([t.to(device, copy=True) for t in batch] for _ in range(2))

    def take(self) -> list[torch.Tensor]:
        self.in_use, self.ahead = self.ahead, self.in_use
        self.main.wait_stream(self.side)
        # The step before may still be reading what is overwritten now.
        self.side.wait_stream(self.main)
        with self.runtime.stream(self.side):
            for target, source in zip(self.ahead, self.batch, strict=True):
                target.copy_(source, non_blocking=True)
        return self.in_use


def make_model(case: Case) -> tuple[nn.Module, list[torch.Tensor]]:
    """Returns it with a batch of inputs and labels."""
    if case.is_language_model:
        vocabulary, context = language_models.SIZES[case.net]
        batch = [torch.randint(vocabulary, (case.batch, context)) for _ in range(2)]
        return language_models.make(case.net), batch
    network, sample, classes = make_network(case.net)
    images = torch.randint(256, (case.batch, *sample), dtype=torch.uint8)
    return network, [images, torch.randint(classes, (case.batch,))]


def make_step(
    case: Case, device: str, mode: str | None, layout: torch.memory_format
) -> Callable[[], float]:
    model, batch = make_model(case)
    model.to(device, memory_format=layout)  # type: ignore[call-overload,unused-ignore]
    optimizer = make_adamw(model) if case.is_language_model else make_sgd(model)
    uploader = Uploader(batch, device)
    host_loss = pinned(torch.zeros(()), device)
    loss_arrived = torch.get_device_module(device).Event()
    narrows = case.precision == "bf16"

    def plain_loss(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if inputs.dtype == torch.uint8:
            inputs = inputs.to(memory_format=layout) / 255
        with torch.autocast(device, torch.bfloat16, enabled=narrows):
            return nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

    loss_of = plain_loss
    if mode:
        loss_of = torch.compile(plain_loss, mode=mode, fullgraph=True, dynamic=False)

    def step() -> float:
        if mode:
            torch.compiler.cudagraph_mark_step_begin()
        loss = loss_of(*uploader.take())
        # loss.item() would wait for all that is queued by then, or else hold the backward pass up.
        host_loss.copy_(loss.detach(), non_blocking=True)
        loss_arrived.record()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss_arrived.synchronize()
        return float(host_loss)

    return step


def time_variant(
    case: Case, args: argparse.Namespace, mode: str | None, layout: torch.memory_format
) -> Figures:
    # What the case before has left would count against this one's memory and recompilations.
    if mode:
        torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    torch.manual_seed(1)
    step = make_step(case, args.device, mode, layout)
    figures: Figures = {"mode": mode, "layout": str(layout), "first_loss": step()}
    if not args.prepare:
        tokens = language_models.SIZES[case.net][1] if case.is_language_model else 1
        figures[case.unit] = case.batch * tokens / median_seconds(case.steps, step)
    torch.get_device_module(args.device).synchronize()
    return figures


def time_case(case: Case, args: argparse.Namespace) -> Figures:
    allows_tf32 = case.precision != "float"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    if args.way == "eager":
        layouts = [torch.channels_last]
        # Without tensor cores cuDNN may prefer channels first. The compiler chooses for itself.
        if not allows_tf32 and not case.is_language_model:
            layouts.append(torch.contiguous_format)
        variants = [time_variant(case, args, None, layout) for layout in layouts]
        return max(variants, key=lambda figures: figures[case.unit])
    with_graphs, without = COMPILED[args.way]
    try:
        return time_variant(case, args, with_graphs, torch.channels_last)
    except Exception:
        traceback.print_exc()
    return time_variant(case, args, without, torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=parse_case, metavar="NET:PRECISION:BATCH:STEPS")
    parser.add_argument("--way", choices=["eager", *COMPILED], default="eager")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--prepare", action="store_true", help="only fill the compiler's cache")
    args = parser.parse_args()
    if args.prepare and args.way == "eager":
        parser.error("--prepare needs a way that compiles")
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"there is no CUDA device for PyTorch {torch.__version__}")
    # The search takes much memory, and its choices end with the process.
    torch.backends.cudnn.benchmark = not args.prepare

    failed = False
    for case in args.cases:
        line: Figures = {"case": f"{case.net}:{case.precision}", "way": args.way}
        try:
            line |= time_case(case, args)
        except Exception as error:
            traceback.print_exc()
            line["error"] = repr(error)
            failed = True
        print(json.dumps(line | {"batch": case.batch, "torch": torch.__version__}), flush=True)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()

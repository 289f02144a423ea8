"""Loads the weights that fashion_mnist saved into PyTorch, and tests them there.

    build/examples/fashion_mnist --save model.safetensors --json
    python benchmarks/check_weights.py model.safetensors

The two lines of JSON should agree. It needs torch and safetensors.
"""

import argparse
import gzip
import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from pytorch_peer import make_network


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    content = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("weights", type=Path)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()

    network, sample, _ = make_network("fashion")
    network.load_state_dict(load_file(args.weights))
    images = read_idx(args.data / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, *sample) / 255
    labels = read_idx(args.data / "t10k-labels-idx1-ubyte.gz", 8).long()
    with torch.inference_mode():
        logits = torch.cat([network(batch) for batch in images.split(500)])
    figures = {
        "test_accuracy": (logits.argmax(1) == labels).double().mean().item(),
        "test_loss": torch.nn.functional.cross_entropy(logits.double(), labels).item(),
        "test_samples": len(labels),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

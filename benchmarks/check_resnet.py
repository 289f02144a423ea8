"""Checks published ResNet-18 weights in examples/image_classifier, and fine-tunes them.

1. The file, unchanged, must give PyTorch's logits on photos of the folder.
2. It is fine-tuned on the folder, and trained from scratch beside that.
3. PyTorch must load the fine-tuned file and again give the same logits.

It needs torch, safetensors, Pillow and, to fetch the weights, huggingface_hub.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file

from resnet import ResNet18

TOLERANCE = 1e-3
FASHION = Path("/usr/share/datasets/fashion-mnist")


def write_fashion_photos(folder: Path, count: int) -> None:
    pixels = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    for i in range(count):
        path = folder / str(labels[i]) / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.frombytes("L", (28, 28), pixels[784 * i : 784 * (i + 1)]).save(path)


def preprocess(path: Path, size: int) -> torch.Tensor:
    """As torchvision's Resize, CenterCrop and Normalize do for ImageNet."""
    photo = Image.open(path).convert("RGB")
    shorter = round(size * 256 / 224)
    width, height = (side * shorter // min(photo.size) for side in photo.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    photo = photo.resize((width, height), Image.Resampling.BILINEAR)
    pixels = torch.tensor(list(photo.crop((left, top, left + size, top + size)).tobytes())) / 255
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return ((pixels.view(size, size, 3) - mean) / deviation).permute(2, 0, 1)


def largest_difference(program: Path, model: Path, photos: list[Path], size: int) -> float:
    weights = load_file(model)
    network = ResNet18(len(weights["fc.bias"]))
    network.load_state_dict(weights)
    with torch.inference_mode():
        expected = network.eval()(torch.stack([preprocess(photo, size) for photo in photos]))
    lines = subprocess.check_output([program, "--model", model, "--logits", *photos], text=True)
    ours = [[float(word) for word in line.split("\t")[3:]] for line in lines.splitlines()]
    return float((torch.tensor(ours) - expected).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/examples/image_classifier"))
    parser.add_argument("--weights", type=Path, help="by default timm/resnet18.a1_in1k is fetched")
    parser.add_argument("--photos", type=Path, help="by default 1,000 images of Fashion-MNIST")
    parser.add_argument("--size", type=int, default=64, help="of the photos in fine-tuning")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    if args.weights is None:
        from huggingface_hub import hf_hub_download

        args.weights = Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    with tempfile.TemporaryDirectory() as scratch:
        if args.photos is None:
            args.photos = Path(scratch) / "photos"
            write_fashion_photos(args.photos, 1000)
        photos = sorted(args.photos.glob("*/*"))
        photos = photos[:: max(len(photos) // 16, 1)]
        figures = {"published": largest_difference(args.program, args.weights, photos, 224)}

        model = Path(scratch) / "model.safetensors"
        train = [args.program, "--train", args.photos, "--model", model, "--validation", "0.3"]
        train += ["--size", str(args.size), "--epochs", str(args.epochs), "--json"]
        for name, start in (("from_scratch", []), ("fine_tuned", ["--init", args.weights])):
            result = json.loads(subprocess.check_output([*train, *start]))
            figures[f"accuracy_{name}"] = result["validation_accuracy"]
        figures["fine_tuned"] = largest_difference(args.program, model, photos, args.size)
    print(json.dumps(figures))
    if not (figures["published"] < TOLERANCE and figures["fine_tuned"] < TOLERANCE):
        sys.exit("the logits differ from PyTorch's")


if __name__ == "__main__":
    main()

"""Compares published models in dlpar with the same in Hugging Face's `transformers`.

    python benchmarks/check_transformers.py distilbert/distilgpt2 google/vit-base-patch16-224

A model is a folder, or a name at huggingface.co. Dropout is turned off, since the two draw other
numbers. A language model is fine-tuned on two MPI processes that split it, and then loaded back.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

from check_tokenizer import ROOT, SCRIPTS

CONTEXT, BATCH, STEPS = 64, 2, 10
PROMPT = "The weights of a neural network are"
TOLERANCE = 1e-3

# What is compared, and by how much it differs.
Findings = Iterator[tuple[str, float]]


def run(*command: object) -> bytes:
    return subprocess.check_output([str(word) for word in command], stderr=subprocess.DEVNULL)


def without_dropout(source: Path, work: Path) -> Path:
    folder = Path(shutil.copytree(source, work / "model"))
    config = json.loads((folder / "config.json").read_text())
    config |= {key: 0.0 for key in config if "drop" in key}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def logit_error(build: Path, folder: Path, model: Any, inputs: torch.Tensor) -> float:
    np.save(folder.parent / "inputs.npy", inputs.numpy())
    printed = run(build / "benchmarks/logits", folder, folder.parent / "inputs.npy")
    with torch.no_grad():
        theirs = model(inputs).logits.flatten().numpy()
    return float(np.abs(np.frombuffer(printed, np.float32) - theirs).max())


def loss_error(printed: bytes, model: Any, lr: float, batches: Iterable[Any]) -> float:
    adamw = torch.optim.AdamW(model.parameters(), lr)
    errors = []
    for ours, (inputs, labels) in zip(json.loads(printed)["last_losses"], batches, strict=True):
        adamw.zero_grad()
        logits = model(inputs).logits.flatten(0, -2)
        loss = torch.nn.functional.cross_entropy(logits, labels.flatten())
        loss.backward()
        adamw.step()
        errors.append(abs(loss.item() - ours))
    return float(max(errors))


def check_language_model(build: Path, folder: Path) -> Findings:
    program = [build / "examples/language_model", "--json", "--model", folder]
    # AutoTokenizer may leave out a step of tokenizer.json; see docs/text.md.
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    text = folder.parent / "text"
    text.write_text(SCRIPTS + (ROOT / "LICENSE").read_text().replace("  ", ""), encoding="utf-8")
    tokens = torch.tensor(json.loads(run(*program, "--encode", text))["tokens"])
    yield "tokens", tokens.tolist() != tokenizer(text.read_text(), verbose=False).input_ids
    yield "logits", logit_error(build, folder, model, tokens[:600].view(2, -1))

    prompt = tokenizer(PROMPT, return_tensors="pt")
    theirs = model.generate(
        prompt.input_ids, attention_mask=prompt.attention_mask, max_new_tokens=40, do_sample=False
    )[0].tolist()
    ours = run(*program, "--prompt", PROMPT, "--generate", 40, "--temperature", 0)
    yield "greedy continuation", prompt.input_ids[0].tolist() + json.loads(ours)["tokens"] != theirs

    tuned = folder.parent / "tuned"
    flags = f"--context {CONTEXT} --batch {BATCH} --steps {STEPS} --lr 5e-5 --schedule constant"
    flags += " --clip 0 --validation 0 --no-shuffle --plan model"
    printed = run("mpirun", "-n", 2, *program, "--text", text, "--save", tuned, *flags.split())
    inputs, labels = (tokens[i:][: STEPS * BATCH * CONTEXT].view(STEPS, BATCH, -1) for i in (0, 1))
    yield "ten losses", loss_error(printed, model, 5e-5, zip(inputs, labels, strict=True))
    again = transformers.AutoModelForCausalLM.from_pretrained(tuned)
    yield "logits of the saved folder", logit_error(build, tuned, again, inputs[0])


def check_classifier(build: Path, folder: Path) -> Findings:
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    side = model.config.image_size
    coarse = 2 * torch.rand(BATCH, model.config.num_channels, 12, 12) - 1
    images = torch.nn.functional.interpolate(coarse, side, mode="bicubic")
    yield "logits", logit_error(build, folder, model, images)
    labels = torch.arange(BATCH)
    np.save(folder.parent / "labels.npy", labels.numpy())
    files = [folder.parent / "inputs.npy", "--labels", folder.parent / "labels.npy"]
    printed = run(build / "benchmarks/logits", folder, *files)
    yield "ten losses", loss_error(printed, model, 1e-5, [(images, labels)] * STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    torch.manual_seed(0)
    all_agree = True
    for name in args.models:
        source = Path(name)
        if not source.is_dir():
            wanted = ["*.json", "*.safetensors", "merges.txt"]
            source = Path(snapshot_download(name, allow_patterns=wanted))
        with tempfile.TemporaryDirectory() as work:
            folder = without_dropout(source, Path(work))
            is_vit = transformers.AutoConfig.from_pretrained(folder).model_type == "vit"
            check = check_classifier if is_vit else check_language_model
            for what, difference in check(args.build, folder):
                print(f"{name}, {what}: off by {difference:.2g}", flush=True)
                all_agree &= difference < TOLERANCE
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()

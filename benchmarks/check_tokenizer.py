"""Compares dlpar's tokens with those of Hugging Face's `tokenizers` and `transformers`.

    python benchmarks/check_tokenizer.py distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M-Instruct

A model is a folder, or a name at huggingface.co. It fails if dlpar differs from the model's own
tokenizer.json, as `tokenizers` runs it.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = """The workers don't wait: they've 1,234.5 steps to go!  Größe, déjà vu, żółć.
Рабочие делят веса. Οι εργάτες μοιράζονται. 工人分享权重。重みを分ける。가중치를 나눈다.
العمال ٣٤٥ עובדים मज़दूर १२ คนงาน 👩‍🚀 🇳🇴 x² ½ Ⅷ <|endoftext|>
"""


def texts() -> dict[str, str]:
    draw = random.Random(0)
    pieces = [*SCRIPTS, *SCRIPTS.split(), *" \n\t\x0b\x85\xa0\u180e\u2028\u3000" * 5, "'s", "'LL"]
    known = [chr(code) for code in range(32, 0x20000) if is_old(chr(code))]
    return {
        "several scripts": SCRIPTS,
        "the manual": "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))),
        "random pieces": "".join(draw.choices(pieces, k=200_000)),
        "each character": "".join(f"a{c}{c} {c}1{c}.{c}'s\n" for c in known),
    }


def is_old(character: str) -> bool:
    """Libraries differ in the characters that Unicode has added lately."""
    return unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs")


def ours(program: Path, folder: Path, text: str) -> list[int]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(text, encoding="utf-8")
        printed = subprocess.check_output([program, folder, file.name])
    return [int(token) for token in printed.split()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+")
    parser.add_argument("--program", type=Path, default=ROOT / "build/examples/own_text")
    args = parser.parse_args()
    all_agree = True
    for model in args.models:
        folder = Path(model)
        if not folder.is_dir():
            folder = Path(snapshot_download(model, allow_patterns=["*.json", "merges.txt"]))
        described = Tokenizer.from_file(str(folder / "tokenizer.json"))
        automatic = AutoTokenizer.from_pretrained(folder)
        for name, text in texts().items():
            tokens = ours(args.program, folder, text)
            agrees = tokens == described.encode(text).ids
            also = tokens == automatic(text, verbose=False).input_ids
            print(
                f"{model}, {name}: {len(tokens)} tokens; tokenizers {agrees}, transformers {also}"
            )
            all_agree &= agrees
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()

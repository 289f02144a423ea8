"""Runs a program that writes ONNX files, and compares ONNX Runtime's outputs with dlpar's.

Usage: check.py PROGRAM [ARGUMENT...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def error_of(path):
    onnx.checker.check_model(path, full_check=True)
    values = json.loads(path.with_suffix(".json").read_text())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = np.reshape(values["inputs"], (values["samples"], -1))
    expected = np.reshape(values["outputs"], (values["samples"], -1))
    worst = 0
    for samples in (len(inputs), 1):
        feed, first = {}, 0
        for given in session.get_inputs():
            last = first + int(np.prod(given.shape[1:]))
            kind = np.int64 if "int64" in given.type else np.float32
            own = inputs[:samples, first:last]
            feed[given.name] = own.reshape(samples, *given.shape[1:]).astype(kind)
            first = last
        outputs = np.hstack([one.reshape(samples, -1) for one in session.run(None, feed)])
        assert outputs.shape == expected[:samples].shape
        error = np.abs(outputs - expected[:samples]).max() / max(1, np.abs(expected).max())
        worst = np.maximum(worst, error)
    return worst


def main():
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(sys.argv[1:], env={**os.environ, "DLPAR_ONNX_CASES": folder}, check=True)
        errors = {path.stem: error_of(path) for path in sorted(Path(folder).glob("*.onnx"))}
    drawn = [error for name, error in errors.items() if name.startswith("drawn")]
    print(f"{len(drawn)} drawn networks: {max(drawn):.1e}")
    for name, error in errors.items():
        if not name.startswith("drawn") or not error < 1e-4:
            print(f"{name}: {error:.1e}")
    assert all(error < 1e-4 for error in errors.values())


main()

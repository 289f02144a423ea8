"""Checks that TensorBoard's own server shows what log.csv has, in a folder from --logs.

It needs the tensorboard package, and starts it on the loopback address with each of its readers.
"""

import csv
import json
import shlex
import socket
import struct
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

Points = list[tuple[int, float]]


def as_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def served(port: int, name: str) -> Points:
    query = urllib.parse.urlencode({"run": ".", "tag": name})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?{query}") as reply:
            return [(step, as_float32(value)) for _, step, value in json.load(reply)]
    except OSError:
        return []  # It is still starting.


def differing(folder: Path, expected: dict[str, Points], fast: str) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(folder)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--load_fast", fast]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        for _ in range(60):
            time.sleep(1)
            if server.poll() is not None:
                sys.exit(f"TensorBoard has ended; to see why, run: {shlex.join(command)}")
            wrong = [name for name, points in expected.items() if served(port, name) != points]
            if not wrong:
                break
        server.terminate()
    return wrong


def main() -> None:
    folder = Path(sys.argv[1])
    expected: dict[str, Points] = {}
    with (folder / "log.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            point = int(row["step"]), as_float32(float(row["value"]))
            expected.setdefault(row["name"], []).append(point)
    for fast in ("false", "true"):
        if wrong := differing(folder, expected, fast):
            sys.exit(f"with --load_fast {fast}, these differ: {wrong}")
    print(f"both readers show all {sum(map(len, expected.values()))} points")


if __name__ == "__main__":
    main()

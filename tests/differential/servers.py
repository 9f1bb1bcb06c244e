"""Starts a throwaway Slipher cluster on loopback."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def slipher(binary: Path, nodes: int, slices: int) -> Iterator[str]:
    """Yields the URL of an empty cluster."""
    with TemporaryDirectory(prefix="slipher-cluster-") as data:
        command = [str(binary.resolve()), "start", f"--data={data}", "--listen=127.0.0.1:0"]
        command += [f"--nodes={nodes}", f"--slices={slices}"]
        environment = {"SLIPHER_LOG": "error", **os.environ}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                ready = (line for line in server.stdout or () if line.startswith("ready: "))
                if (line := next(ready, None)) is None:
                    raise SystemExit(f"slipher exited with status {server.wait()}")
                yield line.removeprefix("ready: ").strip()
            finally:
                server.terminate()

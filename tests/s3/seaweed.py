"""An S3 server on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import boto3
import botocore.config
import botocore.exceptions

KEY, SECRET, BUCKET = "dummy-key", "dummy-secret", "lake"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def seaweedfs(weed, folder):
    """Yields a client of a server that has an empty bucket."""
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [weed, "server", "-s3", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=100", "-volume.max=32"]
    command += ["-volume.minFreeSpace=0", "-filer.localSocket=filer", "-s3.localSocket=s3"]
    command += [f"{flag}={port}" for flag, port in ports.items()]
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{ports['-s3.port']}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        region_name="us-east-1",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )
    log = folder / "seaweedfs.log"
    with log.open("w") as out, subprocess.Popen(command, cwd=folder, stderr=out) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    client.create_bucket(Bucket=BUCKET)
                    break
                except botocore.exceptions.EndpointConnectionError:
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.2)
            yield client
        finally:
            server.kill()

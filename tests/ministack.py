"""ministack, an AWS emulator with a Lambda runtime, IAM enforcement and Iceberg REST endpoints."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import boto3

PROGRAM = Path(__file__).parents[1] / ".tools/ministack/bin/ministack"
ACCOUNT, REGION = "000000000000", "us-east-1"


@dataclass(frozen=True)
class Ministack:
    url: str
    log: Path

    def client(self, service, **keys):
        keys = keys or {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        return boto3.Session(region_name=REGION, **keys).client(service, endpoint_url=self.url)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def ministack(port=None, **settings):
    assert PROGRAM.exists(), "ministack is missing. `make test` installs it."
    port = port or free_port()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        # By default it binds every interface, and removes containers if it finds Docker.
        environ = {
            "PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": folder,
            "TMPDIR": folder,
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "LAMBDA_EXECUTOR": "local",
            "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
            "AWS_EC2_METADATA_DISABLED": "true",
            **settings,
        }
        server = subprocess.Popen(
            [PROGRAM], env=environ, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while not _listens(port):
                assert server.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield Ministack(f"http://127.0.0.1:{port}", Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, 9)  # its functions' processes too
            server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

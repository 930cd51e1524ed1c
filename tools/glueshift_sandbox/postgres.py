"""A throw-away PostgreSQL server on loopback."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psycopg

from glueshift_sandbox.tokens import quote

HOST = "127.0.0.1"
OWNER = "rdsdb"  # Redshift's own internal superuser has this name too.
_START_SECONDS = 60
_INSTALLS = (
    "usr/lib/postgresql/*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
)
_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "jit": "off",
    "timezone": "UTC",
    "max_connections": "200",
    "max_locks_per_transaction": "256",
    "log_min_messages": "log",
    "log_checkpoints": "off",
    "password_encryption": "md5",  # redshift_connector cannot log in with SCRAM.
    "standard_conforming_strings": "off",  # Backslash escapes in every Redshift literal.
    "escape_string_warning": "off",
    "default_transaction_isolation": "repeatable read",  # Redshift's default is SNAPSHOT.
}
# The shell waits for its input to close, which happens however this process ends.
_SUPERVISOR = 'folder=$1; shift; "$@" & read _; kill -QUIT $!; wait; rm -rf "$folder"'


class PostgresError(RuntimeError):
    """PostgreSQL is missing or did not start."""


def find_binaries() -> Path:
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    installed = [folder for pattern in _INSTALLS for folder in Path("/").glob(pattern)]
    installed.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", str(path))], reverse=True)
    for folder in on_path + installed:
        if (folder / "initdb").exists() and (folder / "postgres").exists():
            return folder
    raise PostgresError(
        "The sandbox needs PostgreSQL 14 or later and found no initdb. Install it with "
        "`apt-get install postgresql` or `brew install postgresql`, or put it on PATH."
    )


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Postgres:
    """Starts when made. `folder` is removed when it stops."""

    def __init__(self) -> None:
        binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="glueshift-"))
        self._data = self.folder / "data"
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._options: dict[str, Any] = {
            "cwd": "/",
            "env": {"PATH": os.defpath, "LC_ALL": "C"},
            "start_new_session": True,  # Ctrl-C is for Python, which then stops things in order.
        }
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("nobody")
            os.chown(self.folder, account.pw_uid, account.pw_gid)
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        try:
            self._initialize(binaries)
            self._launch(binaries)
        except BaseException:
            self.stop()
            raise

    def _initialize(self, binaries: Path) -> None:
        flags = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "-U", OWNER]
        command = [str(binaries / "initdb"), *flags, str(self._data)]
        result = subprocess.run(command, capture_output=True, text=True, **self._options)
        if result.returncode:
            raise PostgresError(f"initdb failed in {self.folder}: {result.stderr}")

    def _launch(self, binaries: Path) -> None:
        self.port = _free_port()
        command = [str(binaries / "postgres"), "-D", str(self._data), "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in _SETTINGS.items()]
        log = self.folder / "postgres.log"
        with log.open("wb") as output:
            self._supervisor = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "sh", str(self.folder), *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                **self._options,
            )
        deadline = time.monotonic() + _START_SECONDS
        while "ready to accept connections" not in (text := log.read_text()):
            if "FATAL" in text or time.monotonic() > deadline:
                raise PostgresError(f"PostgreSQL did not start: {text}")
            time.sleep(0.01)

    def connect(self, database: str) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=HOST,
            port=self.port,
            user=OWNER,
            dbname=database,
            autocommit=True,
            sslmode="disable",
            gssencmode="disable",
        )

    def require_passwords(self, users: Iterable[str]) -> None:
        """Ask these users for their passwords, and trust all others."""
        rules = [f"host all {quote(user)} {HOST}/32 md5\n" for user in users]
        (self._data / "pg_hba.conf").write_text("".join(rules) + f"host all all {HOST}/32 trust\n")
        with self.connect("postgres") as connection:
            loaded = connection.execute("SELECT pg_conf_load_time()").fetchone()
            connection.execute("SELECT pg_reload_conf()")
            while connection.execute("SELECT pg_conf_load_time()").fetchone() == loaded:
                time.sleep(0.002)

    def stop(self) -> None:
        if self._supervisor:
            self._supervisor.communicate()
            self._supervisor = None
        shutil.rmtree(self.folder, ignore_errors=True)

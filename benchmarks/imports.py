"""Cold imports, from the precompiled bundle that the stack deploys."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import Figure
from glueshift_cdk.bundle import collect_bundle

_LIBRARIES = "boto3, redshift_connector, aws_lambda_powertools"
_HANDLERS = ("sync", "permissions", "setup")


def cold_imports(folder: Path) -> Iterator[Figure]:
    collect_bundle('[sync]\ndatabases = ["sales"]').write(folder)

    def import_time(modules: str) -> float:
        program = (
            f"import sys, time; sys.path.insert(0, {str(folder)!r}); start = time.perf_counter(); "
            f"import {modules}; print(time.perf_counter() - start)"
        )
        return float(subprocess.check_output([sys.executable, "-I", "-S", "-c", program]))

    subjects = [_LIBRARIES, *(f"glueshift.handlers.{name}" for name in _HANDLERS)]
    rounds = [list(map(import_time, subjects)) for _ in range(15)]
    floor, sync, permissions, setup = map(statistics.median, zip(*rounds, strict=True))
    for name, seconds in (("sync", sync), ("permissions", permissions), ("set-up", setup)):
        yield Figure(
            f"Cold import of the {name} handler",
            f"{seconds / floor:.2f} times ({seconds * 1000:.0f} ms; {floor * 1000:.0f} ms)",
            "at most 1.3 times its libraries",
            seconds / floor <= 1.3,
        )

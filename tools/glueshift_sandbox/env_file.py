"""The file of variables that points a shell at a sandbox. Its presence means that one is ready."""

import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from glueshift.errors import InvalidInputError

_EXPORTS = re.compile(rb"(export (AWS_|PG|PYICEBERG_|GLUESHIFT_)\w+=.*\n)+")
_SIGNS = (b"export AWS_ENDPOINT_URL=http://127.0.0.1:", b"export GLUESHIFT_DEPLOYMENT=")
_MAX_BYTES = 10_000


def claim(path: Path) -> None:
    """Clear away what an earlier sandbox left, and refuse to replace anything else."""
    if not path.parent.is_dir():
        raise InvalidInputError(f"Cannot write {path}: create its folder first.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file, such as {path / 'sandbox.env'}.")
    if not os.access(path.parent, os.W_OK):
        raise InvalidInputError(f"Cannot write in {path.parent}. Choose another --env-file.")
    remove(path)
    if os.path.lexists(path):
        raise InvalidInputError(
            f"{path} exists, and is not as a sandbox wrote it. Choose another --env-file."
        )


def write(path: Path, environ: Mapping[str, str]) -> None:
    """All at once, since a script may be waiting for the file."""
    claim(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        draft.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in environ.items()))
        draft.replace(path)


def remove(path: Path) -> None:
    """Only if nothing is lost: it is empty, as from mktemp, or holds a sandbox's variables."""
    if path.is_file() and os.access(path, os.R_OK) and path.stat().st_size < _MAX_BYTES:
        held = path.read_bytes()
        if not held or (_EXPORTS.fullmatch(held) and all(sign in held for sign in _SIGNS)):
            path.unlink()

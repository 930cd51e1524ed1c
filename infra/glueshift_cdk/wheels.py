"""A library's files as Lambda needs them: the installed ones, or the same version's Linux wheel."""

import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec
from tempfile import TemporaryDirectory

from packaging import tags

from glueshift.errors import InvalidInputError

# The minor version of each runtime's glibc 2: Amazon Linux 2, then Amazon Linux 2023.
# https://docs.aws.amazon.com/lambda/latest/dg/lambda-runtimes.html
GLIBC = {"3.11": 26, "3.12": 34, "3.13": 34, "3.14": 34}

_NATIVE_SUFFIXES = frozenset({".so", ".pyd", ".dylib", ".dll"})
_OLD_PLATFORM_NAMES = ("manylinux2014", "manylinux2010", "manylinux1")


@contextmanager
def built_for_lambda(
    library: metadata.Distribution, python: str
) -> Iterator[metadata.Distribution]:
    """The library's files last until the block ends."""
    if runs_on_lambda(library, python):
        yield library
        return
    with TemporaryDirectory() as folder:
        _fetch(f"{library.name}=={library.version}", python, folder)
        (fetched,) = metadata.distributions(path=[folder])
        yield fetched


def runs_on_lambda(library: metadata.Distribution, python: str) -> bool:
    if not any(file.suffix in _NATIVE_SUFFIXES for file in library.files or ()):
        return True
    version = tuple(map(int, python.split(".")))
    abi = f"cp{python.replace('.', '')}"
    supported = {
        *tags.cpython_tags(version, [abi], _platforms(python)),
        *tags.compatible_tags(version, abi, _platforms(python)),
    }
    return any(
        supported & tags.parse_tag(line.removeprefix("Tag:").strip())
        for line in (library.read_text("WHEEL") or "").splitlines()
        if line.startswith("Tag:")
    )


def _platforms(python: str) -> list[str]:
    names = [f"manylinux_2_{minor}" for minor in range(GLIBC[python], 4, -1)]
    return [f"{name}_x86_64" for name in (*names, *_OLD_PLATFORM_NAMES)]


def _fetch(pin: str, python: str, folder: str) -> None:
    failure = "Neither pip nor uv is installed."
    for installer in _installers(python):
        options = ["--no-deps", "--only-binary", ":all:", "--python-version", python]
        result = subprocess.run(
            [*installer, *options, "--target", folder, pin], capture_output=True, text=True
        )
        if result.returncode == 0:
            return
        failure = result.stderr.strip()
    raise InvalidInputError(
        f"The installed {pin} does not run on Lambda, and its wheel for Python {python} on Linux "
        f"x86_64 with glibc 2.{GLIBC[python]} could not be fetched. Check that pip reaches a "
        f"package index, or install a version that has such a wheel.",
        *failure.splitlines(),
    )


def _installers(python: str) -> Iterator[list[str]]:
    if find_spec("pip"):
        # pip does not take a manylinux_2_N platform to include the older ones.
        platforms = [f"--platform={platform}" for platform in _platforms(python)]
        yield [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", *platforms]
    elif uv := shutil.which("uv", path=sysconfig.get_path("scripts")) or shutil.which("uv"):
        # uv names no platform between glibc 2.17 and 2.28.
        minor = GLIBC[python] if GLIBC[python] >= 28 else 17
        platform = f"--python-platform=x86_64-manylinux_2_{minor}"
        yield [uv, "pip", "install", "--python", sys.executable, platform]

"""`glueshift sandbox`: one deployment, running until it is interrupted."""

import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift_sandbox.sandbox import Sandbox


@contextmanager
def running(config: Config) -> Iterator[Sandbox]:
    """Every way of being asked to stop unwinds like Ctrl-C, so that nothing is left behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with Sandbox() as sandbox:
        deployment = sandbox.deploy(config)
        deployment.drain()
        deployment.start()
        yield sandbox


def serve(config: Config, env_file: Path, say: Callable[[str], None]) -> None:
    draft = env_file.with_name(f".{env_file.name}.partial")
    if not env_file.parent.is_dir():
        raise InvalidInputError(f"Cannot write {env_file}: create its folder first.")
    env_file.unlink(missing_ok=True)  # its presence means that a sandbox is ready
    try:
        with suppress(KeyboardInterrupt), running(config) as sandbox:
            environ = sandbox.environ | {"GLUESHIFT_DEPLOYMENT": config.name}
            draft.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in environ.items()))
            draft.replace(env_file)
            say(f"The sandbox is ready. In another shell, run: source {shlex.quote(str(env_file))}")
            say(f"The functions log to {sandbox.log}. Ctrl-C stops it and removes everything.")
            while True:
                time.sleep(1)
    finally:
        env_file.unlink(missing_ok=True)

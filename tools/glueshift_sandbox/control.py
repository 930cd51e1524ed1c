"""How another process asks a running sandbox to deploy. It imports none of the emulators."""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from glueshift.config import Config
from glueshift.errors import GlueshiftError, InvalidInputError

# The address ends in a random key, so an old env file cannot reach a later sandbox on that port.
ADDRESS_VARIABLE = "GLUESHIFT_SANDBOX"
PATH = "/_glueshift/deploy/"
_ADDRESS = re.compile(rf"http://127\.0\.0\.1:([0-9]{{1,5}})({PATH}[0-9a-f]+)")
_REMEDY = "Start one with `glueshift sandbox`, and source the env file that it writes."

DONE, FAILED, INVALID = "done", "failed", "invalid"


def redeploy(config: Config, environ: Mapping[str, str]) -> str:
    """Waits for the deploy to end, and returns what the sandbox says of it."""
    if not environ.get(ADDRESS_VARIABLE):
        raise InvalidInputError(f"This shell knows of no running sandbox. {_REMEDY}")
    address = _ADDRESS.fullmatch(environ[ADDRESS_VARIABLE])
    if not address or int(address[1]) > 65535:
        raise InvalidInputError(
            f"{ADDRESS_VARIABLE} is not the address of a sandbox on this machine. {_REMEDY}"
        )
    files = {"config": config.text, "lock": config.lock and config.lock.text}
    try:
        # Unlike urllib, this follows no redirect and uses no proxy.
        with closing(HTTPConnection("127.0.0.1", int(address[1]))) as connection:
            connection.request("POST", address[2], json.dumps(files).encode())
            answer = json.load(connection.getresponse())
        outcome, message = answer["outcome"], str(answer["message"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise GlueshiftError(f"The env file's sandbox is no longer running. {_REMEDY}") from error
    if outcome != DONE:
        raise (InvalidInputError if outcome == INVALID else GlueshiftError)(*message.split("\n"))
    return message

"""A list of grants too large for one payload: JSON lines, gzipped, in base64, sent in parts."""

import base64
import binascii
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta

from glueshift.access.model import Json
from glueshift.access.store import Store, naive
from glueshift.errors import InvalidInputError

PART_CHARACTERS = 4_000_000
_PIECE = 60_000  # a VARCHAR holds 65,535 bytes
_KEPT = timedelta(days=1)


def pack(rows: Iterable[Json]) -> list[str]:
    lines = "".join(f"{json.dumps(row)}\n" for row in rows)
    text = base64.b64encode(gzip.compress(lines.encode(), compresslevel=5)).decode()
    return [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]


def store_part(store: Store, upload_id: str, part: int, data: str) -> None:
    discard(store, "")
    pieces = enumerate(data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    now = naive(store.now())
    store.insert("store_upload", ((upload_id, part, piece, text, now) for piece, text in pieces))


def unpack(store: Store, upload_id: str) -> Iterator[object]:
    """gzip's checksum makes a missing or repeated part an error, never a shorter list."""
    pieces = store.connection.run("read_upload", upload_id)
    if not pieces:
        raise InvalidInputError(f"There is no upload {upload_id!r}. Send its parts again.")
    try:
        packed = base64.b64decode("".join(text for *_, text in pieces), validate=True)
        del pieces
        with gzip.open(io.BytesIO(packed)) as lines:
            yield from map(json.loads, lines)
    except (binascii.Error, OSError, EOFError, ValueError, zlib.error) as error:
        raise InvalidInputError(
            f"The upload {upload_id!r} is damaged or incomplete ({error}). Send it again."
        ) from error


def discard(store: Store, upload_id: str) -> None:
    """Along with any that were abandoned."""
    store.connection.run("discard_uploads", upload_id, naive(store.now() - _KEPT))

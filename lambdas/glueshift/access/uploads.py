"""A list of grants too large for one payload: JSON lines, gzipped, in base64, sent in parts."""

import base64
import binascii
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping

from glueshift.access.store import Store
from glueshift.errors import InvalidInputError

PART_CHARACTERS = 4_000_000


def pack(rows: Iterable[Mapping[str, object]]) -> list[str]:
    lines = "".join(f"{json.dumps(row)}\n" for row in rows)
    text = base64.b64encode(gzip.compress(lines.encode(), compresslevel=5)).decode()
    return [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]


def unpack(store: Store, upload_id: str) -> Iterator[object]:
    """gzip's checksum makes a missing or repeated part an error, never a shorter list."""
    text = store.upload(upload_id)
    if not text:
        raise InvalidInputError(f"There is no upload {upload_id!r}. Send its parts again.")
    try:
        packed = base64.b64decode(text, validate=True)
        del text
        with gzip.open(io.BytesIO(packed)) as lines:
            yield from map(json.loads, lines)
    except (binascii.Error, OSError, EOFError, ValueError, zlib.error) as error:
        raise InvalidInputError(
            f"The upload {upload_id!r} is damaged or incomplete ({error}). Send it again."
        ) from error

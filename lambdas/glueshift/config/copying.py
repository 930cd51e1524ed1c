"""The keys that say how much is copied: `copy`, `max_source_size` and `keep`."""

import re
from decimal import Decimal
from typing import NamedTuple

from glueshift.errors import InvalidInputError
from glueshift.inputs import Section

ALWAYS, WHEN_GRANTED = "always", "when_granted"
_PREFIXES = "KMGTP"
_MOST_MONTHS = 1200


class Keep(NamedTuple):
    column: str
    months: int


def read_copy(section: Section) -> str | None:
    return section.choice("copy", (ALWAYS, WHEN_GRANTED)) if section.has("copy") else None


def read_max_source_size(section: Section) -> int | None:
    key = "max_source_size"
    return section.parsed(key, parse_size) if section.has(key) else None


def read_keep(section: Section) -> Keep:
    return Keep(section.text("column").lower(), section.integer("months", most=_MOST_MONTHS))


def parse_size(text: str) -> int:
    """Bytes in `200GB` or `1.5TiB`."""
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([KMGTP])(I?))?B", text.upper())
    if not found:
        raise InvalidInputError(f"{text!r:.80} is not a size. Write it like 500MB, 200GB or 2TB.")
    power = _PREFIXES.index(found[2]) + 1 if found[2] else 0
    return int(Decimal(found[1]) * (1024 if found[3] else 1000) ** power)


def spell_size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_PREFIXES))
    return f"{size / 1000**power:.4g} {_PREFIXES[power - 1] if power else ''}B"

"""The part of `doctor --live` that tries each mask, and then an unmask of it."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import NamedTuple

from glueshift.doctor.findings import Finding, fault
from glueshift.doctor.probe import BY_REGION, COLUMNS, Probe
from glueshift.doctor.verdicts import Assumption
from glueshift.errors import PermanentError
from glueshift.masks import Mask
from glueshift.warehouse.connection import Connection
from glueshift.warehouse.sql import identifier


class _Case(NamedTuple):
    """A column of the probe table, with its values in the three rows that the reader sees."""

    mask: Mask
    clear: list[object]
    masked: list[object]


# A hash depends on the deployment's key, so these stand for the first three that are seen.
_HASHES: list[object] = ["hash 1", "hash 2", "hash 3"]
_CASES = {
    "email": _Case(
        Mask.EMAIL,
        ["a@example.com", "c@d@example.com", "nobody"],
        ["***@example.com", "***@example.com", "***"],
    ),
    "phone": _Case(
        Mask.LAST4, ["5550001234", "5559991234", "1234567"], ["****1234", "****1234", "****"]
    ),
    "quantity": _Case(Mask.NULL, [1] * 3, [None] * 3),
    "code": _Case(Mask.HASH, ["1", "3", "4"], _HASHES),
    "padded_code": _Case(Mask.HASH, ["1", "3", "4"], _HASHES),
    "sold_on": _Case(Mask.YEAR, [date(2024, 1, day) for day in (1, 3, 4)], [date(2024, 1, 1)] * 3),
    "seen_at": _Case(
        Mask.YEAR,
        [datetime(y, 6, day, 12, tzinfo=UTC) for y, day in ((2024, 1), (2024, 3), (2023, 4))],
        [datetime(year, 1, 1, tzinfo=UTC) for year in (2024, 2024, 2023)],
    ),
}
_GUESSED = {"email": 1, "code": 3}  # the row whose clear value probe_guess has, in each column
_RULE = '[[tables]]\nmatch = "*.*"\nrecord_type_column = "region"\n' + "".join(
    f"masks.{name} = {json.dumps(case.mask)}\n" for name, case in _CASES.items()
)
_REMEDY = "Do not rely on masks here. Exclude the columns that must not be read."


def prove_masks(probe: Probe) -> Iterator[Finding]:
    masks = frozenset((name, case.mask) for name, case in _CASES.items())
    table, names = str(probe.table), list(_CASES)

    def serve(guarded: bool) -> None:
        rules = replace(BY_REGION, masks=masks, guarded=guarded)
        policy = replace(probe.policy, restrictions=rules, casts={"seen_at": "timestamptz"})
        probe.serve(policy, COLUMNS)

    with probe.reader("set_password") as reader:
        assumption = Assumption.MASKS
        try:
            serve(guarded=True)
            probe.ask("grant", _RULE, table=table, record_types=["EU"])
            yield _summary(probe, reader, (), "On a guarded view", assumption)
            serve(guarded=False)
            for found in _readings(probe, reader, (), "After a grant of rows"):
                yield found.on(assumption)
            assumption = Assumption.UNMASK
            for unmasked in (names[:3], names):
                probe.ask("grant", _RULE, table=table, unmask=unmasked)
                when = f"After an unmask of {len(unmasked)} of {len(names)} columns"
                yield _summary(probe, reader, unmasked, when, assumption)
        except PermanentError as error:
            yield fault(f"A masked view fails. {error}", remedy=_REMEDY).on(assumption)
        probe.ask("revoke", table=table)


def _summary(
    probe: Probe, reader: Connection, unmasked: Collection[str], when: str, assumption: Assumption
) -> Finding:
    faults = [f.what for f in _readings(probe, reader, unmasked, when) if f.level != "ok"]
    if faults:
        return fault(" ".join(faults), remedy=_REMEDY).on(assumption)
    return Finding("ok", f"{when}, each masked column gives the right values.").on(assumption)


def _readings(
    probe: Probe, reader: Connection, unmasked: Collection[str], when: str
) -> Iterator[Finding]:
    hashes: dict[str, str] = {}

    def plain(value: object) -> object:
        if isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value):
            return hashes.setdefault(value, f"hash {len(hashes) + 1}")
        return value.rstrip() if isinstance(value, str) else value

    for name, case in _CASES.items():
        parts = {"relation": probe.view, "column": identifier(name)}
        expected = case.clear if name in unmasked else case.masked
        values = [plain(row[0]) for row in reader.run("probe_values", **parts)]
        groups = [(plain(row[0]), row[1]) for row in reader.run("probe_groups", **parts)]
        subject = f"{when}, the mask {case.mask} on {name}"
        if values != expected:
            yield fault(f"{subject} gives {values}, not {expected}.", remedy=_REMEDY)
        elif Counter(groups) != Counter(Counter(expected).items()):
            yield fault(f"{subject} gives the groups {groups}.", remedy=_REMEDY)
        else:
            yield Finding("ok", f"{subject} gives the right values, also under GROUP BY.")
    found = [row[0] for row in reader.run("probe_guess", relation=probe.view)]
    if found != (right := [row for name, row in _GUESSED.items() if name in unmasked]):
        what = f"{when}, a WHERE on clear values finds rows {found}, not {right}."
        yield fault(what, remedy=_REMEDY)

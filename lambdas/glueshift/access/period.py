"""`audit --period`: who could read what, and when. A page reads only the tables that it is on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, islice
from typing import NamedTuple

from glueshift.access.model import Group, Scope, Selection, User, Users, spell_time
from glueshift.access.replies import AccessJson, CauseJson, PeriodReply
from glueshift.access.store import Store
from glueshift.access.stretches import Readers, Stretch, Terms, Way
from glueshift.access.view_timeline import Timeline
from glueshift.errors import InvalidInputError
from glueshift.paging import fitting
from glueshift.table_names import TableName

# Tables are read together, up to this many of them or of their audit entries.
_TABLES, _ENTRIES = 200, 10_000
_KINDS = {"group": "group {}", "role": "role {}", "db_group": "Redshift group {}"}


class Place(NamedTuple):
    """Where a page starts."""

    table: str = ""
    reader: int = 0  # among the table's, in order
    stretch: int = 0

    @classmethod
    def parse(cls, text: str) -> "Place":
        with suppress(ValueError):
            match json.loads(text):
                case [str(table), int(reader), int(stretch)] if min(reader, stretch) >= 0:
                    return cls(table, reader, stretch)
        raise InvalidInputError(f"{text!r:.80} is not the `next` of an earlier reply.")


def report(
    store: Store, selection: Selection, start: datetime, end: datetime, place: Place
) -> PeriodReply:
    if start >= end:
        raise InvalidInputError(
            f"The period ends at {spell_time(end)}, which is not after its start. Give FROM, then "
            "TO. A date alone is its first moment, so a quarter is 2027-01-01 2027-04-01."
        )
    if start >= (end := min(end, store.now())):
        raise InvalidInputError(f"{spell_time(start)} is in the future. Give a past time, in UTC.")
    users = store.users()
    selection = users.by_id_too(selection)
    listed, left = store.tables_ever(selection, end, place.table, _TABLES + 1)
    sizes = accumulate(entries for _, entries in listed[:_TABLES])
    tables = [name for name, _ in listed[: max(1, sum(size <= _ENTRIES for size in sizes))]]
    places: list[Place] = []

    def rows() -> Iterator[AccessJson]:
        for its_place, table, stretch in _stretches(store, selection, tables, start, end, place):
            places.append(its_place)
            yield _access_json(table, stretch, users)
        # A row that is read but not sent marks the next page, and so does the next table.
        places.extend(Place(str(name)) for name, _ in listed[len(tables) :][:1])

    found = rows()
    page = fitting(found)
    next(found, None)
    more = places[len(page)] if len(places) > len(page) else None
    return {
        "from": spell_time(start),
        "until": spell_time(end),
        "access": page,
        "tables_left": left,
        "next": json.dumps(more) if more else None,
        "notes": [],
    }


def _stretches(
    store: Store,
    selection: Selection,
    tables: list[TableName],
    start: datetime,
    end: datetime,
    place: Place,
) -> Iterator[tuple[Place, TableName, Stretch]]:
    if not tables:
        return
    timeline = Timeline(store.connection, tables, end)
    scopes = {Scope(t.database, one) for t in timeline.tables for one in (t, None)}
    terms = Terms(store.history_of(selection, scopes, end))
    for table in tables:
        readers, name = Readers(timeline.chains(table, start, end), terms), str(table)
        first = place if name == place.table else Place(name)
        for reader, user in islice(enumerate(readers.users), first.reader, None):
            skip = first.stretch if reader == first.reader else 0
            for number, stretch in islice(enumerate(readers.stretches(user)), skip, None):
                yield Place(name, reader, number), table, stretch


def _access_json(table: TableName, stretch: Stretch, users: Users) -> AccessJson:
    causes: list[CauseJson] = [
        {
            "change": number,
            "time": spell_time(logged.time),
            "action": logged.entry.action,
            "reason": logged.by.reason or None,
            "claimed_actor": logged.by.claimed_actor or None,
        }
        for number, logged in sorted(stretch.causes.items())
    ]
    # The last change that was needed for it to start.
    latest = causes[sum(logged.time <= stretch.start for logged in stretch.causes.values()) - 1]
    return {
        "user": stretch.user.name,
        "table": str(table),
        "from": spell_time(stretch.start),
        "until": spell_time(stretch.end),
        "via": "; ".join(sorted(map(_spell, stretch.ways))),
        **stretch.readable,
        "reason": latest["reason"],
        "claimed_actor": latest["claimed_actor"],
        "changes": causes,
        "dropped": users.is_dropped(stretch.user),
        "renamed_to": users.renamed_to(stretch.user),
    }


def _spell(way: Way) -> str:
    holder: User | Group = way.holder
    how = "direct" if isinstance(holder, User) else _KINDS.get(holder.kind, "everyone")
    return how.format(holder.name) + (f" through {way.through}" if way.through else "")

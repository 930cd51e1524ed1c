"""The guarantees, held against real queries. Each query is a transaction of its own."""

from datetime import UTC, datetime

from glueshift_sandbox.fifo import VISIBILITY
from tests.guarantees.contents import PERSON
from tests.guarantees.machine.history import AUDITOR, MAX_AGE, PREFIXES
from tests.guarantees.model import filled, projected

_NOTHING = {"all_rows": False, "record_types": []}


def _seen(h, view):
    seen = {login: h.readers.read(login, view) or [] for login in h.users}
    h.counts["reader queries checked"] += len(seen)
    h.counts["reader queries with rows"] += sum(map(bool, seen.values()))
    return seen


def _held(h, table):
    """While the stack is deleted, no grant counts."""
    return {
        login: h.grants.held(user, str(table)) if h.deployed else []
        for login, user in h.users.items()
    }


def nobody_sees_too_much(h):
    for table in h.tables:
        for view in [*h.views(table), *(v for v, under in h.dependents.items() if under is table)]:
            seen = _seen(h, view)
            table.check(view, seen, _held(h, table))
            if seen[AUDITOR]:
                _count_hazards(h, table, table.moment_of(seen[AUDITOR]))
    assert h.readers.back_doors(AUDITOR) == []


def _count_hazards(h, table, contents):
    """A check proves something only if a view was serving while there was something to leak."""
    policy, fields = table.policy, contents.fields
    h.counts["checks of a renamed secret"] += any(
        name not in policy.excluded and policy.excluded & one.names for name, one in fields.items()
    )
    h.counts["checks of a struct turned to text"] += (
        policy.only_city and contents.kinds.get(PERSON) == "string"
    )
    h.counts["checks of a guarded view"] += policy.guarded
    h.counts["checks of an expired grant"] += any(k[1] == str(table) for k in h.grants.expired())


def reports_agree(h, table, logins):
    """`explain` and `audit --as-of` foretell these users' own queries."""
    by_view = {view: _seen(h, view) for view in h.views(table)}
    at = datetime.fromtimestamp(h.world.clock(), UTC).isoformat()
    for login in logins:
        name = h.users[login].name
        explained = h.world.ask("explain", user=name, table=str(table))
        # During a change of prefix there are two views, and the reports must tell of an open one.
        serving = [view for view, seen in by_view.items() if seen[AUDITOR]]
        view = explained["view"] if serving else h.views(table)[0]
        assert view in (serving or [view]), explained
        everything, rows = by_view[view][AUDITOR], by_view[view][login]
        assert _foretells(table, explained, everything, rows), (explained, rows)
        h.counts["explanations checked"] += 1
        h.sightings.append((at, table, name, everything, rows))
        _audit_agrees(h, *h.sightings[-1])


def _audit_agrees(h, at, table, name, everything, rows):
    past = h.world.ask("audit", as_of=at, table=str(table))
    reader = next((reader for reader in past["readers"] if reader["user"] == name), _NOTHING)
    assert _foretells(table, past | reader, everything, rows), (past, name, rows)
    h.counts["audits checked"] += 1


def _foretells(table, report, everything, rows):
    """`everything` is what a reader of all rows got, which tells the moment and the columns."""
    if not (report["all_rows"] or report["record_types"]):
        return rows == []
    if not everything or sorted(report["columns"]) != filled(everything):
        return False
    foretold = [
        row
        for row in table.moment_of(everything).rows
        if report["all_rows"] or str(row[report["record_type_column"]]) in report["record_types"]
    ]
    return projected(foretold, report["columns"]) == projected(rows, report["columns"])


def converges(h):
    """A sweep notices what is gone; by max_age the grace is over and every copy is due."""
    h.transactions.end_all()
    for seconds in (VISIBILITY + 1, MAX_AGE):
        h.pass_time(seconds)
        h.sweep()
        h.drain()
        for _ in range(10):
            if h.loads:
                h.finish_load("delivered")
                h.drain()
    assert (len(h.world.deployment.queue), h.loads) == (0, [])
    nobody_sees_too_much(h)
    statuses = h.world.statuses()
    for table in h.tables:
        _is_settled(h, table, statuses.get(str(table), {}))
        reports_agree(h, table, h.users)
    for sighting in h.chance.sample(h.sightings, min(5, len(h.sightings))):
        _audit_agrees(h, *sighting)  # the past does not change
    h.note("convergence checks")


def _is_settled(h, table, status):
    pinned = table in h.dependents.values()  # its view may keep old columns, and cannot be dropped
    by_view = {view: _seen(h, view) for view in h.views(table)}
    current, state, served = h.world.view(str(table)), status.get("state"), table.served
    if served and state == "failed" and table.policy.unaccepted(table.contents):
        assert "field_ids" in status["reason"], status
        served = False
    for view, seen in by_view.items():
        for login, held in _held(h, table).items():
            rows, expected = seen[login], table.expected(held) if served and view == current else []
            if pinned:
                rows, expected = projected(rows, ["id"]), projected(expected, ["id"])
            assert rows == expected, (view, login, rows, expected, status)
    assert status.get("serving", False) == bool(by_view[current][AUDITOR]), status

    copies = [copy for copy in h.world.copies() if copy.startswith(f"sales_{table.name}_")]
    views = [p for p in PREFIXES if table.name in h.world.relations(f"{p}sales")]
    if served:
        assert len(copies) == 1, copies
        if not table.closed:
            states = ("ready", "degraded") if pinned else (_state_when_served(table),)
            assert state in states, status
    elif not table.policy.in_scope:  # kept until it is purged, and status must say so
        assert state == ("retained" if copies or views else None), status
    elif table.contents:
        assert state == "failed", status
    elif pinned:
        assert (state, copies) == ("degraded", []), status
    else:
        assert (state, copies, views) == (None, [], []), status


def _state_when_served(table):
    """It is degraded if it lacks a column that no rule excludes by its present name."""
    shown = {label.partition(".")[0] for label in table.policy.shown(table.contents)}
    return "degraded" if table.contents.fields.keys() - shown - table.policy.excluded else "ready"

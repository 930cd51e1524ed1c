"""Steps that readers take, which get in Glueshift's way."""

from tests.guarantees.machine.history import AUDITOR, step


def _readable(h):
    return [
        (table, view)
        for table in h.tables
        for view in h.views(table)
        if h.readers.read(AUDITOR, view)
    ]


def _unlocked(h):
    return [(t, view) for t, view in _readable(h) if t.name not in h.transactions.tables]


@step(3, when=_unlocked, needs_stack=False)
def begin_transaction(h):
    table, view = h.pick(_unlocked(h))
    h.note("views locked", view)
    follows = table.policy.follows
    h.transactions.begin(table.name, view, follows and follows.table)


@step(2, when=lambda h: h.transactions.tables, needs_stack=False)
def end_transaction(h):
    h.note("views released", table := h.pick(h.transactions.tables))
    h.transactions.end(table)


@step(1, when=_readable, needs_stack=False)
def create_dependent_view(h):
    """Its owner sees all rows, and shares it with everyone."""
    table, view = h.pick(_readable(h))
    own = f"reports.view_{next(h.serials)}"
    h.note("dependent views", own, "on", view)
    h.readers.run(AUDITOR, f"CREATE VIEW {own} AS SELECT * FROM {view}")
    for user in h.users.values():
        h.readers.run(AUDITOR, f"GRANT SELECT ON {own} TO {user.name}")
    h.dependents[own] = table


@step(1, when=lambda h: h.dependents, needs_stack=False)
def drop_dependent_views(h):
    for own in h.dependents:
        h.readers.run(AUDITOR, f"DROP VIEW {own}")
    h.dependents.clear()

"""Steps that turn review on and off, and edit the lock file. Each is a deploy."""

from tests.guarantees.machine import deploys, lake
from tests.guarantees.machine.history import step


def _reviewed(h):
    return [table for table in h.tables if table.policy.review and table.contents]


def _waiting(h):
    return [table for table in _reviewed(h) if table.policy.waiting(table.contents)]


@step(2)
def switch_review(h):
    """The lock file stays, and has perhaps fallen behind the catalog."""
    on = not h.tables[0].policy.review
    deploys.update(h, h.tables[0], {}, everywhere={"review": next(h.serials) if on else None})


@step(3, when=_waiting)
def approve(h):
    """All that waits, or one column. A renamed Iceberg field may need its id accepted too."""
    table = h.pick(_waiting(h))
    policy, contents = table.policy, table.contents
    labels = policy.waiting(contents)
    labels = h.pick([labels, [h.pick(labels)]])
    lines = {label: contents.scalars[label] for label in ("id", *labels)}
    ids = {(n, contents.fields[n].id) for n in labels if contents.took_over(n)}
    accepted = policy.field_ids | h.pick([ids, set()])
    deploys.update(h, table, {"lock": policy.lock | lines, "field_ids": accepted})


@step(2, when=_reviewed)
def remove_lines(h):
    """One, or all of a table's. The model tells rows by their `id`, so that line goes last."""
    table = h.pick(_reviewed(h))
    lock, others = table.policy.lock, sorted(table.policy.lock.keys() - {"id"})
    gone = [h.pick(others)] if others and h.pick([True, True, False]) else lock
    deploys.update(h, table, {"lock": {n: kind for n, kind in lock.items() if n not in gone}})


@step(1, when=_reviewed)
def add_column_under_review(h):
    """Under a name that is new, or else as another type."""
    table = h.pick(_reviewed(h))
    kind = "bigint" if table.contents.kinds.get("note") == "string" else "string"
    lake.change(h, table, table.contents.dropping("note").adding("note", kind))

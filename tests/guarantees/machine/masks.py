"""Steps that mask columns, and that let some readers see them in clear."""

from tests.guarantees.contents import COLUMNS, PERSON
from tests.guarantees.grants import EVERY_TABLE, FOREVER, unmask_of, unmasked
from tests.guarantees.machine import access, deploys
from tests.guarantees.machine.history import AUDITOR, TERM, step
from tests.guarantees.masking import MASKS

MASKABLE = (*COLUMNS, f"{PERSON}.city")


def _masking(h):
    return [table for table in h.tables if table.policy.masks]


@step(2)
def add_mask(h):
    """On a column that readers get, if there is one. It may lift the column's exclusion instead."""
    table = h.pick([t for t in h.tables if t.name in h.transactions.tables] or h.tables)
    shown = table.policy.shown(table.contents) if table.contents else ()
    name = h.pick([name for name in MASKABLE if name in (*shown, "ssn")])
    masks = table.policy.masks | {name: h.pick(MASKS)}
    deploys.update(h, table, {"masks": masks, "excluded": table.policy.excluded - {name}})


@step(2, when=_masking)
def change_or_remove_mask(h):
    table = h.pick(_masking(h))
    masks = dict(table.policy.masks)
    old = masks.pop(name := h.pick(sorted(masks)))
    if h.pick([True, True, False]):
        masks[name] = h.pick([mask for mask in MASKS if mask != old])
    deploys.update(h, table, {"masks": masks})


@step(2)
def grant_unmask(h):
    table = h.pick(_masking(h) or h.tables)
    name = h.pick([*sorted(table.policy.masks) * 3, h.pick(MASKABLE)])
    expiry = h.pick([None, FOREVER, h.grants.now + TERM])
    scope = h.pick([table, table, EVERY_TABLE])
    access.give(h, access.some_holder(h), scope, unmask_of(name), expiry)


def _unmasks(h):
    return [key for key in h.grants.expiries if unmasked([key[2]]) and key[0] != h.users[AUDITOR]]


@step(1, when=_unmasks)
def revoke_unmask(h):
    access.take(h, *h.pick(_unmasks(h)))

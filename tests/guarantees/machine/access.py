"""Steps that change who may read: grants, groups, names and closed tables."""

from dataclasses import replace

import pytest

from glueshift.errors import InvalidInputError
from glueshift.text import iso_time
from tests.guarantees.grants import ALL_ROWS, FOREVER
from tests.guarantees.machine.history import AUDITOR, GROUP, step

_TERM = 1800
_VALUES = ("1", "2", "3", None)  # None: all rows, or for a revoke whatever is held


def _user(h):
    return h.pick([user for user in h.users.values() if user.login != AUDITOR])


def _holder(h):
    return h.pick([_user(h), _user(h), GROUP])


@step(3)
def grant(h):
    give(h, _holder(h), h.pick(h.tables), h.pick(_VALUES), h.pick([None, None, FOREVER]))


@step(2)
def grant_for_a_while(h):
    give(h, _holder(h), h.pick(h.tables), h.pick(_VALUES), h.grants.now + _TERM)


@step(1, when=lambda h: h.grants.expired())
def grant_after_expiry(h):
    _ask_for(h, h.pick(h.grants.expired()), None)


def give(h, holder, table, value, expiry=None):
    conditions = ALL_ROWS
    if value:
        conditions = frozenset({(c, value) for c in table.policy.filters} or {(None, table.name)})
    _ask_for(h, (holder, str(table), conditions), expiry)


def _ask_for(h, key, expiry):
    holder, table, conditions = key
    if holder not in (GROUP, *h.users.values()):  # a name that its user no longer has
        key = (holder := h.users[holder.login], table, conditions)
    payload = holder.payload | {"table": table}
    if conditions:
        ((column, value),) = conditions
        payload |= {"record_types": [value], "record_type_column": column or "(table name)"}
    else:
        payload["all_rows"] = True
    if expiry:
        lasts = expiry - h.grants.now
        payload["expires_at"] = "never" if expiry == FOREVER else iso_time(h.world.clock() + lasts)
    if expiry is None and key in h.grants.expired():
        h.note("renewals refused", payload)
        with pytest.raises(InvalidInputError, match="never"):
            h.world.ask("grant", **payload)
    else:
        h.note("grants made", payload)
        h.world.ask("grant", **payload)
        h.grants.grant(key, expiry)


@step(3)
def revoke(h):
    holder, table, value = _holder(h), str(h.pick(h.tables)), h.pick([*_VALUES, None])
    h.note("revokes", holder, table, value)
    rows = {"record_types": [value]} if value else {}
    h.world.ask("revoke", **holder.payload, table=table, **rows)
    h.grants.revoke(holder, table, value)


@step(1)
def join_group(h):
    join(h, _user(h))


def join(h, user):
    h.note("members added", user)
    h.world.ask("group_add", group=GROUP.name, users=[user.name])
    h.grants.join(user, GROUP)


@step(1)
def leave_group(h):
    h.note("members removed", user := _user(h))
    h.world.ask("group_remove", group=GROUP.name, users=[user.name])
    h.grants.leave(user, GROUP)


@step(3, needs_stack=False)
def rename_user(h):
    """To another name, or back."""
    user = h.pick([user for user in h.users.values() if user.name != user.login] or [_user(h)])
    name = user.login if user.name != user.login else f"{user.login}_smith"
    h.note("users renamed", user.name, name)
    h.readers.run(None, f"ALTER USER {user.name} RENAME TO {name}")
    h.users[user.login] = replace(user, name=name)


@step(1)
def close_table(h):
    _set_closed(h, h.pick(h.tables), "close")


@step(4, when=lambda h: any(table.closed for table in h.tables))
def reopen_table(h):
    _set_closed(h, h.pick([table for table in h.tables if table.closed]), "reopen")


def _set_closed(h, table, action):
    h.note("closures changed", action, table)
    h.world.ask(action, table=str(table))
    h.world.deployment.sync.invoke({"action": "closures"})
    table.closed = action == "close"

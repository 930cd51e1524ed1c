"""Steps in Redshift's own roles and groups, which count only once they are mirrored."""

from tests.guarantees.machine.history import DB_GROUP, MIRRORED, ROLE, SENIOR_ROLE, step


def create(h):
    """At first, ana holds one role only through the other."""
    for role in (ROLE, SENIOR_ROLE):
        h.readers.run(None, f"CREATE ROLE {role.name}")
    h.readers.run(None, f"CREATE GROUP {DB_GROUP.name}")
    _switch(h, SENIOR_ROLE, ROLE)
    _switch(h, "ana", SENIOR_ROLE)
    _switch(h, "bo", DB_GROUP)


@step(2, needs_stack=False)
def change_roles_in_redshift(h):
    user = h.some_user().login
    _switch(h, *h.pick([(user, ROLE), (user, SENIOR_ROLE), (user, DB_GROUP), (SENIOR_ROLE, ROLE)]))


@step(2)
def sync_roles(h):
    h.world.ask("roles_sync")
    for holder in MIRRORED:
        h.grants.mirror(holder, h.members(holder))


def _switch(h, who, holder):
    """Gives a role or a group to a login or another role, or takes it back."""
    had = (who, holder) in h.directory.given
    name = h.users[who].name if who in h.users else f"ROLE {who.name}"
    if holder == DB_GROUP:
        statement = f"ALTER GROUP {holder.name} {'DROP' if had else 'ADD'} USER {name}"
    elif had:
        statement = f"REVOKE ROLE {holder.name} FROM {name}"
    else:
        statement = f"GRANT ROLE {holder.name} TO {name}"
    h.note("changes of roles and groups", statement)
    h.readers.run(None, statement)
    h.directory.given ^= {(who, holder)}

"""Changes to the members of our own groups. Each runs inside `Store.writing`."""

from glueshift.access import mirror, replies
from glueshift.access.checks import (
    Holders,
    hinted,
    rename_notes,
)
from glueshift.access.model import (
    Attribution,
    Group,
    Joined,
    Left,
    Membership,
    Selection,
    near_match,
)
from glueshift.access.store import Store


def add_members(
    store: Store, by: Attribution, group: Group, names: tuple[str, ...]
) -> replies.GroupAddReply:
    holders = Holders(store)
    wanted = [Membership(holders.users.find(name), group) for name in dict.fromkeys(names)]
    holders.admit(group)
    members = set(store.members(Selection(group=group.name)))
    joined = [member for member in wanted if member not in members]
    notes = []
    if group.name not in holders.groups:
        notes.append(f"{group.name!r} is a new group.{near_match(group.name, holders.groups)}")
    mirror.commit(store, by, list(map(Joined, joined)), [member.user for member in wanted])
    return {"added": [member.user.name for member in joined], "notes": notes}


def remove_members(
    store: Store, by: Attribution, group: Group, names: tuple[str, ...]
) -> replies.GroupRemoveReply:
    holders, members = Holders(store), store.members(Selection(group=group.name))
    holders.require_known(group)
    users, inside = holders.users, {member.user.name for member in members}
    # By id too, or a membership under an earlier name would return with that name.
    leaving, leaving_ids = set(names), set(map(users.ids.get, names))
    left = [m for m in members if m.user.name in leaving or m.user.id in leaving_ids]
    found = inside | {users.renamed_to(member.user) for member in left}
    strangers = [users.find(name).name for name in names if name not in found]
    store.record(list(map(Left, left)), by)
    notes = hinted({name: f"{name!r} was not in {group.name!r}." for name in strangers}, inside)
    return {
        "removed": sorted({member.user.name for member in left}),
        "notes": notes + rename_notes((member.user for member in left), users),
    }

"""The model's permissions: who holds what, and until when. It imports nothing it checks."""

from collections import defaultdict
from dataclasses import dataclass, field

# A grant opens the rows that meet all of its conditions, each a (column, value).
ALL_ROWS = frozenset()
FOREVER = float("inf")


@dataclass(frozen=True)
class User:
    """What a user holds counts only while they have the name that it was given under."""

    login: str  # their first name, which stands for their id
    name: str

    @property
    def payload(self):
        return {"user": self.name}

    def covers(self, holder):
        return isinstance(holder, User) and holder.login == self.login


@dataclass(frozen=True)
class Group:
    name: str

    @property
    def payload(self):
        return {"group": self.name}

    def covers(self, holder):
        return holder == self


@dataclass
class Grants:
    now: float = 0
    expiries: dict[tuple, float] = field(default_factory=dict)  # by (holder, table, conditions)
    members: dict[Group, set[User]] = field(default_factory=lambda: defaultdict(set))

    def expired(self):
        return [key for key, expiry in self.expiries.items() if expiry <= self.now]

    def grant(self, key, expiry=None):
        """With no expiry given, one that is there stays."""
        self.expiries[key] = expiry or self.expiries.get(key, FOREVER)

    def revoke(self, holder, table, value=None):
        for key in list(self.expiries):
            owner, of, conditions = key
            if holder.covers(owner) and of == table and value in (None, *dict(conditions).values()):
                del self.expiries[key]

    def join(self, user, group):
        self.members[group].add(user)

    def leave(self, user, group):
        self.members[group] = {one for one in self.members[group] if not user.covers(one)}

    def held(self, user, table):
        """The conditions of each grant that counts for the user now."""
        holders = {user, *(group for group, members in self.members.items() if user in members)}
        return [
            conditions
            for (holder, of, conditions), expiry in self.expiries.items()
            if holder in holders and of == table and expiry > self.now
        ]

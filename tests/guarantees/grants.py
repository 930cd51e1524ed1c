"""The model's permissions: who holds what, and until when. It imports nothing it checks."""

from collections import defaultdict
from dataclasses import dataclass, field

# A grant opens the rows that meet all of its conditions, each a (column, value).
ALL_ROWS = frozenset()
ANY = None  # as a condition's value
FOREVER = float("inf")
EVERY_TABLE = "sales.*"
_UNMASK = "(unmask)"  # in place of a column, so no row meets it


def unmask_of(name):
    return frozenset({(_UNMASK, name)})


def unmasked(held):
    """The names that these grants unmask."""
    return {name for conditions in held for column, name in conditions if column == _UNMASK}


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
    """Any holder of several users. Only one of the kind "group" is Glueshift's own."""

    name: str | None
    kind: str = "group"

    @property
    def payload(self):
        return {self.kind: self.name or True}

    def covers(self, holder):
        return holder == self


EVERYONE = Group(None, "everyone")


@dataclass
class Directory:
    """Redshift's own roles and groups. Every user of the model holds the reader role."""

    given: set[tuple] = field(default_factory=set)  # (a login or a role, the role or group it has)

    def has(self, who, holder):
        return holder == EVERYONE or any(
            theirs == holder or self.has(theirs, holder) for one, theirs in self.given if one == who
        )


@dataclass
class Grants:
    now: float = 0
    expiries: dict[tuple, float] = field(default_factory=dict)  # by (holder, table, conditions)
    members: dict[Group, dict[User, float]] = field(default_factory=lambda: defaultdict(dict))
    departed: set[str] = field(default_factory=set)  # the logins that no mirror lets in

    def expired(self):
        return [key for key, expiry in self.expiries.items() if expiry <= self.now]

    def ends(self):
        """Every moment at which a grant or a membership runs out."""
        memberships = [end for members in self.members.values() for end in members.values()]
        return sorted([*self.expiries.values(), *memberships])

    def grant(self, key, expiry=None):
        """With no expiry given, one that is there stays."""
        self.expiries[key] = expiry or self.expiries.get(key, FOREVER)
        if not unmasked([key[2]]):
            self._admit(key[0])

    def revoke(self, holder, table, chosen=lambda conditions: True):
        keys = [k for k in self.expiries if holder.covers(k[0]) and k[1] == table and chosen(k[2])]
        return [self.expiries.pop(key) for key in keys]

    def join(self, user, group, expiry=None):
        self.members[group][user] = expiry or self.members[group].get(user, FOREVER)
        self._admit(user)

    def _admit(self, holder):
        """A user who is given rows or a group joins everyone at once, under their present name."""
        if isinstance(holder, User):
            self.members[EVERYONE][holder] = FOREVER
            self.departed.discard(holder.login)

    def offboard(self, user):
        self.expiries = {key: end for key, end in self.expiries.items() if not user.covers(key[0])}
        for group in self.members:
            self.leave(user, group)
        self.departed.add(user.login)

    def leave(self, user, group):
        members = self.members[group]
        self.members[group] = {one: end for one, end in members.items() if not user.covers(one)}

    def mirror(self, holder, users):
        self.members[holder] = {user: FOREVER for user in users if user.login not in self.departed}

    def granting(self, table):
        """The holders that have a grant on the table which has not expired."""
        return {
            who for (who, of, _), end in self.expiries.items() if of == table and end > self.now
        }

    def on(self, table):
        """The conditions of each grant on the table that has not expired, whoever holds it."""
        live = (key for key, end in self.expiries.items() if end > self.now)
        return [conditions for _, of, conditions in live if of in (table, EVERY_TABLE)]

    def held(self, user, table):
        """The conditions of each grant that counts for the user now."""
        groups = (group for group, ends in self.members.items() if ends.get(user, 0) > self.now)
        holders = {user, *groups}
        return [
            conditions
            for (holder, of, conditions), expiry in self.expiries.items()
            if holder in holders and of in (table, EVERY_TABLE) and expiry > self.now
        ]

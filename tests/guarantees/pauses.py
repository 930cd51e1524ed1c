"""The model's pauses. It imports nothing it checks."""

from dataclasses import dataclass, field

from tests.guarantees.grants import EVERY_TABLE


@dataclass
class Pauses:
    ends: dict[str, float] = field(default_factory=dict)  # by table, or for every table
    # A table that leaves `status` takes its own pause with it, and the model cannot tell when.
    doubtful: set[str] = field(default_factory=set)

    def begin(self, scope, end):
        self.ends[scope] = end
        self.doubtful.discard(scope)

    def resume(self, scope):
        self.ends = {one: end for one, end in self.ends.items() if scope not in (one, EVERY_TABLE)}

    def running(self, now):
        return [scope for scope, end in self.ends.items() if end > now]

    def hold(self, table, now):
        return bool({table, EVERY_TABLE} & set(self.running(now)) - self.doubtful)

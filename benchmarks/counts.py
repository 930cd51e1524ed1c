"""What Redshift is asked to do. These are ordinary tests too."""

from collections.abc import Iterator

from benchmarks.rig import Figure, fresh
from glueshift_sandbox.sandbox import Sandbox
from tests.sync import costs


def counts(sandbox: Sandbox) -> Iterator[Figure]:
    with fresh(sandbox) as world:
        world.deploy()
        first, further, refresh = costs.statements_sent(world)
        yield Figure("Statements for a refresh", str(refresh), "at most 3", refresh <= 3)
        yield Figure(
            "Statements for a first build",
            f"{first} for a database's first table, then {further}",
            "at most 12",
            first <= 12,
        )
        idle, repeat = costs.connections_opened(world)
        yield Figure(
            "Connections for an idle sweep; for a repeated message",
            f"{idle}; {repeat}",
            "0",
            idle == repeat == 0,
        )
        order = costs.refreshes_after_a_burst(world)
        yield Figure(
            "1,000 events for a table during its refresh",
            f"refreshes, in order: {', '.join(order)}",
            "one more, and no other table held up",
            order == ["orders", "quiet", "orders"],
        )

"""Random histories of the catalog, the configuration and the grants, with every kind of mishap.

For a longer run that prints its counts:

    GLUESHIFT_STEPS=10000 GLUESHIFT_SEED=1 pytest -s tests/guarantees/test_state_machine.py
"""

import itertools
import json
import os
import sys
from collections import Counter
from dataclasses import replace

from hypothesis import HealthCheck, Phase, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from glueshift_sandbox.fifo import VISIBILITY
from tests.guarantees.crashing import dying_after
from tests.guarantees.model import ALL_ROWS, COLUMNS, TYPES, Contents, Table
from tests.guarantees.readers import Readers
from tests.world import World

STEPS = int(os.environ.get("GLUESHIFT_STEPS", "150"))
SEED = int(os.environ.get("GLUESHIFT_SEED", "0"))
HISTORY_LENGTH = 50

GRACE, MAX_AGE = 3600, 24 * 3600
TABLES = ("orders", "returns")
USERS = ("ana", "bo")
AUDITOR = "cy"  # always has all rows
FIRST_COLUMNS = {"region": "string", "dept": "bigint", "ssn": "string"}

tables = st.sampled_from(TABLES)
users = st.sampled_from(USERS)
columns = st.sampled_from(COLUMNS)
types = st.sampled_from(list(TYPES))
values = st.sampled_from(["1", "2", "3"])
fates = st.sampled_from(["delivered", "delivered", "delayed", "lost"])
spans = st.sampled_from(range(1, 21))
# What the workers do straight after a change: everything, nothing, or die after so many effects.
sequels = st.sampled_from(["drain", "wait"]) | spans
policy_changes = st.one_of(
    st.tuples(st.just("excluded"), st.frozensets(columns, max_size=2)),
    st.tuples(st.just("record_type_column"), st.sampled_from(["dept", "region", None])),
    st.tuples(st.just("storage"), st.sampled_from(["table", "materialized_view"])),
    st.tuples(st.just("in_scope"), st.booleans()),
)


class Lake(RuleBasedStateMachine):
    def __init__(self, sandbox, steps, counts):
        super().__init__()
        self.sandbox, self.steps, self.counts = sandbox, steps, counts
        self.readers = None

    @initialize(salt=st.integers(0, 2**32))
    def start(self, salt):
        assume(salt)  # Hypothesis's first history, all zeros, would be one step over and over
        self.sandbox.reset()
        self.world = World(self.sandbox)
        self.converged_at = self.steps.total()
        self.tables = {name: Table(name) for name in TABLES}
        self.serials = itertools.count(1)
        self.delayed, self.delivered = [], []
        self._roll_out()
        self.world.users(*USERS, AUDITOR)
        self.readers = Readers(self.world, *USERS, AUDITOR)
        for table in self.tables.values():
            self._grant(table, AUDITOR, None)
            self._grant(table, "ana", "1")
        self._change(self.tables["orders"], FIRST_COLUMNS, "delivered", "drain", create=True)
        self.counts["histories"] += 1

    def teardown(self):
        if self.readers is None:
            return
        try:
            if sys.exc_info()[0] is None:
                self._converge()
        finally:
            self.readers.close()

    # The catalog

    @rule(name=tables, fate=fates, sequel=sequels)
    def create_or_delete(self, name, fate, sequel):
        table = self.tables[name]
        self.steps["delete" if table.contents else "create"] += 1
        if table.contents:
            self._delete(table, fate, sequel)
        else:
            self._change(table, FIRST_COLUMNS, fate, sequel, create=True)

    @rule(name=tables, fate=fates, sequel=sequels)
    def re_create(self, name, fate, sequel):
        table = self._existing(name, "re-create")
        if table:
            self._delete(table, fate, "wait")
            self._change(table, FIRST_COLUMNS, fate, sequel, create=True)

    @rule(name=tables, fate=fates, sequel=sequels)
    def rewrite_data(self, name, fate, sequel):
        if table := self._existing(name, "rewrite data"):
            self._change(table, table.columns, fate, sequel)

    @rule(name=tables, column=columns, kind=types, fate=fates, sequel=sequels)
    def add_retype_or_drop_column(self, name, column, kind, fate, sequel):
        table = self.tables[name]
        old = table.contents and table.columns.get(column)
        verb = "add" if not old else "drop" if old == kind else "retype"
        if self._existing(name, f"{verb} column"):
            changed = table.columns | {column: kind}
            if verb == "drop":
                del changed[column]
            self._change(table, changed, fate, sequel)

    @rule(name=tables, pair=st.permutations(COLUMNS), fate=fates, sequel=sequels)
    def rename_columns(self, name, pair, fate, sequel):
        """Two names trade places, which is a plain rename if the table has only one of them."""
        if table := self._existing(name, "rename columns"):
            names = {pair[0]: pair[1], pair[1]: pair[0]}
            renamed = {names.get(column, column): kind for column, kind in table.columns.items()}
            self._change(table, renamed, fate, sequel)

    def _existing(self, name, step):
        """The table; or None, having created it in place of the step."""
        table = self.tables[name]
        self.steps[step if table.contents else "create"] += 1
        if table.contents:
            return table
        self._change(table, FIRST_COLUMNS, "delivered", "drain", create=True)
        return None

    def _change(self, table, columns, fate, sequel, create=False):
        table.contents = contents = Contents.make(columns, next(self.serials))
        table.history.append(contents)
        rows = [tuple(row.values()) for row in contents.rows]
        with self.world.holding_events() as events:
            send = self.world.create if create else self.world.update
            send(f"sales.{table.name}", contents.columns, rows, settle=False)
        self._dispatch(events, fate, sequel)

    def _delete(self, table, fate, sequel):
        table.contents = None
        with self.world.holding_events() as events:
            self.world.delete(f"sales.{table.name}", settle=False)
        self._dispatch(events, fate, sequel)

    # Events

    def _dispatch(self, events, fate, sequel):
        self.counts["events raised"] += len(events)
        if fate == "lost":
            self.counts["events lost"] += len(events)
        for event in events:
            numbered = (next(self.serials), event)
            if fate == "delivered":
                self._deliver(numbered)
            elif fate == "delayed":
                self.delayed.append(numbered)
        self._follow(sequel)

    def _deliver(self, numbered):
        self.counts["events reordered"] += any(n > numbered[0] for n, _ in self.delivered)
        self.delivered.append(numbered)
        self.sandbox.deliver(numbered[1])

    @precondition(lambda self: self.delayed)
    @rule(which=st.integers(0, 9), sequel=sequels)
    def deliver_late(self, which, sequel):
        self.steps["late event"] += 1
        self._deliver(self.delayed.pop(which % len(self.delayed)))
        self._follow(sequel)

    @rule(which=st.integers(0, 30), sequel=sequels)
    def deliver_again(self, which, sequel):
        self.steps["repeated event"] += 1
        self.counts["events repeated"] += 1
        self.sandbox.deliver(self.delivered[which % len(self.delivered)][1])
        self._follow(sequel)

    # The administrator

    @rule(name=tables, change=policy_changes, sequel=sequels)
    def deploy(self, name, change, sequel):
        self.steps["deploy"] += 1
        table = self.tables[name]
        table.policies.append(replace(table.policy, **dict([change])))
        self._roll_out()
        self._follow(sequel)

    def _roll_out(self):
        outside = [f"sales.{t.name}" for t in self.tables.values() if not t.policy.in_scope]
        sync = f'delete_grace = "{GRACE}s"\nmax_age = "{MAX_AGE}s"\n'
        sync += f"exclude = {json.dumps(outside)}" if outside else ""
        rules = "".join(table.policy.rule(table.name) for table in self.tables.values())
        self.world.deploy(rules, sync, settle=False)
        self._bind_policies()

    @rule(name=tables, user=users, value=values | st.none())
    def grant(self, name, user, value):
        self.steps["grant"] += 1
        table = self.tables[name]
        self._grant(table, user, value if table.policy.in_scope else None)

    def _grant(self, table, user, value):
        column = table.policy.record_type_column
        record_types = [] if value is None else [value if column else table.name]
        self.world.grant(user, *record_types, table=f"sales.{table.name}")
        held = table.grants.setdefault(user, set())
        held.add((column, *record_types) if record_types else ALL_ROWS)

    @rule(name=tables, user=users, value=values | st.none())
    def revoke(self, name, user, value):
        self.steps["revoke"] += 1
        self.world.revoke(user, *filter(None, [value]), table=f"sales.{name}")
        grants = self.tables[name].grants
        grants[user] = {held for held in grants.get(user, ()) if value not in (None, held[1])}

    # The machinery

    def _follow(self, sequel):
        if sequel == "drain":
            self._drain()
        elif sequel != "wait":
            with dying_after(sequel) as life:
                while self._work_once():
                    pass
            self.counts["crashes"] += life.over

    def _drain(self):
        self.nobody_sees_too_much()
        while self._work_once():
            pass

    def _work_once(self):
        deployment = self.world.deployment
        message = deployment.queue.receive()
        if message is None:
            return False
        assert deployment.sync.invoke(message.as_event()) == {"batchItemFailures": []}
        deployment.queue.delete(message)
        self.counts["messages handled"] += 1
        return True

    def _bind_policies(self):
        """From here on, only the deployed configuration may explain what a reader sees."""
        for table in self.tables.values():
            del table.policies[:-1]

    def _sweep(self):
        reply = self.world.sweep(settle=False)
        assert reply["complete"]
        assert reply["problems"] == []

    @precondition(lambda self: len(self.world.deployment.queue))
    @rule()
    def work(self):
        self.steps["worker step"] += 1
        self._work_once()

    @precondition(lambda self: len(self.world.deployment.queue))
    @rule(span=spans)
    def crash_worker(self, span):
        self.steps["dying worker"] += 1
        self._follow(span)

    @rule(span=st.none() | st.integers(1, 8), sequel=sequels)
    def sweep(self, span, sequel):
        self.steps["sweep"] += 1
        with dying_after(span or sys.maxsize) as life:
            self._sweep()
        self.counts["crashes"] += life.over
        self._follow(sequel)

    @rule(seconds=st.sampled_from([VISIBILITY + 1, 60, GRACE + 1, MAX_AGE + 1]))
    def wait(self, seconds):
        self.steps["time passes"] += 1
        self.world.clock.advance(seconds)

    @rule()
    def lose_ledger(self):
        self.steps["lost ledger"] += 1
        dynamodb = self.sandbox.client("dynamodb")
        ledger = self.world.deployment.environ["GLUESHIFT_LEDGER"]
        for item in dynamodb.scan(TableName=ledger)["Items"]:
            dynamodb.delete_item(TableName=ledger, Key={k: item[k] for k in ("database", "table")})

    # The guarantees

    def _seen(self, table):
        everyone = (*USERS, AUDITOR)
        self.counts["reader queries checked"] += len(everyone)
        seen = {user: self.readers.rows(user, f"sales.{table.name}") or [] for user in everyone}
        self.counts["reader queries with rows"] += sum(map(bool, seen.values()))
        return seen

    @invariant()
    def nobody_sees_too_much(self):
        for table in self.tables.values():
            table.check(self._seen(table))
        assert self.readers.back_doors(AUDITOR) == []

    @precondition(lambda self: self.steps.total() > self.converged_at + 10)  # let trouble pile up
    @rule()
    def converge(self):
        self.converged_at = self.steps.total()
        self.steps["convergence"] += 1
        self._converge()

    def _converge(self):
        """A sweep notices what is gone; by max_age the grace is over and every copy is due."""
        for seconds in (VISIBILITY + 1, MAX_AGE):
            self.world.clock.advance(seconds)
            self._sweep()
            self._drain()
        assert len(self.world.deployment.queue) == 0
        statuses, copies = self.world.statuses(), self.world.copies()
        views = self.world.relations("secure_sales")
        for table in self.tables.values():
            seen = self._seen(table)
            assert seen == {user: table.expected(user) for user in seen}, (table, statuses)
            state = statuses.get(f"sales.{table.name}", {}).get("state")
            own = [copy for copy in copies if copy.startswith(f"sales_{table.name}_")]
            objects = len(own) + views.count(table.name)
            if table.served:
                assert (state, len(own)) == ("ready", 1)
            elif not table.policy.in_scope:  # kept until it is purged, and status must say so
                assert state == ("retained" if objects else None)
            elif table.contents:
                assert state == "failed"
            else:
                assert (state, objects) == (None, 0)
        self.counts["convergence checks"] += 1


def test_no_history_leaks_and_every_history_converges(world):
    steps, counts = Counter(), Counter()
    mishaps = ("events lost", "events repeated", "events reordered", "crashes")
    for batch in range(10 + STEPS // HISTORY_LENGTH):
        missing = max(0, STEPS - steps.total())
        if not missing and all(counts[what] for what in mishaps):
            break
        run_state_machine_as_test(
            seed(f"{SEED}.{batch}")(lambda: Lake(world.sandbox, steps, counts)),
            settings=settings(
                max_examples=min(9, max(2, missing // HISTORY_LENGTH)),
                stateful_step_count=HISTORY_LENGTH,
                phases=[Phase.generate],  # each try at shrinking would take seconds
                suppress_health_check=list(HealthCheck),
            ),
        )

    print(f"\nseed {SEED}\n{steps.total():>8} steps")
    print(*(f"{count:>8}   {kind}" for kind, count in steps.most_common()), sep="\n")
    print(*(f"{count:>8} {what}" for what, count in sorted(counts.items())), sep="\n")
    assert steps.total() >= STEPS
    assert all(counts[what] for what in (*mishaps, "reader queries with rows")), counts

"""`doctor --live`: a scratch table and its child go through the code that serves every other.

The command owns the table's files, and this function has no right on the lake. So the proof comes
in stages, between which the command adds a file.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from glueshift.access.actions import perform
from glueshift.access.store import Store
from glueshift.catalog.lookup import SourceColumn, SourceTable
from glueshift.catalog.types import parse_type
from glueshift.config import Config, parse_config
from glueshift.config.policy import MATERIALIZED_VIEW, Policy
from glueshift.config.settings import PROBE_CHILD
from glueshift.doctor.findings import Finding, fault, run_checks
from glueshift.doctor.leaks import HIDDEN, try_guarded, try_unguarded
from glueshift.doctor.usage import missing_usage
from glueshift.doctor.verdicts import Assumption, version_in
from glueshift.errors import GlueshiftError, PermanentError
from glueshift.object_names import Relation
from glueshift.planning.desired import Goal, Remove, Serve, State, desire
from glueshift.planning.existing import Copy
from glueshift.planning.planner import Freshness, Target
from glueshift.protection import Restrictions
from glueshift.row_filter import Parent, RowFilter
from glueshift.table_names import TableName
from glueshift.text import counted
from glueshift.warehouse.connection import Connection
from glueshift.warehouse.credentials import Login, Secret
from glueshift.warehouse.inspection import inspect
from glueshift.warehouse.reconciler import Done, Reconciler, TimeLeft
from glueshift.warehouse.sql import Sql, identifier, literal, relation

STAGES = ("begin", "finish", "measure", "combine", "clean")
_PROOF_COLUMNS = {"id": "int", "region": "string", "code": "string"}
COLUMNS = _PROOF_COLUMNS | {"sold_on": "date", "quantity": "tinyint"}
FIRST_FILE = f"1,EU,1,2024-01-01,1\n2,US,{HIDDEN},2024-01-02,1\n3,EU,3,2024-01-03,1\n"
SECOND_FILE = "4,EU,4,2024-01-04,1\n5,US,5,2024-01-05,1\n"
_INCREMENTAL = 1  # https://docs.aws.amazon.com/redshift/latest/dg/r_SVV_MV_INFO.html
_FIRST_IDS, _ALL_IDS = [1, 3], [1, 3, 4]
_BY_REGION = Restrictions(RowFilter.of("region"))
_PAIRS_RULE = '[[tables]]\nmatch = "*.*"\nrecord_type_columns = ["region", "code"]'
_SECONDS = 60
_REMEDY = "Grant nobody access until this passes. Fix what the other checks report first."


@dataclass(frozen=True)
class _Password(Secret):
    """A login that is stored nowhere."""

    password: str = field(default="", repr=False)

    def logins(self) -> Iterator[Login]:
        yield Login(self.user or "", self.password)


@dataclass(frozen=True)
class Probe:
    table: TableName  # its name is also that of the throw-away user
    storage: str
    config: Config
    admin: Connection
    admin_secret: Secret
    reconciler: Reconciler  # as the sync user
    store: Store  # as the permissions user
    request_id: str
    time_left: TimeLeft

    def run(self, stage: str) -> dict[str, Any]:
        stages: dict[str, Callable[[], Iterator[Finding]]] = {
            "begin": self._begin,
            "finish": self._finish,
            "measure": self._measure,
            "combine": self._combine,
            "clean": self._clean,
        }
        self.admin.set_timeout(_SECONDS)
        reply: dict[str, Any] = {"findings": run_checks({"live": stages[stage]})}
        if stage == "begin":
            with suppress(GlueshiftError):
                reply["version"] = version_in(self.admin.run("probe_version")[0][0])
        return reply

    def _begin(self) -> Iterator[Finding]:
        yield (listed := self._catalog_query())
        if listed.level != "ok":
            return
        self._serve(self._policy)
        with self._reader("create_user") as reader:
            self.store.writing(lambda: self.store.confer_role([self._user]))
            first = self._sees(reader, [], "With no grant")
            if first.level != "ok":
                yield first
                return
            yield first.on(Assumption.LOCAL_USAGE)
            if self.storage == MATERIALIZED_VIEW:
                what = "The reader needs no USAGE on the external schema."
                yield Finding("ok", what).on(Assumption.EXTERNAL_USAGE)
            self._ask(
                "grant", table=str(self.table), record_types=["EU"], record_type_column="region"
            )
            yield self._sees(reader, _FIRST_IDS, "After a grant")
            # The sync user owns the view and can be granted nothing, so it is the other user.
            yield self._sees(self.reconciler.connection, [], "As another user")
            yield from self._refusals(reader)
            yield self._visible_locks(reader)
            yield try_unguarded(reader, self._view)

    def _finish(self) -> Iterator[Finding]:
        with self._reader("set_password") as reader:
            self._serve(self._policy)
            yield self._sees(reader, _ALL_IDS, "After a refresh")
            yield from self._guard(reader)
            switched = replace(self._policy, sort_key=("id",))
            yield self._serves(
                reader, switched, "After a switch to a new copy", Assumption.VIEW_SWITCH
            )
            self._serve(
                replace(
                    self._policy, restrictions=replace(_BY_REGION, excluded=frozenset({"code"}))
                )
            )
            yield self._sees(reader, _ALL_IDS, "After a change of columns")
            self._ask("revoke", table=str(self.table))
            yield self._sees(reader, [], "After a revoke")
        old_id = self._user_id()
        self._drop_user()
        with self._reader("create_user"):
            if self._user_id() == old_id:
                yield Finding(
                    "warning",
                    "A re-created user got the old id, and would inherit any grants left behind.",
                    "Run `glueshift offboard` before every DROP USER.",
                ).on(Assumption.NEW_USER_ID)
            else:
                yield Finding("ok", "A dropped and re-created user gets a new id.").on(
                    Assumption.NEW_USER_ID
                )

    def _guard(self, reader: Connection) -> Iterator[Finding]:
        guarded = replace(self._policy, restrictions=replace(_BY_REGION, guarded=True))
        yield from self._guards(reader, guarded, "a guarded view", Assumption.GUARDED_JOIN)

    def _guards(
        self, reader: Connection, policy: Policy, view: str, assumption: Assumption
    ) -> Iterator[Finding]:
        yield (served := self._serves(reader, policy, f"On {view}", assumption))
        if served.level == "ok":
            yield self._sees(self.reconciler.connection, [], f"As another user of {view}")
            for finding in try_guarded(reader, self._view, view):
                yield finding.on(Assumption.GUARDED_CASE)

    def _combine(self) -> Iterator[Finding]:
        """A filter of two columns, and a child of the same rows that follows it by a text key."""
        child = replace(self, table=child_of(self.table))
        pairs = Restrictions(RowFilter.of("region", "code"))
        follows = Restrictions(RowFilter(("code",), Parent(self.table, "code")))
        own = replace(self._policy, restrictions=pairs, followed=frozenset({"code"}))
        childs = replace(self._policy, restrictions=follows)
        tables = (
            (self, own, "a table with two filter columns", Assumption.SEVERAL_COLUMNS),
            (child, childs, "a child table", Assumption.CHILD_TABLE),
        )

        def grant(*any_of: str, **where: str) -> None:
            values = {name: [value] for name, value in where.items()}
            self._ask("grant", _PAIRS_RULE, table=str(self.table), where=values, any=[*any_of])

        def both_show(ids: list[int], when: str, to: Connection) -> Iterator[Finding]:
            for probe, _, what, assumption in tables:
                yield probe._sees(to, ids, f"{when}, on {what}", assumption)

        with self._reader("set_password") as reader:
            self.store.writing(lambda: self.store.confer_role([self._user]))
            for probe, policy, what, assumption in tables:
                yield (served := probe._serves(reader, policy, f"On {what}", assumption, []))
                if served.level != "ok":
                    return
            # Row 3 is (EU, 3), which these two must not add up to.
            grant(region="EU", code="1")
            grant(region="US", code="3")
            yield from both_show([1], "After two grants", reader)
            grant("code", region="EU")
            yield from both_show(_ALL_IDS, "After a grant of any value", reader)
            yield from both_show([], "As another user", self.reconciler.connection)
            for probe, policy, what, assumption in tables:
                # The sort key makes a new copy, so the child's key view is replaced under it.
                guarded = replace(policy.restrictions, guarded=True)
                rebuilt = replace(policy, restrictions=guarded, sort_key=("id",))
                yield from probe._guards(reader, rebuilt, f"the guarded view of {what}", assumption)
            self._ask("revoke", table=str(self.table))
            yield from both_show([], "After a revoke", reader)

    def _measure(self) -> Iterator[Finding]:
        """What bears on cost and on forecasts, and not on who sees what."""
        goal = self._serve(self._policy, COLUMNS)
        assert isinstance(goal, Serve)
        built = {
            c.name: c.type.replace("character varying", "varchar") for c in self._copy().columns
        }
        wrong = [
            f"{built.get(c.name)}, not {c.type}"
            for c in goal.columns
            if built.get(c.name) != c.type
        ]
        what = f"A copy's column types are {'; '.join(wrong) or 'those that `plan` forecasts'}."
        yield Finding("note" if wrong else "ok", what).on(Assumption.HIVE_TYPES)
        if self.storage != MATERIALIZED_VIEW:
            yield Finding("note", "With table storage, each refresh reloads the whole table.")
            return
        yield self._incremental("text", Assumption.INCREMENTAL_TEXT)
        self._serve(
            replace(self._policy, restrictions=Restrictions(RowFilter.of("sold_on"))), COLUMNS
        )
        yield self._incremental("date", Assumption.INCREMENTAL_DATE)
        states = self._refresh_states()
        states.pop(str(self._copy().name), None)
        if states:
            count = sum(state == _INCREMENTAL for state in states.values())
            total = counted(len(states), "materialized view")
            yield Finding(
                "note", f"Refreshes are incremental for {count:,} of the deployment's {total}."
            )

    def _incremental(self, kind: str, assumption: Assumption) -> Finding:
        state = self._refresh_states().get(str(self._copy().name))
        subject = f"With a {kind} record type"
        if state is None:
            return Finding("note", f"{subject}, SVV_MV_INFO does not list the copy.")
        if state == _INCREMENTAL:
            return Finding("ok", f"{subject}, refreshes are incremental.").on(assumption)
        return Finding(
            "warning",
            f"{subject}, each refresh recomputes the whole copy (state {state}).",
            "Set min_refresh_interval on such tables if they are large and change often.",
        ).on(assumption)

    def _refresh_states(self) -> dict[str, int]:
        place = self.admin.endpoint.database, self.config.names.data_schema
        return dict(map(tuple, self.reconciler.connection.run("probe_refresh_states", *place)))

    def _catalog_query(self) -> Finding:
        try:
            inspect(self.reconciler.connection, self.table)
        except PermanentError as error:
            found = fault(f"The catalog query fails. {error}", remedy=_REMEDY)
        else:
            found = Finding("ok", "The catalog query runs.")
        return found.on(Assumption.CATALOG_QUERY)

    def _visible_locks(self, reader: Connection) -> Finding:
        with reader.transaction():
            reader.run("probe_rows", relation=self._view)
            locked = {Relation(*row) for row in self.reconciler.connection.run("locked_relations")}
        seen = self.config.names.view(self.table) in locked
        what = f"The sync user {'sees' if seen else 'cannot see'} which views are being read."
        return Finding("ok" if seen else "note", what).on(Assumption.VISIBLE_LOCKS)

    def _clean(self) -> Iterator[Finding]:
        clean, child = True, replace(self, table=child_of(self.table))
        for step in (self._drop_user, child._remove, self._remove):
            try:
                step()
            except GlueshiftError as error:
                clean = False
                yield fault(f"Cannot clean up. {error}", remedy=cleaning_remedy(self.table))
        if clean:
            yield Finding("ok", "The user, its grants, the views and the copies are removed.")

    def _remove(self) -> None:
        self._reconcile(self._policy, Remove(), State.GONE)

    @property
    def _user(self) -> str:
        return self.table.table

    @property
    def _view(self) -> Sql:
        return relation(self.config.names.view(self.table))

    @property
    def _policy(self) -> Policy:
        return Policy(True, 0, 0, restrictions=_BY_REGION, storage=self.storage)

    def _copy(self) -> Copy:
        copies = inspect(self.reconciler.connection, self.table).copies
        return max(copies, key=lambda copy: copy.name.generation)

    def _serve(self, policy: Policy, kinds: dict[str, str] = _PROOF_COLUMNS) -> Goal:
        columns = tuple(SourceColumn(name, parse_type(kind)) for name, kind in kinds.items())
        source = SourceTable(self.table, self.table.database, columns, self._user, self._user)
        goal = desire(source, policy)
        self._reconcile(policy, goal, State.READY)
        return goal

    def _serves(
        self,
        reader: Connection,
        policy: Policy,
        when: str,
        assumption: Assumption,
        expected: list[int] = _ALL_IDS,
    ) -> Finding:
        try:
            self._serve(policy)
        except PermanentError as error:
            return fault(f"{when}, the table cannot be served. {error}", remedy=_REMEDY).on(
                assumption
            )
        return self._sees(reader, expected, when, assumption)

    def _reconcile(self, policy: Policy, goal: Goal, expected: State) -> None:
        target = Target(self.table, self.config.names, policy, goal)
        done = self.reconciler.reconcile(target, Freshness(), self.time_left)
        assert isinstance(done, Done)  # the policy is never long-running
        if (plan := done.plan).state != expected:
            raise PermanentError(f"{self.table} is {plan.state}. {plan.reason}")

    def _ask(self, action: str, rule: str = "", **values: object) -> None:
        """A grant must fit its table's rule, and the deployed rules are not for this one."""
        rules = parse_config(f'[sync]\ndatabases = ["*"]\n{rule}').rules
        payload = {"action": action, "user": self._user, "reason": "doctor --live", **values}
        perform(payload, replace(self.config, rules=rules), self.store, self.request_id, _SECONDS)

    @contextmanager
    def _reader(self, template: str) -> Iterator[Connection]:
        password = f"Aa1{secrets.token_hex(24)}"  # Redshift wants both cases and a digit
        self.admin.run(template, user=identifier(self._user), password=literal(password))
        login = _Password(self.admin_secret.client, "of the probe", self._user, password)
        with closing(Connection(self.admin.endpoint, login, self.config.names)) as reader:
            reader.set_timeout(_SECONDS)
            yield reader

    def _user_id(self) -> int | None:
        return next((row[1] for row in self.admin.run("users") if row[0] == self._user), None)

    def _drop_user(self) -> None:
        if self._user_id() is not None:
            try:
                self._ask("offboard")
            finally:
                self.admin.run("drop_user", user=identifier(self._user))

    def _sees(
        self,
        reader: Connection,
        expected: list[int],
        when: str,
        assumption: Assumption = Assumption.FILTER,
    ) -> Finding:
        try:
            seen = [row[0] for row in reader.run("probe_rows", relation=self._view)]
        except PermanentError as error:
            failed = fault(f"{when}, the reader's query fails. {error}", remedy=_REMEDY)
            return missing_usage(error, self.config.names) or failed.on(assumption)
        if seen != expected:
            found = fault(f"{when}, the reader sees rows {seen}, not {expected}.", remedy=_REMEDY)
        else:
            found = Finding("ok", f"{when}, the reader sees {'the right' if seen else 'no'} rows.")
        return found.on(assumption)

    def _refusals(self, reader: Connection) -> Iterator[Finding]:
        names = self.config.names
        copy = Relation(names.data_schema, str(self._copy().name))
        for what, at in {
            "the copy": copy,
            "the external schema": Relation(names.external_schema(self.table.database), self._user),
            "the permissions table": Relation(names.control_schema, "grants"),
        }.items():
            try:
                reader.run("doctor_read_one", relation=relation(at))
            except PermanentError as error:
                if "permission denied" not in str(error).lower():
                    raise  # any other error proves nothing
                yield Finding("ok", f"The reader is refused on {what}.")
            else:
                yield fault(f"The reader can read {what}.", remedy=_REMEDY)
        # The schema may have been all that refused.
        if self.admin.run("probe_may_select", self._user, relation(copy))[0][0]:
            yield fault("The reader is given SELECT on a new copy.", remedy=_REMEDY)


def child_of(table: TableName) -> TableName:
    return TableName(table.database, table.table + PROBE_CHILD)


def cleaning_remedy(table: TableName) -> str:
    return f"Fix that, then run `glueshift doctor --clean {table}`."

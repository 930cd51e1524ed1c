"""`doctor --live`: one scratch table goes through the code that serves every other.

The command owns the table's files, and this function has no right on the lake. So the proof comes
in stages, between which the command adds a file.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from glueshift.access.actions import perform
from glueshift.access.store import Store
from glueshift.catalog.lookup import SourceColumn, SourceTable
from glueshift.catalog.types import parse_type
from glueshift.config import Config
from glueshift.config.policy import Policy
from glueshift.doctor.findings import Finding, fault, run_checks
from glueshift.doctor.leaks import HIDDEN, try_guarded, try_unguarded
from glueshift.errors import GlueshiftError, PermanentError
from glueshift.object_names import Relation
from glueshift.planning.desired import Goal, Remove, State, desire
from glueshift.planning.planner import Freshness, Target
from glueshift.protection import Restrictions, RowFilter
from glueshift.table_names import TableName
from glueshift.warehouse.connection import Connection
from glueshift.warehouse.credentials import Login, Secret
from glueshift.warehouse.inspection import inspect
from glueshift.warehouse.reconciler import Done, Reconciler, TimeLeft
from glueshift.warehouse.sql import Sql, identifier, literal, relation

STAGES = ("begin", "finish", "clean")
COLUMNS = {"id": "int", "region": "string", "code": "string"}
FIRST_FILE = f"1,EU,1\n2,US,{HIDDEN}\n3,EU,3\n"
SECOND_FILE = "4,EU,4\n5,US,5\n"
_FIRST_IDS, _ALL_IDS = [1, 3], [1, 3, 4]
_BY_REGION = Restrictions(RowFilter("region"))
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

    def run(self, stage: str) -> list[dict[str, Any]]:
        stages: dict[str, Callable[[], Iterator[Finding]]] = {
            "begin": self._begin,
            "finish": self._finish,
            "clean": self._clean,
        }
        self.admin.set_timeout(_SECONDS)
        return run_checks({"live": stages[stage]})

    def _begin(self) -> Iterator[Finding]:
        self._serve(self._policy)
        with self._reader("create_user") as reader:
            self.store.writing(lambda: self.store.confer_role([self._user]))
            yield self._sees(reader, [], "With no grant")
            self._ask(
                "grant", table=str(self.table), record_types=["EU"], record_type_column="region"
            )
            yield self._sees(reader, _FIRST_IDS, "After a grant")
            # The sync user owns the view and can be granted nothing, so it is the other user.
            yield self._sees(self.reconciler.connection, [], "As another user")
            yield from self._refusals(reader)
            yield try_unguarded(reader, self._view)

    def _finish(self) -> Iterator[Finding]:
        with self._reader("set_password") as reader:
            self._serve(self._policy)
            yield self._sees(reader, _ALL_IDS, "After a refresh")
            yield from self._guard(reader)
            self._serve(replace(self._policy, sort_key=("id",)))
            yield self._sees(reader, _ALL_IDS, "After a switch to a new copy")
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
                yield fault(
                    "A re-created user got the old id, and would inherit the old grants.",
                    remedy="Run `glueshift offboard` before every DROP USER.",
                )
            else:
                yield Finding("ok", "A dropped and re-created user gets a new id.")

    def _guard(self, reader: Connection) -> Iterator[Finding]:
        self._serve(replace(self._policy, restrictions=replace(_BY_REGION, guarded=True)))
        yield self._sees(reader, _ALL_IDS, "On a guarded view")
        yield self._sees(self.reconciler.connection, [], "As another user of a guarded view")
        yield from try_guarded(reader, self._view)

    def _clean(self) -> Iterator[Finding]:
        clean = True
        for step in (self._drop_user, lambda: self._reconcile(self._policy, Remove(), State.GONE)):
            try:
                step()
            except GlueshiftError as error:
                clean = False
                yield fault(f"Cannot clean up. {error}", remedy=cleaning_remedy(self.table))
        if clean:
            yield Finding("ok", "The user, its grants, the view and the copy are removed.")

    @property
    def _user(self) -> str:
        return self.table.table

    @property
    def _view(self) -> Sql:
        return relation(self.config.names.view(self.table))

    @property
    def _policy(self) -> Policy:
        return Policy(True, 0, 0, restrictions=_BY_REGION, storage=self.storage)

    def _serve(self, policy: Policy) -> None:
        columns = tuple(SourceColumn(name, parse_type(kind)) for name, kind in COLUMNS.items())
        source = SourceTable(self.table, self.table.database, columns, self._user, self._user)
        self._reconcile(policy, desire(source, policy), State.READY)

    def _reconcile(self, policy: Policy, goal: Goal, expected: State) -> None:
        target = Target(self.table, self.config.names, policy, goal)
        done = self.reconciler.reconcile(target, Freshness(), self.time_left)
        assert isinstance(done, Done)  # the policy is never long-running
        if (plan := done.plan).state != expected:
            raise PermanentError(f"{self.table} is {plan.state}. {plan.reason}")

    def _ask(self, action: str, **values: object) -> None:
        payload = {"action": action, "user": self._user, "reason": "doctor --live", **values}
        perform(payload, self.config, self.store, self.request_id, _SECONDS)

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

    def _sees(self, reader: Connection, expected: list[int], when: str) -> Finding:
        seen = [row[0] for row in reader.run("probe_rows", relation=self._view)]
        if seen != expected:
            return fault(f"{when}, the reader sees rows {seen}, not {expected}.", remedy=_REMEDY)
        return Finding("ok", f"{when}, the reader sees {'the right' if seen else 'no'} rows.")

    def _refusals(self, reader: Connection) -> Iterator[Finding]:
        names = self.config.names
        (built,) = inspect(self.reconciler.connection, self.table).copies
        copy = Relation(names.data_schema, str(built.name))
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


def cleaning_remedy(table: TableName) -> str:
    return f"Fix that, then run `glueshift doctor --clean {table}`."

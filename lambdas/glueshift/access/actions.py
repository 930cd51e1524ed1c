"""The payloads of the permissions function, as docs/commands.md describes them."""

import re
from collections.abc import Callable
from datetime import timedelta

from glueshift.access import bulk, requests, uploads
from glueshift.access.changes import Changes
from glueshift.access.model import Json, Scope, parse_scope, parse_time
from glueshift.access.reports import EARLIEST, LATEST, Cursor, Reports
from glueshift.access.store import EVERYONE, Change, Store
from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.paging import offset_in, parse_cursor
from glueshift.table_names import TableName

Work = Callable[[], Json]

WRITES = ("grant", "revoke", "group_add", "group_remove", "offboard", "upload", "apply")
READS = ("list", "group_list", "plan", "explain", "audit")


class Call:
    """One method for each action. It parses the payload, and returns the work for a transaction."""

    def __init__(self, payload: Section, config: Config, store: Store, request_id: str) -> None:
        self._payload = payload
        self._config = config
        self._store = store
        self._by = requests.read_attribution(payload, request_id)
        self._changes = Changes(store, self._by)
        self._reports = Reports(store)

    def grant(self) -> Work:
        wishes = requests.read_grant(self._payload, self._config)
        return lambda: self._changes.grant(wishes)

    def revoke(self) -> Work:
        holder, rows = requests.read_holder(self._payload), requests.read_rows(self._payload)
        scope = self._payload.parsed("table", parse_scope)
        return lambda: self._changes.revoke(holder, scope, rows)

    def group_add(self) -> Work:
        group, users = self._members()
        return lambda: self._changes.add_members(group, users)

    def group_remove(self) -> Work:
        group, users = self._members()
        return lambda: self._changes.remove_members(group, users)

    def group_list(self) -> Work:
        holder, cursor = requests.read_filter(self._payload), self._cursor()
        return lambda: self._reports.groups(holder, cursor)

    def offboard(self) -> Work:
        user = requests.read_name(self._payload, "user")
        return lambda: self._changes.offboard(user)

    def list(self) -> Work:
        payload, expiring_by = self._payload, None
        holder, scope, cursor = requests.read_filter(payload), self._scope(), self._cursor()
        if payload.has("expiring_within"):
            seconds = min(payload.duration("expiring_within"), 10**10)
            expiring_by = self._store.now() + timedelta(seconds=seconds)
        return lambda: self._reports.grants(holder, scope, expiring_by, cursor)

    def explain(self) -> Work:
        user = requests.read_name(self._payload, "user")
        table = self._payload.parsed("table", TableName.parse)
        return lambda: self._reports.explain(user, table)

    def audit(self) -> Work:
        payload, cursor = self._payload, self._cursor()
        if payload.has("as_of"):
            at, table = (
                payload.parsed("as_of", parse_time),
                payload.parsed("table", TableName.parse),
            )
            user = requests.read_name(payload, "user") if payload.has("user") else ""
            return lambda: self._reports.as_of(table, at, user, cursor)
        holder, scope = requests.read_filter(payload), self._scope()
        since = payload.parsed("since", parse_time) if payload.has("since") else EARLIEST
        until = payload.parsed("until", parse_time) if payload.has("until") else LATEST
        return lambda: self._reports.audit(holder, scope, since, until, cursor)

    def upload(self) -> Work:
        payload = self._payload
        upload_id, part = self._word("upload"), payload.integer("part", most=1000)
        data = payload.text("data")
        if not re.fullmatch(r"[A-Za-z0-9+/=]+", data):
            raise payload.error("data must be base64.")

        def work() -> Json:
            uploads.store_part(self._store, upload_id, part, data)
            return {}

        return work

    def plan(self) -> Work:
        compare, cursor = self._comparison(), self._cursor()

        def work() -> Json:
            change_id, _ = self._store.last_change()
            offset, difference = offset_in(cursor, change_id), compare()
            reply = difference.reply(offset)
            end = offset + len(reply["changes"])
            return reply | {"next": f"{change_id}:{end}" if end < len(difference) else None}

        return work

    def apply(self) -> Work:
        compare, allowed = self._comparison(), self._payload.flag("allow_mass_revoke")

        def work() -> Json:
            difference = compare()
            if difference.brake and not allowed:
                raise InvalidInputError(f"Nothing was changed. {difference.brake}")
            granted = difference.added + difference.changed
            self._store.record(Change(granted=granted, revoked=difference.removed), self._by)
            self._store.confer_role(grant.user for grant in difference.added)
            if self._payload.has("upload"):
                uploads.discard(self._store, self._word("upload"))
            return difference.reply()

        return work

    def _comparison(self) -> Callable[[], bulk.Difference]:
        payload, store = self._payload, self._store
        if payload.has("grants") == payload.has("upload"):
            raise payload.error("give grants or upload, but not both.")
        upload_id = self._word("upload") if payload.has("upload") else None
        inline = [] if upload_id else payload.items("grants")
        prune, origin = payload.flag("prune"), self._word("origin") if payload.has("origin") else ""

        def compare() -> bulk.Difference:
            users = store.users()
            # A dropped user's grants are in no export, and open nothing: offboard removes them.
            held = list(filter(users.is_current, store.grants()))
            groups = {member.group for member in store.members(EVERYONE)}
            rows = uploads.unpack(store, upload_id) if upload_id else inline
            wishes = bulk.read_wishes(rows, self._config, users)
            return bulk.difference(wishes, held, groups, prune=prune, origin=origin)

        return compare

    def _members(self) -> tuple[str, tuple[str, ...]]:
        payload = self._payload
        users = tuple(requests.read_name(payload, "users", name) for name in payload.texts("users"))
        if not users:
            raise payload.error("users is empty. Name at least one.")
        return requests.read_name(payload, "group"), users

    def _word(self, key: str) -> str:
        if not re.fullmatch(r"[\w-]{1,64}", word := self._payload.text(key), re.ASCII):
            raise self._payload.error(f"{key} must be up to 64 letters, digits, - or _.")
        return word

    def _scope(self) -> Scope | None:
        return self._payload.parsed("table", parse_scope) if self._payload.has("table") else None

    def _cursor(self) -> Cursor:
        return self._payload.parsed("after", parse_cursor) if self._payload.has("after") else None

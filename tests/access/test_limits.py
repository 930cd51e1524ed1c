"""Replies and uploads at their limits, and a connection that breaks during COMMIT."""

import base64
import gzip
import json
from datetime import UTC, datetime

import pytest

from glueshift.access import uploads
from glueshift.errors import InvalidInputError, TransientError
from glueshift_sandbox.proxy import _Session
from glueshift_sandbox.redshift import Refusal
from tests.world import ROWS

MANY = 7000


def test_one_user_with_more_grants_than_a_reply_holds(orders, cli):
    # JSON spells each of these letters in six bytes.
    values = [f"{'é' * 125}{number}" for number in range(MANY)]
    orders.grant("ana", *values[: MANY // 2])
    orders.grant("ana", *values[MANY // 2 :])

    def whole(reply, key):
        return len(reply[key]) + reply["omitted"].get(key, 0)

    granted = orders.grant("ana", "US")
    assert (len(granted["added"]), whole(granted, "remaining")) == (1, MANY + 2)
    explained = orders.ask("explain", user="ana", table="sales.orders")
    assert whole(explained, "record_types") == whole(explained, "grants") == MANY + 2
    now = datetime.now(UTC).isoformat()
    past = cli("audit", "--as-of", now, "--table", "sales.orders", "--json").output
    ana, bo = json.loads(past)["readers"]
    assert (ana["record_types"], len(ana["grants"])) == (sorted([*values, "EU", "US"]), MANY + 2)
    assert bo["all_rows"]
    assert "no room for" in cli("revoke", "ana", "sales.orders", "--record-type", "US").output
    assert whole(orders.ask("offboard", user="ana"), "removed") == MANY + 1


def send(world, name, text):
    world.ask("upload", upload=name, part=0, data=base64.b64encode(gzip.compress(text)).decode())


def test_an_upload_past_a_limit_is_refused(orders, monkeypatch):
    line = b'{"user": "ana", "table": "sales.orders", "all_rows": true}\n'
    monkeypatch.setattr(uploads, "MAX_UNPACKED_BYTES", 100_000)
    for name, text, cause in (
        ("long", line + b" " * 1_000_000, "line 2: is longer than 32,000 bytes"),
        ("deep", b"[" * 30_000, "line 1: is nested"),
        ("closed", b'{"user": ' + b"[" * 900 + b"]" * 900 + b"}", "line 1: is nested"),
        ("large", line * 2000, "limit of 100,000 bytes"),
    ):
        send(orders, name, text)
        with pytest.raises(InvalidInputError, match=cause):
            orders.ask("apply", upload=name, prune=True)
    monkeypatch.setattr(uploads, "MAX_CHARACTERS", 100)
    orders.ask("upload", upload="parts", part=0, data="A" * 60)
    with pytest.raises(InvalidInputError, match="limit of 100 bytes"):
        orders.ask("upload", upload="parts", part=1, data="A" * 60)
    assert orders.rows("bo") == ROWS


@pytest.fixture
def cuts(monkeypatch):
    """Each item put here cuts one connection, after a COMMIT arrived and before its reply left."""
    waiting, reply = [], _Session._reply

    def cut(session, kind, body):
        if waiting and (kind, body) == (b"C", b"COMMIT\0"):
            raise waiting.pop()
        return reply(session, kind, body)

    monkeypatch.setattr(_Session, "_reply", cut)
    yield waiting
    assert not waiting


def test_a_change_whose_commit_was_not_answered_is_reported_once_as_done(orders, cuts):
    line = b'{"user": "ana", "table": "sales.orders", "all_rows": true}\n'
    for added in (1, 0):
        send(orders, "u", line)
        cuts.append(ConnectionResetError())
        assert orders.ask("apply", upload="u")["added"] == added
    cuts.append(ConnectionResetError())
    assert len(orders.revoke("bo")["removed"]) == 1
    assert (orders.rows("ana"), orders.rows("bo")) == (ROWS, [])
    assert [entry["change"] for entry in orders.ask("audit")["entries"]] == [1, 2, 3, 4]


def test_where_the_outcome_cannot_be_learned_the_error_says_so(orders, cuts):
    def refuse_after_the_cut(user, _):
        if user == "glueshift_permissions" and not cuts:
            raise Refusal("57P03", "The database system is shutting down")

    cuts.append(ConnectionResetError())
    orders.redshift.observers.append(refuse_after_the_cut)
    with pytest.raises(TransientError, match="may have committed"):
        orders.revoke("bo")
    assert orders.rows("bo") == []

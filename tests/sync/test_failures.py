import pytest

from glueshift.errors import ConflictError, PermanentError, TransientError, UnrefreshableError
from glueshift.warehouse.failures import classify
from glueshift_sandbox.aws import refuse
from glueshift_sandbox.redshift import Refusal
from tests.world import BY_REGION, EU_ROWS, ORDERS

NEW = [(9, "EU", 90)]


def fail_refreshes(world, message, times=10**6, sqlstate="XX000"):
    """Returns the list that each attempted refresh is added to."""
    attempts = []

    def observe(_, sql):
        if sql.startswith("REFRESH"):
            attempts.append(sql)
            if len(attempts) <= times:
                raise Refusal(sqlstate, message)

    world.redshift.observers.append(observe)
    return attempts


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("1023 Serializable isolation violation on table - 1", ConflictError),
        ("1018 Relation does not exist", ConflictError),
        ("Underlying table with oid 12 of view v does not exist", ConflictError),
        ("table 42 dropped by concurrent transaction", ConflictError),
        ("could not complete because of conflict with concurrent transaction", ConflictError),
        ("could not open relation with OID 7", ConflictError),
        ("deadlock detected", ConflictError),
        ("Spectrum Scan Error: Retries exceeded", TransientError),
        ("Spectrum Scan Error: Access throttled", TransientError),
        ("Spectrum Scan Error: InvalidRange", TransientError),
        ("Materialized view m is unrefreshable as a column was renamed", UnrefreshableError),
        ("Refresh failed. A base table column type was changed", UnrefreshableError),
        (
            "Spectrum Scan Error: File 's3://b/1023' has an incompatible Parquet schema",
            PermanentError,
        ),
        ("File 's3://b/throttle_log/a' has an incompatible Parquet schema", PermanentError),
        ('permission denied for relation "unrefreshable"', PermanentError),
    ],
)
def test_errors_are_told_apart_by_their_text(message, kind):
    assert type(classify("XX000", message)) is kind


@pytest.mark.parametrize("message", ["1023", "Spectrum Scan Error: Retries exceeded"])
def test_a_passing_error_is_retried(orders, message):
    fail_refreshes(orders, message, times=2)
    orders.update(rows=NEW)
    assert orders.rows("ana") == NEW
    assert (orders.status()["state"], orders.status()["reason"]) == ("ready", None)


def test_an_outage_shows_in_status_and_heals_without_a_dead_letter(orders):
    fail_refreshes(orders, "Access throttled", times=3)
    orders.update(rows=NEW)
    assert orders.status()["state"] == "failed"
    orders.clock.advance(61)
    orders.sweep()
    assert orders.rows("ana") == NEW
    dead = orders.sandbox.client("sqs").receive_message(QueueUrl=orders.deployment.dead_letters)
    assert "Messages" not in dead


def test_a_file_of_the_wrong_type_keeps_the_last_good_copy(orders):
    orders.update(rows=[("one", "EU", 10)])
    assert orders.rows("ana") == EU_ROWS
    assert orders.status()["state"] == "failed"
    assert "incompatible Parquet schema" in orders.status()["reason"]
    orders.update(rows=NEW)
    assert orders.rows("ana") == NEW


def test_a_permanent_error_backs_off_until_it_is_due_or_asked_for(orders):
    attempts = fail_refreshes(orders, "incompatible Parquet schema", times=5)
    for _ in range(8):
        orders.update(rows=NEW)
        orders.sweep()
    assert len(attempts) == 3
    orders.clock.advance(3500)
    orders.sweep()
    assert len(attempts) == 3
    orders.clock.advance(200)
    orders.sweep()
    assert len(attempts) == 4
    orders.sweep("sales.orders")
    orders.sweep("sales.orders")
    assert orders.rows("ana") == NEW


def test_a_new_definition_cuts_the_back_off_short(orders):
    fail_refreshes(orders, "incompatible Parquet schema")
    for _ in range(4):
        orders.update()
    orders.update(columns=ORDERS | {"note": "string"}, rows=[(1, "EU", 10, "x")])
    assert orders.rows("ana") == [(1, "EU", 10, "x")]


def test_a_timeout_names_the_setting_that_lifts_it(orders):
    fail_refreshes(orders, "Query cancelled on user's request", sqlstate="57014")
    orders.update(rows=NEW)
    assert "long_running = true" in orders.status()["reason"]


def test_a_statement_ends_before_its_function_does(orders):
    with orders.statements() as statements:
        orders.deployment.sync.retire()
        orders.update()
    assert 700_000 < int(statements[-2].removeprefix("SET statement_timeout TO ")) < 900_000


def test_a_switch_gives_way_to_an_open_transaction_and_is_tried_again(orders, monkeypatch):
    monkeypatch.setattr("glueshift.warehouse.reconciler.LOCK_WAIT", 0.05)
    monkeypatch.setattr("glueshift.warehouse.reconciler.ATTEMPTS", 2)
    with orders.redshift.connect("ana") as reader, reader.transaction():
        reader.execute("SELECT * FROM secure_sales.orders")
        orders.update(columns=ORDERS | {"note": "string"}, rows=[(1, "EU", 10, "x")])
        assert "open transaction" in orders.status()["reason"]
        assert "Redshift answered: canceling statement" in orders.status()["reason"]
        assert orders.rows("ana") == EU_ROWS
        assert len(orders.copies()) == 2
    monkeypatch.setattr("glueshift.warehouse.reconciler.LOCK_WAIT", 5)
    orders.clock.advance(61)
    orders.sweep()
    assert orders.rows("ana") == [(1, "EU", 10, "x")]
    assert len(orders.copies()) == 1


def test_a_queue_outage_loses_no_change(orders, glue):
    def outage(call, forward):
        return refuse("InternalError", "Down", 500) if call.service == "sqs" else forward()

    with orders.holding_events() as events:
        orders.update(rows=NEW)
    orders.sandbox.aws.imitations.insert(0, outage)
    with pytest.raises(TransientError):
        orders.deployment.sync.invoke(events[0])
    orders.sandbox.aws.imitations.remove(outage)
    orders.deployment.sync.invoke(events[0])  # Lambda's own retry
    orders.settle()
    assert orders.rows("ana") == NEW


def test_a_message_that_crashes_its_worker_goes_to_the_dead_letter_queue(orders):
    sqs = orders.sandbox.client("sqs")
    sqs.send_message(
        QueueUrl=orders.deployment.queue.url,
        MessageBody="{}",
        MessageGroupId="odd",
        MessageDeduplicationId="odd",
    )
    for _ in range(6):
        orders.deployment.drain()
        orders.clock.advance(961)
    (dead,) = sqs.receive_message(QueueUrl=orders.deployment.dead_letters)["Messages"]
    assert dead["Body"] == "{}"


def test_min_refresh_interval_bounds_a_streaming_table_and_its_last_change_lands(orders):
    orders.deploy(BY_REGION + 'min_refresh_interval = "10m"')
    refreshes = fail_refreshes(orders, "", times=0)
    for minute in range(25):
        orders.clock.advance(60)
        orders.update(rows=[(minute, "EU", 0)])
    assert len(refreshes) == 2
    assert "min_refresh_interval" in orders.status()["reason"]
    orders.clock.advance(300)
    orders.sweep()
    assert orders.rows("ana") == [(24, "EU", 0)]
    assert orders.status()["state"] == "ready"


def test_min_refresh_interval_does_not_delay_a_new_definition(orders):
    orders.deploy(sync='min_refresh_interval = "1h"')
    orders.update(columns={"id": "bigint"}, rows=[(1,)])
    assert orders.rows("bo") == []


def test_a_worker_that_crashes_leaves_a_reason_and_nobody_waiting(orders, monkeypatch):
    monkeypatch.setattr("glueshift.warehouse.reconciler.plan", lambda *_: 1 / 0)
    orders.update()
    status = orders.status()
    assert (status["state"], status["done"]) == ("failed", status["wanted"])
    assert "crashed (ZeroDivisionError)" in status["reason"]


def test_only_the_statements_that_wait_for_a_lock_get_the_short_timeout(orders):
    """On Redshift it also counts the time that an INSERT or a COMMIT spends in a queue."""
    with orders.statements() as statements:
        orders.update(columns=ORDERS | {"note": "string"})
        orders.update()
    hurried, short = set(), False
    for sql in statements:
        if sql.startswith("SET"):
            short = sql.endswith(" 5000")
        elif short:
            hurried.add(sql.split()[0])
    assert hurried == {"DROP", "CREATE", "GRANT", "COMMENT"}

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import redshift_connector

from glueshift_sandbox import postgres
from glueshift_sandbox.redshift import LocalRedshift, Refusal


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("the condition never held")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_driver_verifies_the_certificate(cluster, driver, host):
    before = len(cluster.connections)
    with driver(host=host) as connection:
        assert connection.cursor().execute("SELECT current_user").fetchone() == ["admin"]
    assert cluster.connections[before:] == ["admin"]


def test_psql_lists_and_describes_but_gets_no_postgresql_only_sql(cluster, db):
    name = "n" * 70
    db.execute(f"CREATE VIEW {name} AS SELECT 1 AS {name}x")
    command = [postgres.find_binaries() / "psql", "-X", "-h", cluster.host, "-p", str(cluster.port)]
    script = f"\\l\n\\du\n\\dn\n\\dp\n\\dv\n\\d {name}\nSELECT generate_series(1, 2);\n"
    result = subprocess.run(
        [*command, "dev", "admin"], input=script, capture_output=True, text=True
    )
    assert f"{name}x | integer" in result.stdout
    [error] = result.stderr.splitlines()
    assert "generate_series" in error


def test_observers_see_each_execution_once(cluster, db, driver):
    seen = []
    with driver() as connection:
        cluster.observers.append(lambda *call: seen.append(call))
        for value in range(3):
            connection.cursor().execute("SELECT GETDATE(), %s::int", [value])
    db.execute("SELECT 1; SELECT ';'")
    assert seen == [("admin", "SELECT GETDATE(), $1::int")] * 3 + [
        ("admin", "SELECT 1"),
        ("admin", "SELECT ';'"),
    ]


@pytest.mark.parametrize("value", [1, 2], ids=["prepared before", "new"])
def test_an_observers_refusal_aborts_the_transaction(cluster, db, driver, value):
    def refuse(user, sql):
        if sql.startswith("INSERT"):
            raise Refusal("XX000", "1023", "Serializable isolation violation")

    db.execute("CREATE TABLE t (a INT)")
    with driver() as connection:
        connection.autocommit = False
        cursor = connection.cursor()
        cursor.execute("INSERT INTO t VALUES (1)")
        cluster.observers.append(refuse)
        with pytest.raises(redshift_connector.ProgrammingError) as caught:
            cursor.execute(f"INSERT INTO t VALUES ({value})")
        assert (caught.value.args[0]["C"], caught.value.args[0]["M"]) == ("XX000", "1023")
        with pytest.raises(redshift_connector.ProgrammingError, match="25P02"):
            cursor.execute("SELECT 1")
        connection.commit()
        assert cursor.execute("SELECT COUNT(*) FROM t").fetchone() == [0]


def test_a_blocked_observer_stalls_no_other_client(cluster, db):
    entered, release = threading.Event(), threading.Event()

    def block(user, sql):
        if sql == "SELECT 1":
            entered.set()
            release.wait(30)

    cluster.observers.append(block)
    with ThreadPoolExecutor() as pool, cluster.connect() as other:
        blocked = pool.submit(other.execute, "SELECT 1")
        assert entered.wait(30)
        assert db.execute("SELECT 2").fetchone() == (2,)
        assert not blocked.done()
        release.set()
        assert blocked.result().fetchone() == (1,)


def test_a_waiting_statement_can_be_cancelled(cluster, db):
    db.execute("CREATE TABLE t (a INT)")
    with ThreadPoolExecutor() as pool, cluster.connect() as other, db.transaction():
        db.execute("LOCK t")
        waiting = pool.submit(other.execute, "SELECT * FROM t")
        wait_until(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        other.cancel_safe()
        assert isinstance(waiting.exception(30), psycopg.errors.QueryCanceled)


def test_a_required_password_follows_rotation(cluster, db, driver):
    db.execute("CREATE USER ana PASSWORD 'First123'")
    cluster.require_password("ana")
    driver("ana", "First123").close()
    db.execute("ALTER USER ana PASSWORD 'Second123'")
    with pytest.raises(redshift_connector.Error, match="28P01"):
        driver("ana", "First123")
    driver("ana", "Second123").close()


def test_reset_ends_sessions_and_forgets_everything(cluster):
    old = cluster.connect()
    old.execute("CREATE USER ana; CREATE ROLE r; CREATE TABLE t (a INT)")
    old.execute("BEGIN; LOCK t")
    cluster.require_password("ana")
    cluster.reset()
    with pytest.raises(psycopg.OperationalError):
        old.execute("SELECT 1")
    with cluster.connect() as new:
        new.execute("CREATE USER ana; CREATE ROLE r; CREATE TABLE t (a INT)")
    cluster.connect("ana").close()


def test_stop_leaves_nothing_behind(moto_options):
    with LocalRedshift(moto_options) as cluster:
        idle = cluster.connect()
    idle.close()
    assert not cluster.certificate.parent.exists()
    assert not is_listening(cluster.port)
    assert not is_listening(cluster.postgres_port)


@pytest.mark.server
def test_postgresql_does_not_outlive_a_killed_process():
    script = (
        "from glueshift_sandbox.postgres import Postgres\n"
        "server = Postgres(); print(server.port, server.folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        port, folder = process.stdout.readline().strip().split(maxsplit=1)
        assert is_listening(int(port))
        os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not Path(folder).exists())
    assert not is_listening(int(port))


def test_missing_postgresql_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres, "_INSTALLS", ())
    with pytest.raises(postgres.PostgresError, match="apt-get install postgresql"):
        postgres.Postgres()

from pathlib import Path

import pytest

from glueshift.config import parse_config
from glueshift.errors import InvalidInputError
from glueshift_sandbox import env_file

SYNC = '[sync]\ndatabases = ["sales"]\n'
FORGER = "sales.a\nforged"
SANDBOX = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "GLUESHIFT_DEPLOYMENT": "glueshift"}


def test_a_line_break_in_a_name_starts_no_line(orders, cli):
    with orders.holding_events():
        orders.create(f"{FORGER}_new")
    for status, *command in (
        (2, "sync", FORGER),
        (2, "purge", FORGER),
        (0, "status", FORGER),
        (2, "doctor", "--clean", FORGER),
        (2, "offboard", "ana", FORGER),
        (0, "plan", "--sql"),
    ):
        output = cli(*command, status=status).output
        assert r"a\nforged" in output
        assert "\nforged" not in output


def test_an_error_of_several_lines_keeps_them(orders, cli):
    Path("grants.csv").write_text("user,table,record_type\nx,sales.orders,EU\ny,sales.orders,EU\n")
    lines = cli("grants", "apply", "grants.csv", status=2).stderr.splitlines()
    assert [line[:6] for line in lines] == ["Error:", "line 2", "line 3"]


def test_a_delay_that_ends_after_the_last_date_is_refused(orders, cli):
    with pytest.raises(InvalidInputError, match=r"delete_grace: .* at most 3000000d"):
        parse_config(SYNC + 'delete_grace = "999999999d"')
    for delay in ("99999d" * 40, "999999999d"):
        grant = ("grant", "ana", "sales.orders", "--all-rows", "--expires", delay)
        assert "at most 3000000d" in cli(*grant, status=2).stderr


def test_a_long_duration_that_is_accepted_crashes_nothing(orders):
    parse_config(SYNC + 'on_delete = "keep"\ndelete_grace = "999999999d"')
    never = 'max_age = "999999999d"\nmin_refresh_interval = "999999999d"\n'
    orders.deploy(sync=never + 'delete_grace = "3000000d"')
    orders.update()
    assert "until 9999-12-31" in orders.status()["reason"]
    orders.delete()
    assert orders.status()["state"] == "retained"


@pytest.mark.parametrize("named", ["glueshift.toml", "own.env", "folder", ".", "absent/env"])
def test_the_sandbox_replaces_nothing_but_its_own_env_file(cli, monkeypatch, named):
    monkeypatch.setattr("glueshift_sandbox.serve.running", lambda _: pytest.fail("It started"))
    files = {"glueshift.toml": SYNC, "own.env": "export AWS_PROFILE=work\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    Path("folder").mkdir()
    assert named in cli("sandbox", "--env-file", named, status=2).stderr
    assert {name: Path(name).read_text() for name in files} == files


def test_a_stale_env_file_is_cleared_unless_someone_added_to_it(tmp_path):
    path = tmp_path / "env"
    path.touch()
    env_file.write(path, SANDBOX)
    env_file.claim(path)
    assert list(tmp_path.iterdir()) == []
    env_file.write(path, SANDBOX | {"EDITOR": "vi"})
    env_file.remove(path)
    assert "EDITOR" in path.read_text()

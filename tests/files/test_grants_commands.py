from pathlib import Path

from tests.world import EU_ROWS, ROWS


def test_applying_an_export_changes_nothing(orders, cli):
    orders.users("+cy@corp")
    orders.grant("+cy@corp", "US", "=1+1", " x", "007", "1.2E+11", expires_at="2099-01-02")
    cli("grants", "export", "-o", "grants.csv")

    result = cli("grants", "apply", "grants.csv", "--prune")

    assert "0 added, 0 changed, 0 removed, 7 unchanged" in result.output
    assert cli("grants", "export").stdout == Path("grants.csv").read_text()
    assert orders.rows("+cy@corp") == [(2, "US", 20)]
    assert orders.rows("bo") == ROWS


def test_a_spreadsheet_is_planned_then_applied_from_standard_input(orders, cli):
    text = "Readers\r\n\r\nUser\tTable\tRecord Type\tExpires at\r\n"
    data = f"{text}ana\tsales.orders\tUS\t31.03.2099\r\nbo\tsales.orders\tEU\t\r\n".encode("utf-16")

    assert "2 added" in cli("grants", "plan", "-", input=data).output
    assert orders.rows("ana") == EU_ROWS
    cli("grants", "apply", "-", "--prune", input=data)

    assert orders.rows("ana") == [(2, "US", 20)]
    assert orders.rows("bo") == EU_ROWS


def test_one_bad_line_stops_the_whole_file(orders, cli):
    for bad in ("ana,sales.orders,", "nobody,sales.orders,EU"):
        Path("grants.csv").write_text(f"user,table,record_type\nana,sales.orders,US\n\n{bad}\n")
        assert "line 4" in cli("grants", "apply", "grants.csv", status=2).output
        assert orders.rows("ana") == EU_ROWS

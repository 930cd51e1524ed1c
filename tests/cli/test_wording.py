import pytest

from glueshift_cli.wording import for_command


def test_a_mistake_is_told_in_the_words_of_the_command(orders, cli):
    for command, said in {
        "grant ana orders --all-rows": "'orders' is not a table.",
        "grant ana sales.orders --all-rows --expires all_rows": "--expires: 'all_rows' is not a",
        "grant ana sales.orders --all-rows --expires 2020-01-01": "--expires is in the past.",
        "grant ana sales.orders --all-rows --column a": "--all-rows covers every row, so drop --c",
        "grants list --group a --role b": "Give a group or a role, but not both.",
        "pause --for 2hours": "--for: '2hours' is not a duration.",
    }.items():
        assert cli(*command.split(), status=2).stderr.startswith(f"Error: {said}")


def test_a_flag_stands_for_the_key_beside_it():
    both = "Use all_rows (--all-rows), or --expires (expires_at in a payload)."
    assert for_command(both) == "Use --all-rows, or --expires."


@pytest.mark.parametrize(
    "message",
    ["line 2: expires_at: 'x' is not a time.", "No user 'a (--b)'.", "Set record_type_column."],
)
def test_files_values_and_settings_keep_their_words(message):
    assert for_command(message) == message

"""`--help` must be enough to use a command."""

import re
import shlex
from itertools import takewhile

import click
import pytest
from click.testing import CliRunner

from glueshift_cli.main import main


def commands(command=main, path=()):
    yield path, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*path, name))


COMMANDS = dict(commands())


def help_of(path):
    return CliRunner().invoke(main, [*path, "--help"], prog_name="glueshift").output


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_command_has_examples_that_parse(path, monkeypatch):
    ran = []
    for each, command in COMMANDS.items():
        monkeypatch.setattr(command, "callback", lambda each=each, **_: ran.append(each))
    _, *examples = re.split(r"\n  Examples?:\n", help_of(path))
    assert examples
    for example in examples[0].partition("\n\n")[0].splitlines():
        program, *words = takewhile(lambda word: word not in ("|", ">", "&"), shlex.split(example))
        result = CliRunner().invoke(main, words)
        assert (program, result.exit_code) == ("glueshift", 0), result.output
        assert path in ran
        ran.clear()


def test_each_option_has_help():
    assert [
        (path, option.name)
        for path, command in COMMANDS.items()
        for option in command.params
        if isinstance(option, click.Option) and not option.help
    ] == []


def test_the_sections_list_each_command_once():
    sections = help_of(()).partition("Getting started:")[2]
    assert sorted(re.findall(r"^  (\w+)", sections, re.MULTILINE)) == sorted(main.commands)

"""Holds statements to Redshift's grammar, which is narrower than that of the server under test."""

import re
from functools import cache

from sqlfluff.core import FluffConfig, Linter

from glueshift_sandbox.dialect import refusal

_QUOTED = re.compile(r""""(?:[^"]|"")*"|'(?:[^'\\]|''|\\.)*'|%s""", re.DOTALL)
_REPEATED = re.compile(r"(, (?:[^,()]|\([^()]*\))+?)(?:\1(?=[,\s)]|$))+")


def faults(sql):
    """Why Redshift would refuse this statement: by the deny-list, then by sqlfluff's parser."""
    denied = refusal(sql.replace("%s", "$1"))
    return [denied] if denied else list(_parse_faults(_shape(sql)))


def _shape(sql):
    """The statement without its names, values and repetition, so each kind is parsed once."""
    plain = _QUOTED.sub(lambda token: '"x"' if token[0][0] == '"' else "'x'", sql)
    return _REPEATED.sub(r"\1", re.sub(r"\b\d+\b", "1", plain))


@cache
def _linter():
    return Linter(config=FluffConfig(overrides={"dialect": "redshift", "templater": "raw"}))


@cache
def _parse_faults(shape):
    return tuple(violation.desc() for violation in _linter().parse_string(shape).violations)

"""Puts a function's messages in the words of someone who typed a command.

A function answers programs too, so it names the keys of its payload. Its `payload:` prefix is also
how a command of another release recognises a key that the function does not know.
"""

import re

_FLAGS = {
    "all_rows": "--all-rows",
    "as_of": "--as-of",
    "db_group": "--db-group",
    "expires_at": "--expires",
    "expiring_within": "--expiring",
    "record_type_column": "--column",
    "record_types": "--record-type",
}
_QUOTED = r"""(?<!\w)'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""  # a name or value: never reworded
_KEY = re.compile(rf"{_QUOTED}|(?<![\w.])({'|'.join(_FLAGS)})(?!\.?\w)")
# These keys are ordinary words too, so they count only as the subject of a message.
_SUBJECT = re.compile(r"^(for|origin|period|reason|since|unmask|until)(?=: | is | must | holds )")
_BOTH_NAMES = re.compile(rf"{_QUOTED}|\w+ \((--[a-z-]+)\)| \(\w+ in a payload\)()")


def for_command(message: str) -> str:
    """One line of an error, or a note. One about a line of a file keeps the file's column names."""
    if message.startswith("line "):
        return re.sub(r" \(\w+ in a payload\)", "", message)
    text = _BOTH_NAMES.sub(lambda found: found[found.lastindex or 0], message)
    if not text.startswith(("payload: ", "expires_at ")):
        return text
    text = re.sub(r"^payload: (?:tables?: )?", "", text)
    text = _KEY.sub(lambda found: _FLAGS.get(found[1], found[0]), _SUBJECT.sub(r"--\1", text))
    return re.sub(r"^(?:an?|give|the) ", lambda found: found[0].capitalize(), text)

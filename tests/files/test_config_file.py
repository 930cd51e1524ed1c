import pytest

from glueshift.config import load_config, parse_config
from glueshift.errors import InvalidInputError

PLAIN = '[sync]\ndatabases = ["sales"]\n[[tables]]\nmatch = "sales.*"\nexclude_columns = ["ssn"]\n'
GERMAN = PLAIN.replace("ssn", "größe")


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "glueshift.toml").write_bytes(data)
        return load_config(tmp_path / "glueshift.toml")

    return load_bytes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_unicode_file_gives_the_same_configuration(load, encoding, newline):
    assert load(GERMAN.replace("\n", newline).encode(encoding)) == parse_config(GERMAN)


def test_a_code_page_does_no_harm_in_a_comment(load):
    config = load(f"# Größe\n{PLAIN}".encode("cp1252"))
    assert config.rules == parse_config(PLAIN).rules
    assert load(config.text.encode()) == config


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GERMAN.encode("cp1252"), "line 5 is not UTF-8"),
        (PLAIN.replace("ssn", "a#ö").encode("cp1252"), "line 5 is not UTF-8"),
        (PLAIN.replace('"ssn"', "“ssn”").encode(), "line 5.*left double quotation mark"),
        (PLAIN.replace('"ssn"', "“ssn”").encode("cp1252"), "line 5.*curly quotes"),
        (PLAIN.replace("match ", "match\xa0").encode(), "line 4.*no-break space"),
        (rb"{\rtf1\ansi [sync]}", "rich text"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_by_its_cause(load, data, message):
    with pytest.raises(InvalidInputError, match=message):
        load(data)

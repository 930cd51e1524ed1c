from itertools import product

from glueshift.config import parse_config
from glueshift.table_names import TableName


def test_the_index_finds_the_rules_that_trying_each_would():
    parts = ["a", "ab", "*", "a*", "*a", "a*a", "ab*b", "*b*", "a*b*a", '"a*"']
    matches = [".".join(pair) for pair in product(["a", "a*", "*", '"a*"'], parts)]
    rules = "".join(f"[[tables]]\nmatch = '{match}'\nmax_age = '1d'\n" for match in matches)
    config = parse_config(f'[sync]\ndatabases = ["*"]\n{rules}')
    words = ["".join(word) for length in (1, 2, 3) for word in product("ab*", repeat=length)]
    for name in map(TableName._make, product(words[:12], words)):
        tried = [number for number, rule in enumerate(config.rules) if rule.match.matches(name)]
        assert sorted(config.rules_matching(name)) == tried, name

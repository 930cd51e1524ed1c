from aws_cdk.assertions import Annotations, Match

from tests.infra.test_stack import NETWORK, REDSHIFT, synthesize
from tests.world import BY_REGION


def test_synthesis_warns_of_each_hidden_column_that_can_be_read_another_way():
    rules = BY_REGION + 'exclude_columns = ["region"]\n'
    rules += '[[tables]]\nmatch = "hr.pay"\nrecord_type_column = "grade"\ncolumns = ["id"]\n'
    stack = synthesize('[sync]\ndatabases = ["sales", "hr"]\n' + REDSHIFT + NETWORK + rules).stack
    found = Annotations.from_stack(stack).find_warning("*", Match.string_like_regexp("filters"))
    assert sorted(warning.entry.data.partition(",")[0] for warning in found) == [
        "'grade' of hr.pay is excluded",
        "'region' of sales.* is excluded",
    ]

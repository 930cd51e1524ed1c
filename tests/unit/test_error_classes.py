from unittest.mock import MagicMock

import pytest

from glueshift.errors import TransientError
from glueshift.planning.steps import DropCopy, DropView
from glueshift.warehouse.failures import LoginRefusedError, classify, classify_login
from glueshift.warehouse.reconciler import Reconciler


def test_a_remote_request_timeout_passes():
    assert type(classify("XX000", "Remote request timeout code: 29150")) is TransientError


@pytest.mark.parametrize(
    ("sqlstate", "message", "refused"),
    [
        ("28000", "password authentication failed", True),
        ("XX000", "The account is locked", True),
        ("53300", "too many connections", False),
    ],
)
def test_only_a_wrong_password_or_a_lock_is_a_refused_login(sqlstate, message, refused):
    assert isinstance(classify_login(sqlstate, message), LoginRefusedError) == refused


@pytest.mark.parametrize(("step", "seconds"), [(DropCopy, 30), (DropView, 5)])
def test_only_a_drop_that_no_reader_queues_behind_waits_long(step, seconds):
    connection = MagicMock()
    Reconciler(connection, MagicMock(), lambda: 0).apply(step(None, None))
    connection.briefly.assert_called_once_with(seconds)

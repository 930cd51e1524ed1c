"""AWS clients, and AWS errors sorted by what the caller does next."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from glueshift.errors import PermanentError, TransientError

# A missing VPC endpoint shows as a connection that hangs, so give up on one early.
CLIENT_CONFIG = Config(
    retries={"mode": "standard", "max_attempts": 5}, connect_timeout=5, read_timeout=30
)

_DENIED = ("AccessDeniedException", "AccessDenied", "ForbiddenException")
_NOT_FOUND = ("EntityNotFoundException", "NotFoundException", "ResourceNotFoundException")
_INVALID = ("InvalidInputException", "ValidationException", "BadRequestException")


class AccessDeniedError(PermanentError):
    pass


class NotFoundError(PermanentError):
    pass


@contextmanager
def aws_errors(action: str) -> Iterator[None]:
    """Glue does not declare AccessDenied or throttling, so this goes by the error code."""
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        message = f"{action} answered {code}: {details.get('Message', '').rstrip('.')}."
        if code in _DENIED:
            raise AccessDeniedError(message) from error
        if code in _NOT_FOUND:
            raise NotFoundError(message) from error
        raise (PermanentError if code in _INVALID else TransientError)(message) from error
    except BotoCoreError as error:
        raise TransientError(f"{action} failed: {error}") from error

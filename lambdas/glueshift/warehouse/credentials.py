"""Database logins from Secrets Manager, read afresh for each connection."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from glueshift.aws import NotFoundError, aws_errors
from glueshift.errors import PermanentError

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Secret:
    client: "SecretsManagerClient"
    arn: str
    user: str | None = None  # the fixed user that it must name

    def current(self) -> Login:
        return self._read("AWSCURRENT")

    def logins(self) -> Iterator[Login]:
        """The logins to try in turn. Rotation sets the password before it promotes the secret."""
        yield self.current()
        try:
            yield self._read("AWSPENDING")
        except NotFoundError:  # no rotation under way, or it has just ended
            yield self.current()

    def _read(self, stage: str) -> Login:
        with aws_errors("secretsmanager:GetSecretValue"):
            secret = self.client.get_secret_value(SecretId=self.arn, VersionStage=stage)
        try:
            values = json.loads(secret["SecretString"])
            login = Login(values["username"], values["password"])
        except (ValueError, KeyError, TypeError):
            raise PermanentError(
                f"The secret {self.arn} must be JSON with a username and a password."
            ) from None
        if self.user not in (None, login.user):
            raise PermanentError(
                f"The secret {self.arn} names the user {login.user!r}, but only {self.user!r} owns "
                "this deployment's objects. Restore that name, and rotate with a single user."
            )
        return login

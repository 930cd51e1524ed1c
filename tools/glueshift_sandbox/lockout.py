"""Five failed logins in a row lock a user, until ALTER USER ... LOGIN PASSWORD.

https://docs.aws.amazon.com/redshift/latest/dg/max_failed_login_attempts.html
https://docs.aws.amazon.com/redshift/latest/dg/r_SHOW_USER_LOCKOUT.html
"""

from collections import Counter

from glueshift_sandbox.tokens import Statement

_LIMIT = 5


class Lockout:
    def __init__(self) -> None:
        self.users: set[str] = set()  # those whose failures count
        self.failures: Counter[str] = Counter()

    def is_locked(self, user: str) -> bool:
        return self.failures[user] >= _LIMIT

    def record(self, user: str, *, accepted: bool) -> None:
        if user in self.users:
            self.failures[user] = 0 if accepted else self.failures[user] + 1

    def imitate(self, statement: Statement) -> str | None:
        """SQL to run in the statement's place, if any. SHOW gives only its first two columns."""
        if statement.starts(r"ALTER USER \S+ LOGIN PASSWORD"):
            self.failures.pop(statement.tokens[2].name, None)
        if not statement.starts("SHOW USER LOCKOUT"):
            return None
        locked = ",".join(filter(self.is_locked, self.users))
        return f"SELECT usename::text, usename = ANY('{{{locked}}}') FROM pg_user"

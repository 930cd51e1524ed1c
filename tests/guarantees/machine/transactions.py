"""Readers who leave a transaction open, and so keep a lock on a view."""

from unittest import mock

_SHORT_WAIT = 0.1


class Transactions:
    def __init__(self, world, user):
        self._redshift, self._user = world.redshift, user
        self._sessions = {}  # by table name
        self._under = {}  # by table name: the tables whose copies its session has read
        # Only while a lock is held, since a busy machine could make any statement take this long.
        self._patches = [
            mock.patch("glueshift.warehouse.reconciler.LOCK_WAIT", _SHORT_WAIT),
            mock.patch("glueshift.warehouse.reconciler.ATTEMPTS", 1),
        ]
        self._redshift.observers.append(self._outlast)

    @property
    def tables(self):
        return list(self._sessions)

    def begin(self, table, view, parent=None):
        self._under[table] = [table, parent] if parent else [table]
        if not self._sessions:
            for patch in self._patches:
                patch.start()
        session = self._sessions[table] = self._redshift.connect(self._user)
        session.execute("BEGIN")
        session.execute(f"SELECT * FROM {view}".encode())

    def end(self, table):
        with self._sessions.pop(table) as session:
            session.execute("COMMIT")
        if not self._sessions:
            for patch in self._patches:
                patch.stop()

    def end_all(self):
        for table in self.tables:
            self.end(table)

    def close(self):
        self._redshift.observers.remove(self._outlast)
        self.end_all()

    def _outlast(self, _, sql):
        """In PostgreSQL a refresh waits for the copy's readers. Here that wait ends at once."""
        for table in self.tables:
            if sql.startswith("REFRESH") and any(f"sales_{t}_" in sql for t in self._under[table]):
                self.end(table)

"""Every expected error, split by what the caller does next."""


class GlueshiftError(Exception):
    """The message names the cause and the remedy, and is safe to show."""


class InvalidInputError(GlueshiftError):
    """A payload, file or setting is wrong. Nothing was changed."""


class TransientError(GlueshiftError):
    """The same work may well succeed later."""


class ConflictError(TransientError):
    """Another transaction got in the way. Look again and retry at once."""


class PermanentError(GlueshiftError):
    """Retrying will not help until somebody changes something."""


class UnrefreshableError(PermanentError):
    """The copy can still be read, but only a new one can follow the source."""

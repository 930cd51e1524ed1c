"""The Lambda entry points: they parse the event, wire the parts, and log once."""

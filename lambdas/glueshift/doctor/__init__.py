"""Checks a deployment, and every way round its filter. docs/doctor.md lists the checks."""

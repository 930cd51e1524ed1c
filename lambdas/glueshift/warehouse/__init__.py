"""Redshift: what does exist, and the statements that change it."""

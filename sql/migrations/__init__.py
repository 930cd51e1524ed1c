"""Numbered changes to the stored schema. A released one is never edited."""

"""The pure core: a table, its policy and what exists give the steps to take. No AWS here."""

"""Decides when each table is looked at: the ledger, the queue, the worker and the sweep."""

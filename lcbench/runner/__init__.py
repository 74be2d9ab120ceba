"""Sends the requests of an experiment, and appends what comes back to the ledger."""

"""Plans requests, sends them, and appends what comes back to the ledger."""

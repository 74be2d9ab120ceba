"""Pure functions from a ledger to findings."""

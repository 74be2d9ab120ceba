"""The user's own code: a function as a model, and the worker process that also runs memory strategies."""

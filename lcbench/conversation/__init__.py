"""The conversation benchmark: scenarios, the ways to carry a history, the fact store, and their scores."""

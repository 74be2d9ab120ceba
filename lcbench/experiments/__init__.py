"""What to ask next: the sweep, the search for the limit, and the prompts that they send."""

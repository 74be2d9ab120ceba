"""What to ask next: the sweep, the search for the limit, the comparison, and the prompts that they send."""

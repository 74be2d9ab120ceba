"""The text that the user's own documents show. Each reader counts what it leaves out, by kind."""

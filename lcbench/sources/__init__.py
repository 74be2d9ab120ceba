"""A recipe or a user's file becomes a guide of cards."""

"""Sections become terminal text, Markdown or HTML."""

"""Sections become terminal text, Markdown, HTML or PDF."""

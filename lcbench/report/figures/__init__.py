"""Each figure, drawn with Matplotlib."""

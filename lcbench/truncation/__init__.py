"""Did the whole prompt reach the model? Token estimates, probes, window sizes and the verdict."""

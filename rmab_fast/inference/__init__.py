"""Methods of analysis, one to a file, and the metrics that judge them."""

"""One HTML page that shows a model."""

"""One HTML page that shows a model. Each section yields pieces of HTML, with plots as PNG data."""

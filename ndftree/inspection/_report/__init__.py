"""One HTML page that shows a model. Each section yields pieces of HTML, with plots as PNG data.

`_page` asks the reader's questions in order. `_quality` answers how good the model is, `_columns`
and `_words` what drives it, `_failures` where it fails, and `_structure` how it is built.
"""

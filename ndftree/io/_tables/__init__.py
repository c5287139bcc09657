"""Reads and writes the files of tables.

`_containers` opens a file as a `TableSource`, which gives blocks of Arrow columns: `_delimited` for
text, `_workbooks` for sheets, and `_typed` for Parquet and Feather. In the first two, `_layout`
finds the header and `_footers` the end. `_reading` chooses the columns, and `_spelling` converts
their text. `_writing` writes predictions.
"""

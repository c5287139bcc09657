"""A model as plain data, those data as bytes, and the migrations of older formats."""

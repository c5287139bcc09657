"""Models from other libraries, and for other languages.

`_sklearn` converts trees. The exporters `_c` and `_onnx` each have an *emitter* for every kind of
block, member and link, and `_emitters` refuses a kind that has none. Both take from `_spellings`
the texts that mean each category.
"""

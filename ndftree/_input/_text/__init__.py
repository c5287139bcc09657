"""Reads free text as *terms*: words, pairs of words, and runs of three letters.

An `Alphabet` spells a text, and a `Lexicon` gives it a row of TF-IDF weights. A ridge regression on
those gives the scores that trees read. `find_texts` decides which columns are worth that.
"""

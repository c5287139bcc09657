"""Finds the terms of texts: their words, pairs of words, and runs of three letters.

A text is first *spelt*: each character becomes its letter's number, and one 0 stands before and
after each word. Every term is a part of that spelling, and is known by a key of 64 bits.
Exported models compute the same keys.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

import numpy as np

cpdef enum:
    # What a character can be, besides a letter. Letters are numbered from 1.
    BREAK = 0
    IGNORED = -1
    # Of characters with no space among them, only so many are read.
    LONGEST_STRETCH = 500
    LETTER_BASE = 4096
    PAIR_FACTOR = 8191
    WORD_BITS = 49

cdef enum:
    # Added to what `spell` caches, so that 0 marks a character not yet met.
    CACHE_SHIFT = 2

# A word's key is the sum of its letters times these. No such sum reaches 2^62.
FACTORS = np.array([pow(0x15F3A9C47B1, k + 1, 2**41 - 21) for k in range(LONGEST_STRETCH)], "i8")
cdef const int64_t[::1] factors = FACTORS


def spell(list texts, uint16_t[::1] cache, letter_of, int first_symbol):
    """Return the spellings of the texts end to end, and where each starts.

    `cache` has an entry for each code point, which `letter_of` fills. The letters from
    `first_symbol` on are each a word.
    """
    cdef uint16_t[::1] out = np.empty(sum(map(len, texts)) + 2 * len(texts), np.uint16)
    cdef int64_t[::1] starts = np.zeros(len(texts) + 1, np.int64)
    cdef int64_t end = 0, number, stretch
    cdef int letter
    cdef str text
    cdef Py_UCS4 character
    for number, text in enumerate(texts):
        if end + 2 * len(text) + 2 > out.shape[0]:
            out = np.resize(out, 2 * (end + len(text) + 1))
        out[end] = BREAK
        end, stretch = end + 1, 0
        for character in text:
            stretch = 0 if character == " " else stretch + 1
            if stretch > LONGEST_STRETCH:
                continue
            if not cache[<int64_t>character]:
                cache[<int64_t>character] = letter_of(character) + CACHE_SHIFT
            letter = cache[<int64_t>character] - CACHE_SHIFT
            if (letter == BREAK or letter >= first_symbol) and out[end - 1] != BREAK:
                out[end] = BREAK
                end += 1
            if letter > 0:
                out[end] = letter
                end += 1
            if letter >= first_symbol:
                out[end] = BREAK
                end += 1
        if out[end - 1] != BREAK:
            out[end] = BREAK
            end += 1
        starts[number + 1] = end
    return np.asarray(out[:end]), np.asarray(starts)


cdef inline int64_t word_key(const uint16_t* letters, int64_t length) noexcept nogil:
    cdef int64_t key = 0, k
    for k in range(min(length, LONGEST_STRETCH)):
        key += factors[k] * letters[k]
    return key & ((<int64_t>1 << WORD_BITS) - 1)


cdef inline int64_t run_key(const uint16_t* letters) noexcept nogil:
    return -((<int64_t>letters[0] * LETTER_BASE + letters[1]) * LETTER_BASE + letters[2])


def keys_of(const uint16_t[::1] letters, const int64_t[::1] starts):
    """Return the keys of terms, whose letters lie end to end. Each has at least three."""
    cdef int64_t[::1] keys = np.empty(starts.shape[0] - 1, np.int64)
    cdef int64_t term, first, last, gap
    for term in range(keys.shape[0]):
        first, last = starts[term], starts[term + 1] - 1
        if letters[first] != BREAK or letters[last] != BREAK:
            keys[term] = run_key(&letters[first])
            continue
        gap = first + 1
        while letters[gap] != BREAK:
            gap += 1
        keys[term] = word_key(&letters[first + 1], gap - first - 1)
        if gap < last:
            keys[term] = keys[term] * PAIR_FACTOR + word_key(&letters[gap + 1], last - gap - 1)
    return np.asarray(keys)


cdef inline int64_t list_terms(const uint16_t* letters, int64_t start, int64_t end,
                               int64_t* keys, int64_t* spans) noexcept nogil:
    """Write each term's key, and its first and last place. Return how many there are."""
    cdef int64_t n = 0, gap = start, earlier_gap = -1, word, earlier_word = 0, at, k
    for at in range(start + 1, end):
        if letters[at] != BREAK:
            continue
        word = word_key(&letters[gap + 1], at - gap - 1)
        keys[n], spans[2 * n], spans[2 * n + 1] = word, gap, at
        n += 1
        if earlier_gap >= 0:
            keys[n] = earlier_word * PAIR_FACTOR + word
            spans[2 * n], spans[2 * n + 1] = earlier_gap, at
            n += 1
        if at - gap > 2:  # or the one run would be the word itself
            for k in range(gap, at - 1):
                keys[n], spans[2 * n], spans[2 * n + 1] = run_key(&letters[k]), k, k + 2
                n += 1
        earlier_gap, earlier_word, gap = gap, word, at
    return n


cdef class TermIndex:
    """A hash table that numbers the keys of terms. It has room for `capacity` of them."""

    cdef int64_t[::1] keys
    cdef int32_t[::1] slots  # each holds a term's number, or -1
    cdef int64_t n_terms
    cdef int shift

    def __init__(self, int64_t capacity, const int64_t[::1] keys=None):
        cdef int64_t term
        self.shift = 63 - int(capacity + 1).bit_length()
        self.slots = np.full(<int64_t>1 << (64 - self.shift), -1, np.int32)
        self.keys = np.empty(capacity, np.int64)
        self.n_terms = 0 if keys is None else min(keys.shape[0], capacity)
        for term in range(self.n_terms):
            self.keys[term] = keys[term]
            self.slots[self.slot_of(keys[term])] = term

    cdef inline int64_t slot_of(self, int64_t key) noexcept nogil:
        """Return the slot that has a key, or else the free one where it belongs."""
        cdef int64_t slot = (<uint64_t>key * 0x9E3779B97F4A7C15ULL) >> self.shift
        while self.slots[slot] >= 0 and self.keys[self.slots[slot]] != key:
            slot = (slot + 1) & (self.slots.shape[0] - 1)
        return slot

    def count(self, const uint16_t[::1] letters, const int64_t[::1] starts,
              const int64_t[::1] n_rows):
        """Add the texts' terms while there is room. Each text stands in so many rows.

        Return the rows that have each term, and a first and last place that spell it.
        """
        cdef int64_t capacity = self.keys.shape[0], text, k, slot, term
        cdef int64_t[::1] counts = np.zeros(capacity, np.int64)
        cdef int64_t[:, ::1] places = np.zeros((capacity, 2), np.int64)
        cdef int32_t[::1] last_texts = np.zeros(capacity, np.int32)  # counted from 1
        cdef int64_t[:, ::1] found = _room_for_terms(starts)
        with nogil:
            for text in range(starts.shape[0] - 1):
                for k in range(list_terms(&letters[0], starts[text], starts[text + 1],
                                          &found[0, 0], &found[1, 0])):
                    slot = self.slot_of(found[0, k])
                    term = self.slots[slot]
                    if term < 0 and self.n_terms < capacity:
                        term = self.slots[slot] = self.n_terms
                        self.keys[term] = found[0, k]
                        places[term, 0] = (&found[1, 0])[2 * k]
                        places[term, 1] = (&found[1, 0])[2 * k + 1]
                        self.n_terms += 1
                    if term >= 0 and last_texts[term] <= text:
                        last_texts[term] = text + 1
                        counts[term] += n_rows[text]
        return np.asarray(counts[:self.n_terms]), np.asarray(places[:self.n_terms])

    def find(self, const uint16_t[::1] letters, const int64_t[::1] starts):
        """Return the numbers of each text's known terms, each once, and where each text's start."""
        cdef int64_t n_texts = starts.shape[0] - 1, n = 0, text, k, term
        cdef int32_t[::1] terms = np.empty(2 * letters.shape[0], np.int32)
        cdef int64_t[::1] term_starts = np.zeros(n_texts + 1, np.int64)
        cdef int32_t[::1] last_texts = np.zeros(self.n_terms, np.int32)
        cdef int64_t[:, ::1] found = _room_for_terms(starts)
        with nogil:
            for text in range(n_texts):
                for k in range(list_terms(&letters[0], starts[text], starts[text + 1],
                                          &found[0, 0], &found[1, 0])):
                    term = self.slots[self.slot_of(found[0, k])]
                    if term >= 0 and last_texts[term] <= text:
                        last_texts[term] = text + 1
                        terms[n] = term
                        n += 1
                term_starts[text + 1] = n
        return np.asarray(terms[:n]), np.asarray(term_starts)


def _room_for_terms(starts):
    """Return a row for any one text's keys, and two for their spans."""
    return np.empty((3, 2 * np.diff(starts).max(initial=1)), np.int64)


def measure(const uint16_t[::1] letters, const int64_t[::1] starts, int most_digits):
    """Return each text's number of letters, and its first whole number or NaN.

    The letters 1 to 10 are the digits.
    """
    cdef double[:, ::1] out = np.empty((starts.shape[0] - 1, 2))
    cdef double nan = np.nan, number
    cdef int64_t text, at, first, length
    for text in range(out.shape[0]):
        length, first = 0, -1
        for at in range(starts[text], starts[text + 1]):
            length += letters[at] != BREAK
            if first < 0 and 1 <= letters[at] <= 10:
                first = at
        number, at = nan if first < 0 else 0, first
        while first >= 0 and at - first < most_digits and 1 <= letters[at] <= 10:
            number = 10 * number + (letters[at] - 1)
            at += 1
        out[text, 0], out[text, 1] = length, number
    return np.asarray(out)

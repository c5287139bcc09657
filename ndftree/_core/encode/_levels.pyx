"""Looks up the features of categories."""


def look_up(const float[::1] values, const Py_ssize_t[::1] places, const Py_ssize_t[::1] owners,
            const Py_ssize_t[::1] starts, const Py_ssize_t[::1] widths,
            const Py_ssize_t[:, ::1] levels, float[:, :] out):
    """Write each row's features, as a `LevelTable` lists them. `levels` is blocks by rows."""
    cdef Py_ssize_t row, j, at
    cdef bint is_valid = levels.shape[1] == out.shape[0]
    for j in range(places.shape[0]):
        is_valid &= 0 <= places[j] < out.shape[1] and 0 <= owners[j] < levels.shape[0]
    with nogil:
        for row in range(out.shape[0] if is_valid else 0):
            for j in range(places.shape[0]):
                at = starts[j] + levels[owners[j], row] * widths[j]
                if 0 <= at < values.shape[0]:
                    out[row, places[j]] = values[at]
                else:
                    is_valid = False
    if not is_valid:
        raise ValueError("The levels do not suit their table.")

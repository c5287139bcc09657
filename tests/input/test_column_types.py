"""Every type of pandas, polars and Arrow is read, or refused by name, wherever it is given."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import assert_same_trees, boosting, forest_regressor, tree, tree_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold

from ndftree._fit._folds import read_groups
from ndftree._input._frames import without_arrow
from ndftree._input._targets import read_weights
from ndftree.inspection import compare

LEVELS = np.arange(60) % 3
X = LEVELS[:, None]

NUMBERS = [1, 2, 3]
DECIMALS = list(map(Decimal, NUMBERS))
FLAGS = [False, True, True]
WORDS = ['"a"', '"b"', '"c"']  # which are JSON too
BYTES = [b"a", b"b", b"\xff"]
IDS = [uuid.UUID(int=n) for n in NUMBERS]
DAYS = [datetime.date(2024, 1, n) for n in NUMBERS]
MOMENTS = [datetime.datetime(2024, 1, n) for n in NUMBERS]
TIMES = [datetime.time(n) for n in NUMBERS]
SPANS = [datetime.timedelta(hours=n) for n in NUMBERS]
LISTS = [[n] for n in NUMBERS]
RECORDS = [{"a": n} for n in NUMBERS]


def arrow_arrays():
    """Yield what each array holds, and the array: three values, and then a missing one."""

    def make(values, dtype=None):
        return pa.array([*values, None], dtype)

    for name in "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64":
        yield "numbers", make(NUMBERS, name)
    for name in "float16", "float32", "float64":
        yield "numbers", make(NUMBERS, "float64").cast(name)
    for decimal in pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256:
        yield "numbers", make(DECIMALS, decimal(5, 2))
    yield "flags", make(FLAGS)
    yield "flags", pa.ExtensionArray.from_storage(pa.bool8(), make([0, 1, 1], "int8"))
    for dtype in pa.string(), pa.large_string(), pa.string_view():
        yield "text", make(WORDS, dtype)
        yield "text", pa.DictionaryArray.from_arrays(make([0, 1, 2]), pa.array(WORDS, dtype))
    yield "text", pa.ExtensionArray.from_storage(pa.json_(), make(WORDS))
    yield "text", make(WORDS).dictionary_encode(null_encoding="encode")
    yield "text", pc.run_end_encode(make(WORDS))
    yield "numbers", pc.run_end_encode(make(NUMBERS))
    yield "numbers", make(NUMBERS).dictionary_encode()
    for dtype in pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1):
        yield "others", make(BYTES, dtype)
    yield "others", make([value.bytes for value in IDS], pa.uuid())
    yield "others", pa.array(pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 2), (2, 3), None]))
    for dtype in pa.date32(), pa.date64():
        yield "dates", make(DAYS, dtype)
    for dtype in pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("us", "+02:00"):
        yield "dates", make(MOMENTS, dtype)
    yield "dates", make(DAYS).dictionary_encode()
    yield "dates", pa.array(pd.array([*DAYS, None], "period[D]"))
    for dtype in pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"):
        yield "spans", make(TIMES, dtype)
    for unit in "s", "ns":
        yield "spans", make(SPANS, pa.duration(unit))
    for nested in pa.list_, pa.large_list, pa.list_view, pa.large_list_view:
        yield "nested", make(LISTS, nested(pa.int8()))
    yield "nested", make(LISTS, pa.list_(pa.int8(), 1))
    yield "nested", make(LISTS, pa.fixed_shape_tensor(pa.int8(), [1]))
    yield "nested", make(RECORDS)
    yield "nested", make(RECORDS, pa.map_(pa.string(), pa.int8()))
    yield "nested", make([(n, 0, 0) for n in NUMBERS], pa.month_day_nano_interval())
    yield "nested", pa.UnionArray.from_sparse(pa.array([0] * 4, "int8"), [make(NUMBERS)])


POLARS = {
    "numbers": [
        *((NUMBERS, dtype) for dtype in (pl.Int8, pl.UInt64, pl.Int128, pl.UInt128, pl.Object)),
        *((NUMBERS, dtype) for dtype in (pl.Float16, pl.Float32, pl.Float64)),
        (DECIMALS, pl.Decimal(38, 2)),
    ],
    "flags": [(FLAGS, pl.Boolean), (FLAGS, pl.Object)],
    "text": [(WORDS, dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(WORDS))],
    "others": [(BYTES, pl.Binary), (IDS, pl.Object)],
    "dates": [(DAYS, pl.Date), (MOMENTS, pl.Datetime("ns")), (MOMENTS, pl.Datetime("ms", "UTC"))],
    "spans": [(TIMES, pl.Time), (SPANS, pl.Duration("ms"))],
    "nested": [(LISTS, pl.List(pl.Int128)), (LISTS, pl.Array(pl.Int8, 1)), (RECORDS, None)],
}
PANDAS = {
    "numbers": [
        *((NUMBERS, dtype) for dtype in (object, "Int8", "UInt64", "Float32", "category")),
        *((NUMBERS, dtype) for dtype in (np.float16, np.longdouble, "Sparse[float]")),
        (DECIMALS, object),
    ],
    "flags": [(FLAGS, dtype) for dtype in (object, "boolean", "category", "Sparse[object]")],
    "text": [
        (WORDS, dtype)
        for dtype in (object, "string[python]", "string[pyarrow]", "category", "Sparse[object]")
    ],
    "others": [
        (BYTES, object),
        (IDS, object),
        ([pd.Interval(0.5, n) for n in NUMBERS], "interval"),
    ],
    "dates": [
        *((MOMENTS, dtype) for dtype in (object, "M8[s]", "datetime64[ns, UTC]", "period[D]")),
        (MOMENTS, "category"),
        (list(map(np.datetime64, DAYS)), object),
    ],
    "spans": [(TIMES, object), (SPANS, "m8[s]"), (list(map(np.timedelta64, SPANS)), object)],
    "nested": [(LISTS, object), (RECORDS, object)],
}


def cases():
    """Yield what a series holds, a function from positions to the series, and its frame's maker."""

    def case(contents, take, make_frame, dtype):
        name = f"{make_frame.__module__.partition('.')[0]}-{contents}-{dtype}"
        return pytest.param(contents, take, make_frame, id=name[:70])

    for contents, array in arrow_arrays():

        def chunked(rows, array=array):
            return pa.chunked_array([array[row : row + 1] for row in rows])

        def in_pandas(rows, chunked=chunked):
            return pd.Series(pd.arrays.ArrowExtensionArray(chunked(rows)))

        yield case(contents, chunked, pa.table, array.type)
        yield case(contents, in_pandas, pd.DataFrame, f"arrow-{array.type}")
    for library, kinds in (pl, POLARS), (pd, PANDAS):
        for contents, pairs in kinds.items():
            for values, dtype in pairs:

                def series(rows, library=library, values=values, dtype=dtype):
                    return library.Series([[*values, None][row] for row in rows], dtype=dtype)

                yield case(contents, series, library.DataFrame, dtype)


every_type = pytest.mark.parametrize(("contents", "take", "make_frame"), list(cases()))
GAPPY = np.arange(60) % 4


def distinct(contents, levels):
    """Return a label for each distinct value. Booleans have only two."""
    return np.where(levels == 2, 1, levels) if contents == "flags" else levels


@every_type
def test_as_a_column_of_x(contents, take, make_frame):
    frame, y = make_frame({"c": take(GAPPY)}), distinct(contents, GAPPY)
    if contents == "nested":
        with pytest.raises((TypeError, ValueError), match="Column 'c' of X"):
            tree().fit(frame, y)
        return
    model = tree().fit(frame, y)
    assert_array_equal(model.predict(frame), y)
    assert_same_trees(tree().fit(without_arrow(frame), y), model)
    for row in range(4):
        assert model.predict(make_frame({"c": take([row])})) == y[row]
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(frame[:0])


@every_type
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_as_y(contents, take, make_frame):
    series, labels = take(LEVELS), {"numbers": NUMBERS, "flags": FLAGS, "text": WORDS}
    for y in series, make_frame({"a": series}), make_frame({"a": series, "b": series}):
        if contents in labels:
            predicted = tree().fit(X, y).predict(X[:3]).reshape(3, -1)
            assert predicted[:, -1].tolist() == labels[contents]
            assert (predicted.dtype == bool) == (contents == "flags")
        else:
            with pytest.raises((TypeError, ValueError), match=r"\by\b"):
                tree().fit(X, y)
        if contents in ("numbers", "flags"):
            predicted = forest_regressor().fit(X, y).predict(X[:3]).reshape(3, -1)
            assert_allclose(predicted[:, -1], labels[contents], atol=0.5)
        else:
            with pytest.raises((TypeError, ValueError), match=r"\by\b"):
                tree_regressor().fit(X, y)
    for model in tree(), tree_regressor():
        with pytest.raises((TypeError, ValueError), match=r"\by\b"):
            model.fit(X, take(GAPPY))


@every_type
def test_as_sample_weight(contents, take, make_frame):
    series = take([0, 1, 2])
    if contents in ("numbers", "flags", "spans"):
        expected = FLAGS if contents == "flags" else np.divide(NUMBERS, 3)
        assert_allclose(read_weights(series, 3), expected)
    else:
        with pytest.raises((TypeError, ValueError), match="sample_weight"):
            read_weights(series, 3)
    with pytest.raises((TypeError, ValueError), match="sample_weight"):
        read_weights(take([0, 1, 3]), 3)


@every_type
def test_as_groups(contents, take, make_frame):
    if contents == "nested":
        with pytest.raises((TypeError, ValueError), match="groups"):
            read_groups(take(GAPPY), 60, np.arange(60))
        return
    numbers = read_groups(take(GAPPY), 60, np.arange(60))
    assert_array_equal(pd.factorize(numbers)[0], pd.factorize(distinct(contents, GAPPY))[0])


@pytest.mark.parametrize("make_frame", [pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame])
def test_each_output_of_a_table_keeps_its_type(make_frame):
    y = make_frame({"word": WORDS * 20, "flag": FLAGS * 20, "number": NUMBERS * 20})
    model = tree().fit(X, y)
    assert [classes.dtype.kind for classes in model.classes_] == ["O", "b", "i"]
    assert model.predict(X[:1]).tolist() == [[WORDS[0], False, 1]]


def test_complex_objects_are_refused():
    with pytest.raises(ValueError, match="'c' of X is complex"):
        tree().fit(pd.DataFrame({"c": pd.Series([1j, 2, None] * 20, dtype=object)}), LEVELS)


def test_a_table_that_has_not_been_read_is_refused():
    columns = {"c": LEVELS}
    for lazy, advice in [
        (pl.LazyFrame(columns), "collect"),
        (pa.table(columns).to_reader(), "read_all"),
    ]:
        with pytest.raises(TypeError, match=f"X is .*{advice}"):
            tree().fit(lazy, LEVELS)
        with pytest.raises(TypeError, match=f"y is .*{advice}"):
            tree().fit(X, lazy)


def test_models_are_compared_on_any_type_of_labels():
    labels = pl.Series(LEVELS).cast(pl.Int128)
    for y in labels, pl.DataFrame({"a": labels, "b": labels}), pa.table({"a": LEVELS, "b": LEVELS}):
        model = tree().fit(X, y)
        assert compare([model], X, y).rows[0]["accuracy"] == 1


def test_a_fit_takes_targets_weights_and_groups_of_128_bits():
    y, weights, groups = LEVELS, 1 + GAPPY, np.arange(60) // 5
    expected = boosting(max_iter=3).fit(X, y, weights, groups=groups)
    y, weights, groups = (pl.Series(values).cast(pl.Int128) for values in (y, weights, groups))
    assert_same_trees(boosting(max_iter=3).fit(X, y, weights, groups=groups), expected)


def test_scores_and_splitters_take_128_bits():
    y, weights, groups = LEVELS, 1 + GAPPY, np.arange(60) // 5
    wide = [pl.Series(values).cast(pl.Int128) for values in (y, weights, groups)]
    frame = pl.DataFrame({"c": pl.Series(GAPPY).cast(pl.Int128)})
    for model in tree().fit(frame, y), tree_regressor().fit(frame, y):
        assert model.score(frame, *wide[:2]) == model.score(frame, y, weights) < 1
    model = boosting(max_iter=3, cv=StratifiedGroupKFold(2))
    expected = clone(model).fit(pl.DataFrame({"c": GAPPY}), y, groups=groups)
    assert_same_trees(model.fit(frame, wide[0], groups=wide[2]), expected)


def test_integers_beyond_64_bits_are_told_apart_or_refused():
    def frame(values):
        return pl.DataFrame({"c": pl.Series(values * 20, dtype=pl.Int128)})

    for values in [2**62, 2**62 + 1, 2**62 + 2], [1, 2**64 - 2, 2**63], [-(2**100), 0, 2**100]:
        assert tree().fit(frame(values), LEVELS).score(frame(values), LEVELS) == 1
    with pytest.raises(ValueError, match="'c' of X holds integers beyond 64 bits"):
        tree().fit(frame([2**100, 2**100 + 1, 2**100 + 2]), LEVELS)


@pytest.mark.parametrize("values", [DECIMALS, FLAGS, IDS, DAYS, TIMES, SPANS, [None] * 3])
def test_a_value_means_the_same_in_every_library(values):
    cells = [*values, None] * 15
    frame = pd.DataFrame({"c": pd.Series(cells, dtype=object)})
    model = tree().fit(frame, GAPPY)
    in_arrow = pa.array([c and c.bytes for c in cells], pa.uuid()) if values is IDS else cells
    for other in pa.table({"c": in_arrow}), pl.DataFrame({"c": cells}):
        assert_array_equal(model.predict_proba(other), model.predict_proba(frame))

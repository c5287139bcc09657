"""Data frames and categories."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_same_trees, boosting, diagonal, every_classifier, forest, tree
from numpy.testing import assert_array_equal

LEVELS = np.arange(120) % 4
GAPPY = [None if row % 11 == 0 else int(level) for row, level in enumerate(LEVELS)]
WORDS = [None if level is None else ["north", "east", "", "NA"][level] for level in GAPPY]
DAYS = [None if level is None else datetime.datetime(2024, 1, 1 + level) for level in GAPPY]
SPANS = [None if level is None else datetime.timedelta(hours=level) for level in GAPPY]
FLAGS = [None if level is None else level == 2 for level in GAPPY]
DECIMALS = [None if level is None else decimal.Decimal(level) for level in GAPPY]
LABELS = np.array([{None: "gap", 2: "two"}.get(level, "other") for level in GAPPY])


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series(WORDS, dtype=dtype) for dtype in (object, "string", "category")),
        *(pd.Series(GAPPY, dtype=dtype) for dtype in ("Int64", "UInt8", "Float32", "category")),
        *(pd.Series(values, dtype=object) for values in (GAPPY, FLAGS, DAYS, SPANS, DECIMALS)),
        pd.Series(FLAGS, dtype="boolean"),
        pd.Series(GAPPY, dtype="Sparse[float]"),
        pd.Series(DAYS),
        pd.Series(DAYS).dt.tz_localize("UTC"),
        pd.Series(DAYS).dt.date,
        pd.Series(DAYS).dt.to_period("D"),
        pd.Series(SPANS),
        pd.cut(pd.Series(GAPPY), 4),
        *(pl.Series(WORDS, dtype=dtype) for dtype in (pl.String, pl.Categorical)),
        pl.Series(WORDS, dtype=pl.Enum(["NA", "unused", "", "east", "north"])),
        *(pl.Series(values) for values in (GAPPY, FLAGS, DAYS, SPANS, DECIMALS)),
        pl.Series(DAYS).dt.date(),
        pl.Series(DAYS).dt.replace_time_zone("UTC"),
    ],
    ids=lambda column: f"{type(column).__module__[:6]}-{column.dtype}"[:30],
)
@pytest.mark.parametrize("make", [lambda: forest(4), boosting], ids=["forest", "boosting"])
def test_columns_work_as_they_are(make, column, rng):
    library = pd if isinstance(column, pd.Series) else pl
    frame = library.DataFrame({"noise": rng.normal(size=120), "signal": column})
    model = make().fit(frame[:80], LABELS[:80])
    assert_array_equal(model.predict(frame[80:]), LABELS[80:])
    for row in (0, 1, 2):  # alone, a row may not show its column's type
        assert model.predict(frame[row : row + 1]) == LABELS[row]
    assert_array_equal(model.feature_names_in_, ["noise", "signal"])
    assert model.feature_importances_[1] > 0.9


def test_pandas_polars_and_codes_give_the_same_model(rng):
    columns = {"x": rng.normal(size=120), "word": WORDS}
    y = rng.random(120) < 0.2 + 0.2 * LEVELS
    model = forest(4).fit(pd.DataFrame(columns), y)
    assert_same_trees(model, forest(4).fit(pl.DataFrame(columns), y))
    # Equally common categories are ordered by value, so the codes follow the alphabet.
    codes = [None if word is None else ["", "NA", "east", "north"].index(word) for word in WORDS]
    coded = pd.DataFrame(columns | {"word": codes})
    for chosen in ([1], [-1], ["word"], [False, True]):
        assert_same_trees(model, forest(4, categorical_features=chosen).fit(coded, y))
    for array in (coded.to_numpy(), pd.DataFrame(columns).to_numpy().tolist()):
        assert_same_trees(model, forest(4, categorical_features=[1]).fit(array, y))


@pytest.mark.parametrize("values", [WORDS, GAPPY, FLAGS, DAYS, SPANS, DECIMALS])
def test_a_pyarrow_table_is_a_data_frame(values, rng):
    columns = {"x": rng.normal(size=120), "signal": values}
    model, table = tree().fit(pd.DataFrame(columns), LABELS), pa.table(columns)
    assert_same_trees(model, other := tree().fit(table, LABELS))
    assert_array_equal(other.feature_names_in_, ["x", "signal"])
    batch = table.to_batches()[0]
    assert_array_equal(model.predict(batch), LABELS)
    assert_array_equal(tree().fit(batch, LABELS).feature_names_in_, ["x", "signal"])
    assert_array_equal(model.predict(table.select([1, 0])), LABELS)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(table.rename_columns(["x", "other"]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_that_differs_in_nearly_every_row_is_pointed_out(make):
    frame = make({"word": WORDS, "user": [f"user{row % 110}@example.org" for row in range(120)]})
    for model in tree(), boosting(max_iter=2):
        with pytest.warns(UserWarning, match="'user' of X .* nearly all its values") as caught:
            model.fit(frame, LABELS)
        assert [warning.filename for warning in caught] == [__file__]
    assert tree(categorical_features=["user"]).fit(frame, LABELS).score(frame, LABELS) == 1


def test_categories_are_matched_by_value_not_by_code():
    frame = pd.DataFrame({"word": pd.Categorical(WORDS)})
    model = tree().fit(frame, LABELS)
    frame["word"] = frame["word"].cat.reorder_categories(frame["word"].cat.categories[::-1])
    assert_array_equal(model.predict(frame), LABELS)


def test_times_are_matched_across_units_and_zones():
    frame = pd.DataFrame({"day": pd.Series(DAYS).dt.tz_localize("UTC")})
    model = tree().fit(frame, LABELS)
    far_east = datetime.timezone(datetime.timedelta(hours=14))
    frame["day"] = frame["day"].dt.tz_convert(far_east).dt.as_unit("s")
    assert_array_equal(model.predict(frame), LABELS)


@every_classifier
def test_an_unseen_category_is_typical_and_not_missing(make):
    model = make().fit(pd.DataFrame({"word": WORDS}), LABELS)
    assert model.predict(pd.DataFrame({"word": ["west", None]})).tolist() == ["other", "gap"]


@pytest.mark.filterwarnings("ignore:.*nearly all its values differ")
@pytest.mark.parametrize("rows_per_id", [1, 2, 12])
def test_identifiers_leak_no_label(rows_per_id, rng):
    X, y = diagonal(2400)
    y ^= rng.random(2400) < 0.15
    frame = pd.DataFrame(X, columns=list("abcd"))
    with_ids = frame.assign(id=[f"id{row // rows_per_id}" for row in rng.permutation(2400)])
    plain, model = (forest(32).fit(f[:1200], y[:1200]) for f in (frame, with_ids))
    assert model.score(with_ids[1200:], y[1200:]) > plain.score(frame[1200:], y[1200:]) - 0.015
    assert model.feature_importances_[-1] < (1e-9 if rows_per_id < 3 else 0.1)


def test_categories_that_matter_only_together():
    a, b = np.arange(400) % 4, np.arange(400) // 4 % 4
    frame, y = pd.DataFrame({"a": a, "b": b}).astype("category"), (a + b) % 2
    assert forest().fit(frame, y).score(frame, y) == 1


def test_many_categories_of_many_classes(rng):
    codes = rng.integers(60, size=(3000, 1))
    y = rng.integers(8, size=60)[codes[:, 0]]
    model = tree(categorical_features=[0]).fit(codes, y)
    assert model.score(codes, y) == 1
    assert model.get_n_leaves() <= 12


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (WORDS, GAPPY, "'c' of X holds numbers, but its categories were text"),
        (pd.Categorical(GAPPY), WORDS, "'c' of X, row 1: 'east' .* held numbers"),
        (GAPPY, WORDS, "'c' of X, row 1: 'east' .* held numbers"),
        (DAYS, GAPPY, "holds numbers, but it held dates"),
        (GAPPY, DAYS, "holds dates, but it held numbers"),
        (SPANS, DAYS, "holds dates, but it held durations"),
    ],
)
def test_a_column_that_changes_its_kind_is_refused(fitted, given, message):
    model = tree().fit(pd.DataFrame({"c": fitted}), LABELS)
    with pytest.raises(ValueError, match=message):
        model.predict(pd.DataFrame({"c": given}))


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ([4], "only 4 columns"),
        ([True], "mask of 1"),
        (["e"], r"names \['e'\]"),
        ("a", "must be a list"),
        ([0.5], "must be a list"),
    ],
)
def test_bad_categorical_features(chosen, message):
    X, y = diagonal()
    with pytest.raises(ValueError, match=message):
        tree(categorical_features=chosen).fit(pd.DataFrame(X, columns=list("abcd")), y)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_array_of_numbers_is_refused_where_dates_were():
    model = tree().fit(pd.DataFrame({"a": GAPPY, "c": DAYS}), LABELS)
    with pytest.raises(ValueError, match="Column 1 of X holds numbers, but it held dates"):
        model.predict(np.zeros((1, 2)))


def test_text_in_an_array_must_be_declared():
    with pytest.raises(ValueError, match=r"Column 1 of X must hold numbers.*categorical_features"):
        tree().fit([[1, "a"], [2, "b"]], [0, 1])


def test_a_question_mark_among_numbers_is_missing():
    X, y = diagonal()
    frame = pd.DataFrame({"a": X[:, 0].astype(object)})
    frame.iloc[3, 0] = "?"
    numbers = frame.mask(frame == "?").astype(float)
    assert_same_trees(tree().fit(frame, y), tree().fit(numbers, y))
    assert tree(categorical_features=["a"]).fit(frame, y).get_n_leaves() == 1
    with pytest.raises(TypeError, match="a string or a number"):
        tree().fit(pd.DataFrame({"a": list(X)}), y)


@pytest.mark.parametrize("values", [DAYS, SPANS])
def test_times_are_the_same_categories_in_any_column_type(values):
    frame = pd.DataFrame({"c": values})
    assert tree().fit(frame.astype("category"), LABELS).score(frame, LABELS) == 1


@pytest.mark.parametrize(
    "values",
    [
        [*range(1_700_000_000 * 10**9, 1_700_000_000 * 10**9 + 60), None],
        [*(datetime.time(9, minute) for minute in range(60)), None],
    ],
)
def test_ordered_values_beside_a_missing_one_keep_every_digit(values):
    y, dtypes = np.arange(61) >= 30, [object, "Int64"] if isinstance(values[0], int) else [object]
    frames = [pd.DataFrame({"c": pd.Series(values, dtype=dtype)}) for dtype in dtypes]
    for frame in [*frames, pl.DataFrame({"c": values}), pa.table({"c": values})]:
        assert tree().fit(frame, y).score(frame, y) == 1

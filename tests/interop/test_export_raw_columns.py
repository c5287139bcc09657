"""Python, ONNX and C read text and times alike, to the last bit."""

import numpy as np
import onnx_sessions
import pandas as pd
import pytest
from c_programs import Compiled, as_number, assert_same
from helpers import encoder_of
from numpy.testing import assert_array_equal
from raw_tables import ODD_TEXTS, everything, visits

import ndftree

FAR_TIMES = ["0001-02-03", "1969-12-31 23:59:59.5", "2000-02-29", "2031-03-30 01:00", "9999-12-30"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sensitive(X, y, **settings):
    """Return a forest whose predictions move with every feature."""
    forest = ndftree.NeuralDecisionForestRegressor(
        20, max_features=2, leaf_smoothing=0, random_state=0, **settings
    )
    return forest.fit(X, y)


def in_seconds(frame):
    times = frame.select_dtypes("datetimetz")
    return frame.assign(**{name: [as_number(time) for time in times[name]] for name in times})


def assert_exports_agree(model, frame, folder):
    onnx_sessions.assert_same(model, frame, in_seconds(frame))
    said = Compiled(model, folder).outputs_with_texts(frame, 1)
    assert_array_equal(said[:, 0], model.predict(frame))


def test_all_kinds_together(tmp_path):
    X, y = everything()
    model = sensitive(X.assign(again=X["review"].str.upper()[::-1].values), y, text_features=[0, 4])
    assert len(encoder_of(model).blocks) == 8
    later = everything(1)[0][:600]
    rng, characters = np.random.default_rng(0), [*"".join(filter(None, ODD_TEXTS[:7])), *"美味😀"]
    jumbles = ["".join(rng.choice(characters, size)) for size in rng.integers(130, size=580)]
    later["again"] = [*ODD_TEXTS, *jumbles]
    later.loc[: len(ODD_TEXTS) - 1, "review"] = ODD_TEXTS
    assert_exports_agree(model, later, tmp_path)
    session = onnx_sessions.exported(model)
    for at in range(len(ODD_TEXTS)):
        onnx_sessions.assert_same(
            model, later[at : at + 1], in_seconds(later[at : at + 1]), session
        )


def test_a_text_without_terms_and_one_whose_category_is_empty(tmp_path):
    X, y = everything()
    X = X.assign(nothing=None, review=X["review"].where(X["x"] < 1, ""))
    model = sensitive(X, y, text_features=["review", "nothing"])
    assert_array_equal(Compiled(model, tmp_path).outputs_with_texts(X, 1)[:, 0], model.predict(X))
    with pytest.warns(UserWarning, match="<NA>"):
        session = onnx_sessions.exported(model)
    X.loc[::7, "review"] = None
    onnx_sessions.assert_same(model, X, in_seconds(X.fillna({"review": "<NA>"})), session)


def test_far_times_and_changes_of_the_clock(tmp_path):
    model = sensitive(*visits())
    changes = encoder_of(model).blocks[1].clock.changes
    moments = np.concatenate(
        [np.array(FAR_TIMES, "M8[ms]"), changes.astype("M8[s]") - 1, changes.astype("M8[s]")]
    )
    times = pd.DatetimeIndex(moments, tz="UTC")
    frame = pd.DataFrame({"start": times, "end": times[::-1]})
    onnx_sessions.assert_same(model, frame, in_seconds(frame))
    assert_same(model, Compiled(model, tmp_path), frame, in_seconds(frame).to_numpy())

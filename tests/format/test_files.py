"""Model files and pickles."""

import contextlib
import copy
import io
import json
import os
import pickle
import struct
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_trees, boosting, diagonal, forest, needs_posix, noisy_classes, tree
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal, assert_equal
from pictures import scene
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier
from stored_models import FIXTURES, draw_numbers, fit_all, fit_later_kinds, input_for, results_of

import ndftree
from ndftree._format import _container
from ndftree._format._container import decode, encode
from ndftree._format._files import to_bytes
from ndftree._format._migrations import FORMAT_VERSION

NAMES = ["tree", "forest", "soft", "compressed", "converted", "segmenter", "paper"]
NAMES += ["tree_regressor", "poisson", "several_numbers", "several_labels", "balanced"]
NAMES += ["boosting", "boosting_binary", "boosting_poisson", "boosting_pairs"]
INPUTS = {"numbers": draw_numbers(1, 20), "image": scene((6, 7))[0]}


@pytest.fixture(scope="module")
def models():
    return fit_all() | fit_later_kinds()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ndf"


def reloaded(model, path):
    ndftree.save(model, path)
    return ndftree.load(path)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_comes_back_whole(models, name, path):
    model, X = models[name], input_for(name, **INPUTS)
    for same in (reloaded(model, path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert type(same) is type(model)
        assert same.get_params() == model.get_params()
        assert vars(same).keys() == vars(model).keys()
        assert_equal(results_of(name, same, X), results_of(name, model, X))
        assert_array_equal(same.predict(X), model.predict(X), strict=True)
        assert to_bytes(same) == path.read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        ["1", "01"],
        ["<script>", 'a"\n\udc80'],
        np.array(["a", "b"], object),
        np.array([-3, 7], np.int8),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        [1.0, 2.0],
        pd.array([1, 2], "Int64"),
    ],
    ids=ascii,
)
def test_labels_keep_their_kind(labels, path):
    X, y = diagonal()
    model = tree().fit(X, np.asarray(labels)[y])
    assert_array_equal(reloaded(model, path).predict(X), model.predict(X), strict=True)


def test_a_loaded_forest_keeps_its_trees_parameters_and_can_grow_on(path):
    X, y = noisy_classes(200)
    model = forest(30, oob_score=True, warm_start=True, categorical_features=np.zeros(8, bool))
    loaded = reloaded(model.fit(X, y).set_params(n_estimators=32, l1=2).fit(X, y), path)
    assert_array_equal(loaded.oob_decision_function_, model.oob_decision_function_)
    assert [t.l1 for t in loaded.estimators_[29:]] == [0.5, 2, 2]
    assert [t.random_state for t in loaded.estimators_] == [
        t.random_state for t in model.estimators_
    ]
    assert_same_trees(*(m.set_params(n_estimators=34).fit(X, y) for m in (model, loaded)))
    assert loaded.oob_score_ == model.oob_score_


def test_a_loaded_boosted_model_keeps_its_record_but_not_its_splitter(path):
    X, y = noisy_classes(200)
    model = boosting(cv=KFold(3)).fit(X, y)
    loaded = reloaded(model, path)
    for name in ("oob_decision_function_", "train_score_", "validation_score_", "n_iter_per_bag_"):
        assert_equal(getattr(loaded, name), getattr(model, name))
    assert_equal(*(list(fitted.staged_decision_function(X)) for fitted in (loaded, model)))
    assert loaded.cv is None


def test_functions_and_generators_stay_out_of_the_file(path):
    model = forest(30, oob_score=lambda a, b: 0.25, random_state=np.random.default_rng(0))
    loaded = reloaded(model.fit(*diagonal()), path)
    assert (loaded.oob_score, loaded.random_state, loaded.oob_score_) == (True, None, 0.25)


@given(arrays.arrays(st.sampled_from(list("?bBhHiIqQefd")), arrays.array_shapes(min_side=0)))
def test_any_array_comes_back_bit_for_bit(array):
    back = decode(io.BytesIO(encode({"a": array})), "It")[0]["a"]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("strategy", [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED])
def test_a_strategy_for_each_part_makes_files_smaller_than_any_one_does(strategy, monkeypatch):
    with open(FIXTURES / "format_4" / "boosting_pairs.ndf", "rb") as file:
        state, _ = decode(file, "It")
    size = len(encode(state))
    monkeypatch.setattr(_container, "_STRATEGIES", [strategy])
    assert len(encode(state)) > 1.005 * size


def test_every_coding_of_an_array_gives_back_its_bits(rng):
    few = rng.choice([0.1, -0.0, 0.0, np.nan, 1e300], 5000)
    counts, noise = 4 ** rng.integers(8, size=5000), rng.normal(size=40_000)
    arrays = [few, counts, counts * 1.0, counts, counts, np.arange(5000) * 3, noise, noise > 0]
    contents = encode({"arrays": arrays})
    state, _ = decode(io.BytesIO(contents), "It")
    for found, array in zip(state["arrays"], arrays, strict=True):
        assert (found.dtype, found.tobytes()) == (array.dtype, array.tobytes())
    assert len(encode({"a": few})) < 5000 * 0.35
    assert len(encode({"a": counts, "b": counts * 1.0})) < len(encode({"a": counts})) + 30


def test_many_classes_do_not_swell_the_leaves(path, rng):
    X, y = rng.normal(size=(3000, 10)), rng.integers(1000, size=3000)
    model = reloaded(forest(2, topology="threshold", leaf_smoothing=0).fit(X, y), path)
    n_leaves = sum(t.get_n_leaves() for t in model.estimators_)
    assert path.stat().st_size < 10 * n_leaves
    tracemalloc.start()
    try:
        ndftree.load(path)
        assert tracemalloc.get_traced_memory()[1] < 400 * n_leaves
    finally:
        tracemalloc.stop()


def rewrite(path, contents):
    path.unlink(missing_ok=True)  # some file systems wait for the disk when a file is overwritten
    path.write_bytes(contents)


def refused(path, contents, message="."):
    rewrite(path, contents)
    with pytest.raises(ValueError, match=rf"model\.ndf.*{message}"):
        ndftree.load(path)
    return True


def test_what_is_no_model_is_refused_by_name(models, path):
    good = to_bytes(models["converted"])
    assert refused(path, b"", "empty")
    assert refused(path, b"a,b,label\n" * 50, "does not start as a model")
    assert refused(path, pickle.dumps(models["converted"]), "does not start as a model")
    assert refused(path, good + b"\n", "after its end")
    for position in range(1, len(good)):
        assert refused(path, good[:position], "cut short")
        assert refused(
            path, good[:position] + bytes([good[position] ^ 0x10]) + good[position + 1 :]
        )


def sealed(text, blobs=b"", claimed=None, version=1):
    body = zlib.compress(text + blobs, 0)
    sizes = len(body), len(text), claimed or len(blobs)
    contents = b"\x89NDF\r\n\x1a\n" + struct.pack("<IQQQ", version, *sizes) + body
    return contents + struct.pack("<I", zlib.crc32(contents))


def sealed_as_it_is(state):
    """Return a state's file without the search for a small one, which takes long."""
    blobs = []

    def store(array):
        blobs.append(array.ravel().view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        return {"$array": [array.dtype.str[1:], array.shape, array.dtype.str[1:]]}

    text = json.dumps(state, default=store).encode()
    return sealed(text, b"".join(blobs), version=FORMAT_VERSION)


def test_false_claims_allocate_nothing(path):
    tracemalloc.start()
    try:
        assert refused(path, sealed(b"{}", claimed=2**60), "claims more data")
        assert refused(path, sealed(b'{"$array":["f8",[100000,100000],"u1"]}'), "claims more data")
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
    assert refused(path, sealed(b'{"$array":["O",[1],"u1"]}', b"\0"), "unknown encoding")
    assert refused(path, sealed(b"[" * 100_000))


def test_a_newer_format_says_to_upgrade(models, path):
    assert refused(path, sealed(b"{}", version=FORMAT_VERSION + 1), "Upgrade ndftree")
    with pytest.raises(ValueError, match="Upgrade ndftree"):
        tree().__setstate__(models["tree"].__getstate__() | {"format_version": 99})


@pytest.mark.parametrize(
    ("name", "value"),
    [("threshold_inputs", 99), ("network_inputs", -1), ("kinds", 0), ("lengths", 10**9)],
)
def test_a_pickle_with_indices_out_of_range_is_refused(models, name, value):
    state = models["forest"].__getstate__()
    state["fitted"]["members"][0]["trees"][name][0] = value
    with pytest.raises(ValueError, match="The pickle is not a valid ndftree model"):
        forest().__setstate__(state)


def slots(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list) and key != "parameters":
            yield from slots(holder[key])


def damage(state, rng):
    everywhere = list(slots(state))
    holder, key = everywhere[rng.integers(len(everywhere))]
    value, way = holder[key], rng.integers(6)
    if isinstance(value, np.ndarray) and value.size and way < 4:
        extremes = np.array([-1, 0, 1, 2, 3, 17, 255, 2**31 - 1, -(2**31), np.nan, np.inf, 1e30])
        with np.errstate(all="ignore"):
            value.flat[rng.integers(value.size)] = rng.choice(extremes).astype(value.dtype)
    elif isinstance(value, np.ndarray | list) and way == 4:
        holder[key] = value[1:]
    elif way == 0:
        del holder[key]
    else:
        strangers = [
            None,
            -1,
            0,
            10**30,
            0.5,
            "x",
            [],
            {},
            [[]],
            np.zeros(0),
            np.ones((2, 2), "i4"),
        ]
        holder[key] = strangers[rng.integers(len(strangers))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.filterwarnings("ignore:The truth value of an empty array")  # an error from NumPy 2.2
@pytest.mark.parametrize("name", NAMES)
def test_fuzzed_contents_with_a_good_checksum_are_refused_or_harmless(models, name, path, rng):
    good = pickle.dumps(decode(io.BytesIO(to_bytes(models[name])), "It")[0])
    X = input_for(name, **INPUTS)
    n_refused = 0
    for _ in range(300):
        state = pickle.loads(good)
        damage(state, rng)
        rewrite(path, sealed_as_it_is(state))
        try:
            model = ndftree.load(path)
        except ValueError as error:
            n_refused += 1
            message = str(error)
        else:
            message = path.name
            with contextlib.suppress(ValueError):  # it may now expect other input
                results = results_of(name, model, X)
                # A huge score is valid, and its exponential overflows.
                may_overflow = (name == "boosting_poisson") & (results[name] > 1e250)
                assert (np.isfinite(results[name]) | may_overflow).all()
                assert np.isfinite(results.get(f"{name}_quantiles", 0)).all() or may_overflow.any()
                if not is_regressor(model):
                    n_outputs = getattr(model, "n_outputs_", 1)
                    assert np.allclose(results[name].sum(axis=-1), n_outputs, atol=1e-5)
        assert path.name in message
    assert 110 < n_refused < 300


def test_a_failure_while_saving_leaves_the_old_file(models, path, monkeypatch):
    ndftree.save(models["tree"], path)
    before = path.read_bytes()

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        ndftree.save(models["forest"], path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@needs_posix
def test_saving_follows_a_link_and_keeps_permissions(models, path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    ndftree.save(models["tree"], link)
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (to_bytes(models["tree"]), 0o600)


def test_what_cannot_be_saved(models, path):
    with pytest.raises(NotFittedError):
        ndftree.save(forest(), path)
    with pytest.raises(TypeError, match="from_sklearn"):
        ndftree.save(DecisionTreeClassifier().fit(*diagonal()), path)
    with pytest.raises(FileNotFoundError, match=r"nowhere.+m\.ndf"):
        ndftree.save(models["tree"], path.parent / "nowhere" / "m.ndf")
    with pytest.raises(OSError, match="not a regular file"):
        ndftree.save(models["tree"], path.parent)
    assert not list(path.parent.iterdir())

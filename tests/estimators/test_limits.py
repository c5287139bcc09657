"""Oversized settings and targets are refused before they take time or memory."""

import numpy as np
import pytest
from helpers import boosting, diagonal, forest, needs_linux, not_sanitized, run_script, tree
from pictures import scenes, segmenter

import ndftree


@pytest.mark.parametrize("make", [tree, forest, boosting, ndftree.SoftDecisionForestClassifier])
def test_a_class_for_each_row_is_refused(make, rng):
    with pytest.raises(ValueError, match="20,000 classes in 20,000 rows"):
        make().fit(rng.normal(size=(20_000, 2)), np.arange(20_000))


def test_many_classes_of_two_rows_are_fitted():
    y = np.arange(10_002) // 2
    assert len(tree(max_depth=2).fit(y[:, None], y).classes_) == 5001


@pytest.mark.parametrize(
    "make",
    [
        ndftree.NeuralDecisionForestClassifier,
        ndftree.NeuralDecisionForestRegressor,
        ndftree.SoftDecisionForestClassifier,
    ],
)
def test_a_billion_trees_are_refused(make):
    with pytest.raises(ValueError, match="n_estimators"):
        make(10**9).fit(*diagonal())


@pytest.mark.parametrize("name", ["n_estimators", "n_boxes"])
def test_a_segmenter_refuses_a_billion(name):
    with pytest.raises(ValueError, match=f"{name} must be .* from 1 to 100"):
        segmenter().set_params(**{name: 10**9}).fit(*scenes())


@needs_linux
@not_sanitized
def test_boxes_that_do_not_fit_in_memory_name_their_parameters():
    script = """
        import resource, numpy as np, ndftree
        image = np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)
        model = ndftree.NeuralDecisionForestSegmenter(
            n_boxes=100_000, radius=4, use_position=False, n_jobs=1
        )
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
        try:
            model.fit([image], [image // 128])
        except MemoryError as error:
            print(error)
    """
    assert "Lower n_boxes or max_pixels" in run_script(script)

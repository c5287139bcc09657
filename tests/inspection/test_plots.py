"""Plots and the HTML report."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import forest, noisy_classes, tree
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scene, scenes, segmenter
from scipy.stats import entropy
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import confusion_matrix

from ndftree import inspection
from ndftree._image._input._pictures import Picture
from ndftree._utils._windows import Window
from ndftree.inspection._plots._images import unit_activations

IMAGE, MASK = scene((30, 44), 9)


@pytest.fixture
def ax():
    return pyplot.subplots()[1]


@pytest.fixture(scope="module")
def labeller():
    return segmenter(topology="mlp", weight_price=None, n_stages=2, max_depth=3).fit(
        *scenes(noise=90)
    )


@pytest.fixture(scope="module")
def classifier():
    return forest(2, topology="mlp", weight_price=None, bootstrap=False).fit(*noisy_classes())


def texts(items):
    return [item.get_text() for item in items]


def test_tree(classifier, ax):
    assert inspection.plot_tree(classifier, max_depth=2, ax=ax) is ax
    boxes = [text for text in texts(ax.texts) if text.startswith("#")]
    assert len(boxes) == 7
    assert boxes[0].startswith("#0: 600 samples\nnetwork")
    with pytest.raises(ValueError, match="Lower max_depth"):
        inspection.plot_tree(tree(topology="threshold").fit(*noisy_classes(2000)), max_depth=None)


def test_network(classifier, ax):
    assert inspection.plot_network(classifier, ax=ax) is ax
    node = inspection.get_node(classifier)
    assert set(texts(ax.get_yticklabels())) == set(node.inputs)
    n_lines = [len(lines.get_segments()) for lines in ax.collections[:2]]
    assert n_lines == [np.count_nonzero(matrix) for matrix in node.weights]
    with pytest.raises(ValueError, match="is a leaf"):
        inspection.plot_network(classifier, int(classifier.apply(np.zeros((1, 8)))[0, 0]))


def test_importances_and_leaves(classifier, labeller, ax):
    assert inspection.plot_importances(classifier, max_bars=3, ax=ax) is ax
    shares = list(inspection.importances(classifier).values())
    assert [bar.get_width() for bar in ax.patches] == shares[:3]
    points = inspection.plot_leaf_statistics({"a": classifier, "_b": labeller}).collections
    found = inspection.describe(labeller)
    assert_allclose(points[1].get_offsets(), [[found.mean_leaf_entropy, found.mean_leaf_size]])


def test_confusion_matrix(classifier, ax):
    X, y = noisy_classes(seed=1)
    assert inspection.plot_confusion_matrix(classifier, X, y, class_names={1: "one"}, ax=ax) is ax
    expected = 100 * confusion_matrix(y, classifier.predict(X), normalize="true")
    assert_allclose(ax.images[0].get_array() ** 2, expected)
    assert texts(ax.get_yticklabels()) == ["0", "one", "2", "3"]


def test_overlay_colours_match_their_legend(ax):
    options = {"classes": [0, 1, 2, 3], "class_names": {2: "sky"}, "ignore_label": 0, "alpha": 1}
    assert inspection.plot_overlay(IMAGE, MASK, ax=ax, **options) is ax
    shown, legend = ax.images[0].get_array(), ax.get_legend()
    assert texts(legend.get_texts()) == ["1", "sky"]
    for value, patch in zip([1, 2], legend.get_patches(), strict=True):
        assert_allclose(shown[value == MASK] - patch.get_facecolor()[:3], 0, atol=1e-9)
    assert_allclose(shown[MASK == 0], IMAGE[MASK == 0] / 255)


def test_uncertainty(labeller, ax):
    assert inspection.plot_uncertainty(labeller, IMAGE, ax=ax) is ax
    expected = entropy(labeller.predict_proba(IMAGE), base=2, axis=2)
    assert_allclose(ax.images[0].get_array(), expected, atol=1e-5)


def test_a_roots_output_map_is_its_split(ax):
    model = segmenter(1, topology="mlp", weight_price=None, max_depth=1).fit(*scenes())
    picture = Picture(IMAGE, "", 2)
    output, probabilities = (
        unit_activations(model, picture, Window.whole(picture.shape), inspection.get_node(model))[
            ..., -1
        ],
        model.predict_proba(IMAGE),
    )
    most_left = probabilities.reshape(-1, 3)[output.argmax()]
    assert_array_equal((probabilities == most_left).all(axis=2), output >= 0.5)
    assert inspection.plot_hidden_units(model, IMAGE, max_units=2, ax=ax) is ax
    assert_array_equal(ax.images[-1].get_array(), output)


def test_boxes_and_offsets(labeller, ax):
    assert inspection.plot_boxes(labeller, tree=-1, image=IMAGE, ax=ax) is ax
    corners = [patch.get_bbox().extents[[1, 0, 3, 2]] + 0.5 for patch in ax.patches]
    assert set(map(tuple, corners)) == set(inspection.get_node(labeller, tree=-1).boxes)
    heat = inspection.plot_offset_importances(labeller).images[0].get_array()
    assert_allclose(heat.sum(), 1, atol=1e-3)
    with pytest.raises(TypeError, match="needs a segmenter"):
        inspection.plot_boxes(tree().fit(*noisy_classes()))


def test_a_frozen_segmenter_is_a_segmenter(labeller, ax):
    frozen = FrozenEstimator(labeller)
    assert inspection.plot_uncertainty(frozen, IMAGE, ax=ax) is ax
    assert inspection.plot_confusion_matrix(frozen, IMAGE, MASK, ax=ax) is ax
    rows = inspection.compare([frozen, labeller], IMAGE, MASK).rows
    assert len({(row["jaccard"], row["n_bytes"]) for row in rows}) == 1


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        links = [value for name, value in attributes if name in ("src", "href")]
        self.sources += [link for link in links if not link.startswith("#")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    X, y = noisy_classes(300, 3, 2)
    frame = pd.DataFrame(X, columns=["<script>alert(1)</script>", r"$\frac{$", "{title}"])
    y = np.array(["</td><iframe>", "$x^{$"])[y]
    model = forest(2, weight_price=None).fit(frame, y)
    inspection.write_report(model, tmp_path / "r.html", frame, y, title="</title><script>")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "iframe", "link"}
    assert "</title><script>" in page.text
    assert "<script>alert(1)</script>" in page.text
    assert len(page.sources) == 14
    for source in page.sources:
        picture = base64.b64decode(source.removeprefix("data:image/png;base64,"))
        assert pyplot.imread(io.BytesIO(picture)).std() > 0
    assert not pyplot.get_fignums()


def test_reports_of_a_segmenter_and_of_a_single_leaf(labeller, tmp_path):
    inspection.write_report(labeller, tmp_path / "r.html", IMAGE, MASK)
    page = Page(tmp_path / "r.html")
    assert len(page.sources) == 11
    assert f"{labeller.score(IMAGE, MASK):.2%}" in page.text
    inspection.write_report(tree().fit([[0], [0]], [0, 1]), tmp_path / "r.html")
    assert "#0 leaf" in Page(tmp_path / "r.html").text

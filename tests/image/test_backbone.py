"""Segmenters that also learn from a pretrained network's features."""

import json
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from backbones import save_backbone
from files import run, succeed
from numpy.testing import assert_allclose, assert_array_equal
from pictures import changed, phantoms, scene, scenes, segmenter
from PIL import Image
from scipy import ndimage
from sklearn.linear_model import Ridge

import ndftree
from ndftree._format._container import encode
from ndftree._format._state import pack_parameters
from ndftree._image import cascade_of, pixel_model_of
from ndftree._image._backbone import _embedding, _head
from ndftree._image._backbone import _pretrained as _backbone
from ndftree._image._input._pictures import Picture
from ndftree._image._train import _head_training
from ndftree._utils._windows import Window
from ndftree.inspection._plots._style import own_figures

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")
F = torch.nn.functional

COMMIT = "c0ffee" * 6 + "0123"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def model(folder):
    return segmenter(backbone=folder, n_stages=2).fit(*scenes(noise=90))


@pytest.fixture(autouse=True)
def no_features(monkeypatch):
    monkeypatch.setattr(_embedding, "FEATURES", _embedding.Cache(2**30))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(_embedding, "_WINDOW_SIDE", 32)
    monkeypatch.setattr(_embedding, "_RIM", 4)


@pytest.fixture
def inputs(monkeypatch):
    """All that goes through the network."""
    seen, original = [], _backbone.Backbone.run
    monkeypatch.setattr(
        _backbone.Backbone, "run", lambda self, x: seen.append(x) or original(self, x)
    )
    return seen


def head_shares(model, picture, window=None, folds=None):
    levels = cascade_of(model).head.levels(picture, window or Window.whole(picture.shape), 1, folds)
    return np.moveaxis(levels, 0, -1) / 2**13


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet"])
@pytest.mark.parametrize("zoom", [1, 2])
def test_the_head_is_a_softmax_of_interpolated_features(kind, zoom, tmp_path, monkeypatch):
    side = max(scenes()[1][0].shape)
    monkeypatch.setattr(_embedding, "_WINDOW_SIDE", 2 * side - (zoom == 1))
    save_backbone(tmp_path, kind)
    stated = {"image_mean": [0.5, 0.4, 0.3], "image_std": 0.25}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    model, (image, _) = segmenter(backbone=tmp_path).fit(*scenes()), scene((24, 40), 7)
    monkeypatch.undo()

    pixels = torch.tensor((image / 255 - stated["image_mean"]) / 0.25).float().permute(2, 0, 1)
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(tmp_path)
        pixels = F.interpolate(pixels[None], scale_factor=zoom, mode="bilinear")
        grid = network(pixels, **options).last_hidden_state
        if kind != "resnet":
            grid = grid[:, 1:].reshape(1, 6 * zoom, 10 * zoom, 12).permute(0, 3, 1, 2)
        kernel = torch.outer(*torch.tensor([[1, 6, 1]] * 2) / 8).expand(12, 1, 3, 3)
        grid = F.conv2d(F.pad(grid, [1] * 4, "replicate"), kernel, groups=12)
        features = F.interpolate(grid, (24, 40), mode="bilinear")[0]
    weights = torch.tensor(cascade_of(model).head.weights[0])
    expected = (features.permute(1, 2, 0) @ weights[:-1] + weights[-1]).softmax(-1)
    assert_allclose(head_shares(model, Picture(image, "", 2)), expected, atol=2e-3)
    assert np.ptp(expected.numpy()) > 0.5


def test_the_regression_is_scikit_learns_ridge(rng):
    X, weights, folds = rng.normal(size=(900, 6)), rng.uniform(0.5, 1.5, 900), np.arange(900) % 3
    targets = np.eye(3)[X[:, :3].argmax(axis=1)]
    sets = _head_training._regress(np.c_[X, np.ones(900)], targets, weights, folds)
    for found, rows in zip(sets, [folds >= 0, folds != 0, folds != 1, folds != 2], strict=True):
        peer = Ridge(_head_training._PENALTY).fit(X[rows], targets[rows], weights[rows])
        assert_allclose(found, np.vstack([peer.coef_.T, peer.intercept_]), atol=1e-3)


def test_the_head_learns_from_the_features_that_it_predicts_from(
    model, small_windows, rng, monkeypatch
):
    monkeypatch.setattr(_head, "_SMOOTHING", [1])
    head, picture = cascade_of(model).head, Picture(scene((70, 45))[0], "", 2)
    places = rng.integers([[70], [45]], size=(2, 300))
    drawn = _head_training.Drawn(0, picture, places, None, 0)
    logits = _head_training._features_at(head.embedding, drawn) @ head.weights[0, :-1]
    expected = torch.tensor(logits + head.weights[0, -1]).softmax(-1)
    assert_allclose(head_shares(model, picture)[*places], expected, atol=2e-4)


def test_a_pixel_gets_the_weights_of_its_fold_and_a_mirrored_copy_its_own(model, rng):
    head, picture = cascade_of(model).head, Picture(scene((32, 42))[0], "", 2)
    weights = rng.normal(size=(4, *head.weights.shape[1:])).astype(np.float32)

    def shares(weights, picture, folds=None):
        other = replace(head, weights=weights)
        return other.levels(picture, Window((3, 0), (30, 42)), 1, folds)

    mixed = shares(weights, picture, lambda places: 2 * (places[1] >= 20))
    assert_array_equal(mixed[..., :18], shares(weights[1:2], picture)[..., :18])
    assert_array_equal(mixed[..., 22:], shares(weights[3:], picture)[..., 22:])
    mirrored = shares(weights, picture.mirrored(), lambda places: 2 * (places[1] < 22))
    assert_array_equal(mirrored[..., ::-1], mixed)


@pytest.mark.parametrize("grid_step", [1, 3])
def test_tiles_regions_and_threads_do_not_change_the_result(folder, small_windows, grid_step):
    model = segmenter(backbone=folder, n_stages=2, grid_step=grid_step).fit(*scenes(noise=90))
    image = scene((75, 101), 9, noise=90)[0]
    whole = model.predict_proba(image)
    assert_allclose(whole.sum(axis=-1), 1, atol=1e-5)
    for tile_size, n_jobs in (13, 1), (40, 2):
        _embedding.FEATURES.done.clear()
        tiled = model.set_params(n_jobs=n_jobs).predict_proba(image, tile_size=tile_size)
        assert_array_equal(tiled, whole)
    assert_array_equal(model.predict_proba(image, region=np.s_[50:, 7:9]), whole[50:, 7:9])
    da = pytest.importorskip("dask.array")
    lazy = ndftree.dask.predict_proba(model, da.from_array(image, (20, 50, 3)))
    assert_array_equal(lazy.compute(), whole)


def test_a_fit_does_not_depend_on_the_threads_and_leaves_those_of_torch(folder):
    before, each = torch.get_num_threads(), []
    for n_jobs in 1, 2:
        _embedding.FEATURES.done.clear()
        model = segmenter(backbone=folder, n_jobs=n_jobs).fit(*scenes(noise=90))
        each.append(model.predict_proba(scene(seed=8)[0]))
    assert_array_equal(*each)
    assert torch.get_num_threads() == before


def test_a_large_image_goes_in_bounded_windows_and_only_where_it_is_painted(folder, inputs):
    image = np.tile(scene((100, 100))[0], (30, 20, 1))
    strokes = np.full(image.shape[:2], 9, np.uint8)
    strokes[10, :50], strokes[40, :50] = 0, 1
    segmenter(backbone=folder, ignore_label=9).fit(image, strokes)
    assert len(inputs) == 1
    assert max(inputs[0].shape) <= 728


def test_features_are_computed_once_for_stages_copies_and_refits(folder, inputs):
    images, masks = scenes()
    model = segmenter(backbone=folder, n_stages=3, mirror=True, lighting_jitter=0.2)
    model.fit(images, masks).predict(images)
    model.fit([image.copy() for image in images], [mask % 2 for mask in masks])
    assert len(inputs) == len(images)
    images[0][5, 5] ^= 128
    model.predict(images)
    assert len(inputs) == len(images) + 1


def test_stages_share_one_pass_when_the_features_do_not_fit_in_the_cache(folder, inputs):
    _embedding.FEATURES.most_bytes = 0
    model = segmenter(backbone=folder, n_stages=3).fit(*scenes())
    assert len(inputs) == 2 * 4
    assert _embedding.FEATURES.n_bytes == cascade_of(model).head.kept.n_bytes == 0


def test_the_cache_drops_the_oldest_computes_once_and_outlives_an_error():
    cache, calls = _embedding.Cache(20), []

    def get(key):
        return cache.get(key, lambda: calls.append(key) or np.zeros(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(get, [b"a"] * 40))
    for key in b"b", b"a", b"c", b"a", b"b":
        get(key)
    with pytest.raises(ZeroDivisionError):
        cache.get(b"d", lambda: 1 / 0)
    get(b"d")
    assert calls == [b"a", b"b", b"c", b"b", b"d"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image[..., 0] // 2 + image[..., 2] // 4,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: image[..., :2] - 300.0,
        lambda image: image.repeat(7, axis=-1)[..., :20],
    ],
    ids=["grey", "12 bits", "2 channels", "20 channels"],
)
def test_any_kind_of_image_reaches_the_network_as_colours(folder, inputs, convert):
    (images, masks), (image, mask) = scenes(noise=10), scene(seed=9, noise=10)
    model = segmenter(backbone=folder).fit(list(map(convert, images)), masks)
    assert model.score(convert(image), mask) > 0.9
    assert np.mean(head_shares(model, Picture(convert(image), "", 2)).argmax(-1) == mask) > 0.6
    assert all(
        planes.shape == (3, 32, 32) and 0 <= planes.min() < planes.max() <= 1 for planes in inputs
    )


def test_a_volume_goes_slice_by_slice(folder, inputs):
    volumes, masks = phantoms()
    model = segmenter(backbone=folder, spatial_ndim=3, n_stages=2).fit(volumes[:2], masks[:2])
    assert [planes.shape for planes in inputs] == [(3, 20, 24)] * 24
    assert model.score(volumes[2], masks[2]) > 0.7
    whole = model.predict_proba(volumes[2])
    assert_array_equal(model.predict_proba(volumes[2], tile_size=7), whole)
    deep, flat = (Picture(volume, "", 3) for volume in (volumes[2], volumes[2][5:6]))
    assert_array_equal(head_shares(model, deep)[5], head_shares(model, flat)[0])


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (17, 9)])
def test_images_smaller_than_a_cell(model, shape):
    assert_allclose(model.predict_proba(scene(shape)[0]).sum(axis=-1), np.ones(shape), atol=1e-5)


def test_one_class_and_a_blank_image(folder):
    image = np.zeros((20, 20), np.uint8)
    assert (segmenter(backbone=folder).fit(image, image + 4).predict(image) == 4).all()


def strokes_on(mask):
    strokes = np.full_like(mask, 9)
    strokes[4::12] = mask[4::12]
    return strokes


def scores_with_and_without(backbone, images, masks):
    for choice in backbone, None:
        model = ndftree.NeuralDecisionForestSegmenter(
            backbone=choice, ignore_label=9, random_state=0
        )
        model.fit(images[:3], [strokes_on(mask) for mask in masks[:3]])
        yield model.score(images[3:], masks[3:])


def test_a_backbone_that_knows_nothing_does_no_harm(folder, rng):
    """The things are finer than its cells."""
    masks = list((ndimage.gaussian_filter(rng.normal(size=(5, 64, 64)), (0, 1, 1)) > 0) * 1)
    both, alone = scores_with_and_without(folder, [rng.normal(m, 0.3) for m in masks], masks)
    assert both > alone - 0.015 > 0.75


def test_half_the_trees_ignore_a_head_that_is_clearly_worse(folder, rng, monkeypatch):
    monkeypatch.setattr(_head_training, "_CLEARLY_BETTER", -1)
    monkeypatch.setattr(_head_training, "_CLEARLY_WORSE", 0)
    masks = list((ndimage.gaussian_filter(rng.normal(size=(3, 64, 64)), (0, 1, 1)) > 0) * 1)
    images = [rng.normal(mask, 0.5) for mask in masks]
    model = ndftree.NeuralDecisionForestSegmenter(backbone=folder, ignore_label=9, random_state=0)
    cascade = cascade_of(model.fit(images, [strokes_on(mask) for mask in masks]))
    (stage,), flipped = cascade.stages, replace(cascade.head, weights=-cascade.head.weights)

    def votes(trees, head):
        other = replace(cascade, stages=(replace(stage, trees=trees),), head=head)
        return changed(model, cascade=other).predict_proba(images[0])

    assert_array_equal(votes(stage.trees[1::2], cascade.head), votes(stage.trees[1::2], flipped))
    assert not np.allclose(votes(stage.trees[::2], cascade.head), votes(stage.trees[::2], flipped))


def test_dinov2_tells_apart_what_filters_cannot():
    """Two photographs, each under new colours in every image."""
    data, rng = pytest.importorskip("skimage.data"), np.random.default_rng(0)
    try:
        _backbone.open_backbone("facebook/dinov2-small")
    except OSError:
        pytest.skip("the hub cannot be reached")
    images, masks = [], []
    for index in range(5):
        top, left = rng.integers(120, size=2)
        crops = [photo[top:, left:][:168, :140] for photo in (data.chelsea(), data.coffee())]
        crops = [photo[..., rng.permutation(3)] for photo in crops]
        order = [index % 2, 1 - index % 2]
        images.append(np.hstack([crops[at] for at in order]))
        masks.append(np.tile(np.repeat(order, 140), (168, 1)))
    both, alone = scores_with_and_without("facebook/dinov2-small", images, masks)
    assert both > max(alone + 0.1, 0.9)


def test_a_file_holds_no_weights_and_predicts_the_same(model, folder, tmp_path):
    image = scene(seed=8)[0]
    expected = model.predict_proba(image)
    ndftree.save(model, tmp_path / "m.ndf")
    for other in ndftree.load(tmp_path / "m.ndf"), pickle.loads(pickle.dumps(model)):
        assert str(other.backbone) == str(folder)
        assert "network" not in vars(pixel_model_of(other).cascade.head.embedding.backbone)
        assert_array_equal(other.predict_proba(image), expected)
    assert (folder / "model.safetensors").read_bytes()[-64:] not in pickle.dumps(model)


def test_moved_changed_and_missing_weights(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "first")
    ndftree.save(segmenter(backbone="first").fit(*scenes()), tmp_path / "m.ndf")
    monkeypatch.chdir(folder)
    model = ndftree.load(tmp_path / "m.ndf")
    assert model.score(*scene(seed=8)) > 0.9

    (tmp_path / "first").rename(tmp_path / "second")
    model = ndftree.load(tmp_path / "m.ndf")
    with pytest.raises(FileNotFoundError, match=r"no backbone in .*first\. Set backbone to"):
        model.score(*scene(seed=9))
    assert model.set_params(backbone=tmp_path / "second").score(*scene(seed=9)) > 0.9
    save_backbone(tmp_path / "second", seed=1)
    with pytest.raises(ValueError, match="second holds other weights than the model was fitted"):
        model.score(*scene(seed=10))


def test_plots_find_moved_weights(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "first")
    stored = pickle.dumps(segmenter(backbone=tmp_path / "first").fit(*scenes(noise=90)))
    (tmp_path / "first").rename(tmp_path / "second")
    model = pickle.loads(stored).set_params(backbone=tmp_path / "second")
    with own_figures():
        assert ndftree.inspection.plot_hidden_units(model, scene(seed=11)[0]) is not None


def test_the_same_weights_under_another_configuration_are_refused(model, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    moved = pickle.loads(pickle.dumps(model)).set_params(backbone=tmp_path)
    assert_array_equal(moved.predict(scene(seed=8)[0]), model.predict(scene(seed=8)[0]))
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"num_attention_heads": 6}))
    with pytest.raises(ValueError, match="gives other features than the model was fitted with"):
        moved.predict(scene(seed=9)[0])


@pytest.fixture
def mock_hub(folder, tmp_path, monkeypatch):
    """It serves one network, whose snapshot is in its `cache` once it is downloaded."""

    def download(name, revision, allow_patterns, local_files_only=False):
        assert not any(
            pattern.endswith((".py", ".bin")) or pattern == "*" for pattern in allow_patterns
        )
        if not local_files_only:
            download.calls.append((name, revision))
            if download.is_up:
                shutil.copytree(folder, download.cache, dirs_exist_ok=True)
        if not download.cache.exists():
            raise FileNotFoundError("not found")
        return str(download.cache)

    download.calls, download.cache, download.is_up = [], tmp_path / COMMIT, True
    monkeypatch.setattr(hub, "snapshot_download", download)
    yield download
    _backbone._fetch_latest.cache_clear()


def test_a_stored_model_downloads_its_own_revision_and_says_so(mock_hub):
    stored = pickle.dumps(segmenter(backbone="lab/net").fit(*scenes()).fit(*scenes()))
    pickle.loads(stored).predict(scene(seed=8)[0])
    shutil.rmtree(mock_hub.cache)
    model = pickle.loads(stored)
    assert mock_hub.calls == [("lab/net", None)]
    with pytest.warns(UserWarning, match="Downloading the model's backbone 'lab/net'"):
        assert model.score(*scene(seed=9)) > 0.9
    assert mock_hub.calls[1:] == [("lab/net", COMMIT)]


def test_a_name_that_cannot_be_had(mock_hub):
    mock_hub.is_up = False
    with pytest.raises(OSError, match="'lab/net' is no folder here, and could not be had"):
        segmenter(backbone="lab/net").fit(*scenes())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}, "code"),
        ({"attn_implementation": "lab/kernel"}, "attn_implementation may need code from the hub"),
        ({"num_hidden_layers": 2}, r"lacks weights, such as encoder\.layer\.1"),
    ],
)
def test_code_is_not_run_and_weights_are_not_made_up(folder, tmp_path, settings, message):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match=message):
        segmenter(backbone=tmp_path).fit(*scenes())
    assert not (tmp_path / "ran").exists()


def test_folders_that_hold_no_backbone(folder, tmp_path):
    with pytest.raises(ValueError, match="BertModel, not for images"):
        segmenter(backbone=save_backbone(tmp_path, "bert")).fit(*scenes())
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="cannot be loaded"):
        segmenter(backbone=tmp_path).fit(*scenes())
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="Weights in a pickle are not read"):
        segmenter(backbone=tmp_path).fit(*scenes())
    with pytest.raises(ValueError, match="backbone must be None or a name on the Hugging Face"):
        segmenter(backbone=True).fit(*scenes())


def test_without_the_extra(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModuleNotFoundError, match=r"needs transformers.*ndftree\[backbone\]"):
        segmenter(backbone=tmp_path).fit(*scenes())


@pytest.mark.parametrize(
    "change",
    [
        {"stride": 0},
        {"zoom": 99},
        {"width": 11},
        {"revision": "../x"},
        {"deviations": np.zeros(3)},
        {"is_bgr": "no"},
    ],
)
def test_a_damaged_description_is_refused(model, tmp_path, change):
    fitted, parameters = model._export(), pack_parameters(model.get_params())
    fitted["head"]["backbone"] |= change
    state = {"estimator": "segmenter", "parameters": parameters, "fitted": fitted}
    (tmp_path / "m.ndf").write_bytes(encode(state))
    with pytest.raises(ValueError, match=r"m\.ndf is not a valid ndftree model"):
        ndftree.load(tmp_path / "m.ndf")


def test_refining_compressing_and_inspecting(model, folder, tmp_path):
    pairs, new = scenes(noise=90), scene(seed=9, noise=90)
    smaller = ndftree.compress(model, *pairs, max_bytes=4000, random_state=0)
    for other in smaller, ndftree.refine(model, *pairs, random_state=0):
        assert other.score(*new) > model.score(*new) - 0.1
    assert f"backbone {folder}" in str(ndftree.inspection.describe(model))
    assert "backbone P(" in ndftree.inspection.export_text(model)
    ndftree.inspection.write_report(model, tmp_path / "r.html", *pairs)
    assert "backbone P(" in (tmp_path / "r.html").read_text("utf-8")


def test_the_command_line(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "net")
    for name, arrays in zip(["images", "masks"], scenes(), strict=True):
        (tmp_path / name).mkdir()
        for index, array in enumerate(arrays):
            Image.fromarray(array).save(f"{name}/{index}.png")
    succeed("fit", "images", "--masks", "masks", "--set", "backbone=net", "-o", "m.ndf")
    (tmp_path / "net").rename("moved")
    failed = run("predict", "m.ndf", "images", "-o", "out")
    assert (failed.status, failed.err.count("There is no backbone")) == (1, 1)
    succeed("predict", "m.ndf", "images", "-o", "out", "--set", "backbone=moved")
    assert np.mean(np.asarray(Image.open("out/1.png")) == scenes()[1][1]) > 0.95

"""The segmenter in three dimensions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import changed, phantom, phantoms, scene, scenes, segmenter
from scipy.stats import entropy
from sklearn.metrics import f1_score

import ndftree
from ndftree import NeuralDecisionForestSegmenter, inspection
from ndftree._image import cascade_of
from ndftree._image._input import _levels
from ndftree._image._predict._labelling import Labeller
from ndftree._image._train import _training
from ndftree.inspection._plots._style import own_figures
from ndftree.metrics import segmentation_scores

da, zarr = pytest.importorskip("dask.array"), pytest.importorskip("zarr")
pytest.importorskip("ndftree.dask")

VOLUME, MASK = phantom((13, 27, 30), seed=9)


def in_3d(**parameters):
    return segmenter(spatial_ndim=3, **parameters)


@pytest.fixture(scope="module")
def model():
    return in_3d(radius=12, n_stages=2, use_position=True, mirror=True).fit(*phantoms(noise=0.8))


def test_neighbouring_slices_average_out_noise():
    train, test = phantoms(3, noise=1.5), phantoms(3, first=5, noise=1.5)
    deep = NeuralDecisionForestSegmenter(8, spatial_ndim=3, radius=4, random_state=0).fit(*train)
    flat = NeuralDecisionForestSegmenter(8, radius=4, random_state=0)
    flat.fit(*(list(np.concatenate(arrays)) for arrays in train))
    assert deep.score(*test) > flat.score(*(list(np.concatenate(arrays)) for arrays in test)) + 0.03


def test_strokes_on_three_slices_label_the_whole_volume():
    volume, mask = phantom((24, 40, 48), noise=0.5)
    strokes = np.full_like(mask, 255)
    strokes[8:17:4, ::3] = mask[8:17:4, ::3]
    fitted = NeuralDecisionForestSegmenter(spatial_ndim=3, ignore_label=255, random_state=0)
    assert fitted.fit(volume, strokes).score(volume, mask) > 0.85
    with pytest.raises(ValueError, match="set ignore_label=0"):
        in_3d().fit(volume, strokes + np.uint8(1))


@pytest.mark.parametrize("shape", [(1, 20, 24), (3, 20, 24), (4, 20, 24), (20, 24, 1), (20, 24, 3)])
def test_every_axis_is_one_of_space(shape, rng):
    mask = (np.indices(shape)[1] > 9).astype(np.uint8)
    fitted = in_3d().fit(rng.normal(mask, 0.1), mask)
    assert fitted.n_channels_in_ == 1
    assert fitted.score(rng.normal(mask, 0.1), mask) > 0.95


@pytest.mark.parametrize("n_channels", [1, 2, 3, 6])
def test_channels_come_last(n_channels, rng):
    volume = rng.normal(2, 0.1, (*MASK.shape, n_channels))
    volume[..., -1] = VOLUME
    assert in_3d().fit(volume, MASK).score(volume, MASK) > 0.95


def test_the_wrong_number_of_dimensions_is_named(model):
    flat, (image, mask) = segmenter().fit(VOLUME[6], MASK[6]), scene()
    for attempt, ndim in [
        (lambda: segmenter().fit(VOLUME, MASK), 3),
        (lambda: flat.predict(VOLUME), 3),
        (lambda: flat.predict(VOLUME[..., None]), 3),
        (lambda: segmentation_scores(MASK, MASK), 3),
        (lambda: inspection.plot_overlay(VOLUME, MASK), 3),
        (lambda: in_3d().fit(image, mask), 2),
        (lambda: in_3d().fit(VOLUME[0], MASK[0]), 2),
        (lambda: model.predict(VOLUME[0]), 2),
    ]:
        with pytest.raises(ValueError, match=f"spatial_ndim={ndim}"):
            attempt()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"spacing": (1, 1)}, "spacing has 2 numbers, but spatial_ndim is 3"),
        *(({"spacing": sizes}, "spacing") for sizes in [(1, 0, 1), (1, np.nan, 1), "123", 2.0, ()]),
        ({"n_boxes": None}, "n_boxes=None"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        in_3d(**parameters).fit(VOLUME, MASK)


def test_errors_give_the_place_and_the_shapes(model):
    spoilt = VOLUME.copy()
    spoilt[3, 4, 5] = np.nan
    with pytest.raises(ValueError, match="nan at slice 3, row 4, column 5"):
        model.predict(spoilt)
    with pytest.raises(ValueError, match=r"13 slices, 27 rows and 30 columns, .* 12, 27 and 30"):
        in_3d().fit(VOLUME, MASK[1:])


def test_a_spacing_has_no_unit_and_any_axis_may_be_thick():
    volumes, masks = phantoms(shape=(5, 30, 36), spacing=(6, 1, 1))
    first, second = (
        in_3d(spacing=sizes, radius=12) for sizes in [(50, 4, 4), np.array([5, 0.4, 0.4])]
    )
    first.fit(volumes, masks), second.fit(volumes, masks)
    assert_array_equal(first.predict_proba(VOLUME), second.predict_proba(VOLUME))
    assert first.spacing_ == (50, 4, 4)
    assert cascade_of(first).halo[0] < cascade_of(first).halo[1] / 4
    turned = [[array.T for array in each] for each in (volumes, masks)]
    assert in_3d(spacing=(1, 1, 6), radius=12).fit(*turned).score(*turned) > 0.95


@pytest.fixture(scope="module", params=[(1, 1, 1), (4, 1, 1), (1, 1.5, 2.5)], ids=str)
def far_sighted(request):
    fitted = in_3d(spacing=request.param, radius=24, n_stages=2, max_depth=5, normalize=True)
    return fitted.fit(*phantoms(noise=1))


@pytest.mark.parametrize(("step", "least_lead"), [(1, 0.07), (4, 0.07), (3, 0.0)])
def test_tiles_change_nothing(far_sighted, step, least_lead):
    fitted = changed(far_sighted, grid_step=step, least_lead=least_lead)
    volume = phantom((11, 13, 150), noise=1)[0]
    whole = fitted.predict_proba(volume, tile_size=1000)
    assert_array_equal(fitted.predict_proba(volume, tile_size=12), whole)
    assert_array_equal(fitted.set_params(n_jobs=1).predict_proba(volume, tile_size=51), whole)
    assert_array_equal(fitted.predict(volume, tile_size=51), whole.argmax(axis=3))
    lazy = ndftree.dask.predict_proba(fitted, da.from_array(volume, (6, 7, 40)))
    assert_array_equal(lazy.compute(scheduler="threads"), whole)


def test_a_coarse_grid_is_close_to_exact(model):
    exact = model.predict_proba(VOLUME)
    coarse = pickle.loads(pickle.dumps(model)).set_params(grid_step=2).predict_proba(VOLUME)
    assert_array_equal(coarse[::2, ::2, ::2], exact[::2, ::2, ::2])
    assert np.mean(coarse.argmax(axis=3) == exact.argmax(axis=3)) > 0.99


def test_dense_volumes_choose_their_class_factors_and_grid():
    train, test = (phantoms(4, first, shape=(30, 50, 52), noise=3) for first in (0, 4))
    small = {"spatial_ndim": 3, "radius": 2, "n_boxes": 3, "n_stages": 1, "max_pixels": 20_000}
    scores = {
        correction: segmenter(6, prior_correction=correction, **small).fit(*train).score(*test)
        for correction in ("auto", 0, 0.5, 1)
    }
    assert scores["auto"] > max(scores.values()) - 0.01 > min(scores.values())


@pytest.mark.parametrize("factors", [(30, 500, 90_000), (500, 500, 30), (500, 90_000, 500)])
def test_scans_on_different_scales(factors):
    volumes, masks = phantoms()
    scans = [scan * factor for scan, factor in zip(volumes, factors, strict=True)]
    with pytest.raises(ValueError, match="normalize=True"):
        in_3d(normalize=False).fit(scans, masks)
    scans[0] = scans[0].astype(np.int32)
    fitted = in_3d().fit(scans, masks)
    for scan in VOLUME / 1000, 7e4 * VOLUME - 1e6, (50 * VOLUME).clip(0, 255).astype(np.uint8):
        assert fitted.score(scan, MASK) > 0.9


def test_a_scan_on_another_scale_at_prediction():
    model = in_3d(normalize=False).fit(*phantoms())
    for factor in (0.1, 10):
        with pytest.raises(ValueError, match="normalize=True"):
            model.predict(VOLUME * factor)
        with pytest.raises(ValueError, match="normalize=True"):
            ndftree.dask.predict(model, da.from_array(VOLUME * factor)).compute(scheduler="sync")
    assert model.predict(VOLUME * 1.5).shape == MASK.shape


def test_normalizing_ignores_a_blank_around_the_scan_and_takes_images():
    fitted = in_3d(normalize=True).fit(*phantoms())
    accept = cascade_of(fitted).filter_bank.accept
    for scan in VOLUME + 5, np.pad(VOLUME + 5, 20):
        ends = np.ravel(accept([scan], 0, True).value_range)
        assert_allclose(ends, np.quantile(VOLUME + 5, [0.01, 0.99]), atol=0.15)
    assert fitted.predict(np.zeros((2, 3, 4))).shape == (2, 3, 4)
    image, mask = scene(seed=7)
    assert segmenter(normalize=True).fit(*scenes()).score(image * 40.0 + 3, mask) > 0.9


class Watched:
    """An array that notes which of its voxels are read."""

    def __init__(self, array):
        self.array, self.shape, self.ndim, self.dtype = array, array.shape, 3, array.dtype
        self.is_read = np.zeros(array.shape, bool)

    def __getitem__(self, key):
        self.is_read[key] = True
        return self.array[key]


def test_training_reads_only_around_the_labels(monkeypatch):
    monkeypatch.setattr(_training, "_CELLS_PER_PATCH", 33 * 30**3)
    monkeypatch.setattr(_levels, "_MOST_PIXELS_FOR_ONE_GRID", 1000)
    monkeypatch.setitem(_levels._BLOCKS_PER_SIDE, 3, 3)
    volume, strokes = Watched(np.tile(VOLUME, (2, 2, 8))), np.full((26, 54, 240), 255)
    strokes[:13, :27, :30] = MASK
    assert in_3d(ignore_label=255).fit(volume, strokes).score(VOLUME, MASK) > 0.9
    assert volume.is_read[..., 60:].mean() < 0.03  # for its brightness


@pytest.mark.parametrize("change", [None, "out", "volume", "model"])
def test_an_interrupted_prediction_goes_on(model, change, tmp_path, monkeypatch):
    volume, notes = zarr.create_array(tmp_path / "in", data=VOLUME), tmp_path / "notes"
    out = zarr.create_array(tmp_path / "out", shape=MASK.shape, dtype="u1", fill_value=9)
    twin, real, calls = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1), Labeller.predict, []

    def predict(*arguments):
        calls.append(arguments[2])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Labeller, "predict", predict)
    with pytest.raises(KeyboardInterrupt):
        twin.predict(volume, out=out, tile_size=14, checkpoint=notes)
    if change == "out":
        out[0, 0, 0] = 7
    elif change == "volume":
        volume[...] = VOLUME[::-1]
    elif change == "model":
        twin.set_params(grid_step=2)
    twin.set_params(n_jobs=2).predict(volume, out=out, tile_size=14, checkpoint=notes)
    assert len(calls) - 4 == {None: 3, "out": 4}.get(change, 6)
    assert_array_equal(out[...], twin.predict(volume[...]))
    assert not notes.exists()


def test_a_checkpoint_takes_no_other_file(model, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="is no checkpoint"):
        model.predict(VOLUME, out=MASK.copy(), checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text("utf-8") == "mine"
    with pytest.raises(ValueError, match="checkpoint needs out"):
        model.predict(VOLUME, checkpoint=tmp_path / "new")


def test_files_refinement_and_compression(model, tmp_path):
    ndftree.save(model, tmp_path / "m.ndf")
    loaded, train = ndftree.load(tmp_path / "m.ndf"), phantoms(noise=0.8)
    assert_array_equal(loaded.predict_proba(VOLUME), model.predict_proba(VOLUME))
    small = ndftree.compress(model, *train, max_bytes=4000, random_state=0)
    assert inspection.describe(small).n_bytes <= 4000
    for result in small, ndftree.refine(in_3d().fit(VOLUME, MASK), VOLUME, MASK, random_state=0):
        assert result.score(VOLUME, MASK) > 0.75


def test_a_threshold_names_its_cuboid():
    fitted = in_3d(n_estimators=1, channels="raw", topology="threshold", max_depth=1, radius=3)
    volume, mask = phantom(noise=2)
    node = inspection.get_node(fitted.fit(volume, mask))
    (start, stop), padded = np.reshape(node.boxes[0], (2, 3)) + 8, np.pad(volume, 8, "edge")
    means = [
        padded[tuple(map(slice, at + start, at + stop))].mean() for at in np.ndindex(mask.shape)
    ]
    shares = fitted.predict_proba(volume).reshape(-1, 3)
    goes_left = (shares == shares[np.argmin(means)]).all(axis=1)
    assert (
        np.max(means, where=goes_left, initial=-9)
        < np.min(means, where=~goes_left, initial=9) + 0.01
    )
    assert 0 < goes_left.mean() < 1
    assert node.inputs[0].count(":") == 3


def test_plots_show_three_slices(model, tmp_path):
    bits = entropy(model.predict_proba(VOLUME), base=2, axis=3)
    with own_figures():
        panels = inspection.plot_uncertainty(model, VOLUME, pixel=(2, 3, 4)).images
        for panel, expected in zip(panels, [bits[2], bits[..., 4].T, bits[:, 3]], strict=True):
            assert_allclose(panel.get_array(), expected, atol=1e-5)
        panels = inspection.plot_overlay(VOLUME, MASK, spatial_ndim=3, spacing=(6, 2, 2)).images
        sizes = [np.abs(np.diff(panel.get_extent())[::2]).tolist() for panel in panels]
        assert_allclose(sizes, [[30, 27], [39, 27], [30, 39]])
        n_boxes = len(set(inspection.get_node(model).boxes))
        assert len(inspection.plot_boxes(model, image=VOLUME).patches) == 3 * n_boxes
        assert len(inspection.plot_offset_importances(model).images) == 3
        with pytest.raises(ValueError, match="outside the shape"):
            inspection.plot_uncertainty(model, VOLUME, pixel=(13, 0, 0))
    inspection.write_report(model, tmp_path / "report.html", VOLUME, MASK)
    assert "in the volume" in (tmp_path / "report.html").read_text("utf-8")
    assert inspection.compare({"one": model}, VOLUME, MASK).rows[0]["jaccard"] > 0.7


def test_dice_is_the_f1_score(rng):
    truth, said = rng.integers(3, size=(2, 4, 5, 6))
    found = segmentation_scores(truth, said, spatial_ndim=3)
    assert_allclose(found.dice_per_class, f1_score(truth.ravel(), said.ravel(), average=None))
    assert_allclose(found.dice, f1_score(truth.ravel(), said.ravel(), average="macro"))

"""A network gives the right grid of features from the right colours, or is refused."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from backbones import ACCEPTED, OVERLAPPING, REFUSED, save_backbone
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scene, scenes, segmenter
from PIL import Image

import ndftree
from ndftree._image import cascade_of
from ndftree._image._backbone import _network
from ndftree._image._backbone._pretrained import open_backbone

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module", params=ACCEPTED)
def kind_and_backbone(request, tmp_path_factory):
    folder = save_backbone(tmp_path_factory.mktemp("network"), request.param)
    return request.param, open_backbone(folder)


def test_features_move_with_a_spot(kind_and_backbone, rng):
    kind, backbone = kind_and_backbone
    stride = ACCEPTED[kind][1]
    assert backbone.stride == stride
    image = rng.uniform(0.3, 0.7, (3, 11 * stride, 6 * stride))
    plain = backbone.run(image).astype(float)
    assert plain.shape == (11, 6, backbone.width)
    assert (backbone.run(1 - image) != plain).any(axis=-1).all()
    for row, column in (0, 5), (3, 1), (6, 4), (10, 0):
        spotted = image.copy()
        cell = np.s_[row * stride : (row + 1) * stride, column * stride : (column + 1) * stride]
        spotted[:, *cell] = rng.integers(2, size=(3, stride, stride))
        change = np.linalg.norm(backbone.run(spotted) - plain, axis=-1)
        found = np.unravel_index(change.argmax(), change.shape)
        assert_allclose(found, (row, column), rtol=0, atol=1 if kind in OVERLAPPING else 0)


def test_a_small_image_works_and_changes_nothing_for_the_next(kind_and_backbone, rng):
    _, backbone = kind_and_backbone
    image = rng.uniform(size=(3, 9 * backbone.stride, 8 * backbone.stride))
    before = backbone.run(image)
    for rows, columns in (1, 1), (2, 5), (4, 4):
        small = image[:, : rows * backbone.stride, : columns * backbone.stride]
        assert backbone.run(small).shape == (rows, columns, backbone.width)
    assert_array_equal(backbone.run(image), before)


@pytest.mark.parametrize("kind", REFUSED)
def test_other_networks_are_refused_with_the_cause(kind, tmp_path):
    with pytest.raises(ValueError, match=REFUSED[kind][1]):
        segmenter(backbone=save_backbone(tmp_path, kind)).fit(*scenes())


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda grid: grid.transpose(0, 1).flatten(0, 1), "do not move with it"),
        (lambda grid: grid.flip(1).flatten(0, 1), "do not move with it"),
        (lambda grid: torch.cat([grid.flatten(0, 1), grid[0, :1]]), "do not move with it"),
        (lambda grid: torch.cat([grid, grid[:, :1]], 1).flatten(0, 1), "number of features"),
        (lambda grid: grid.flatten(0, 1) * 0, "do not move with it"),
        (lambda grid: grid.flatten(0, 1) * torch.nan, "not finite"),
        (lambda grid: grid.mean((0, 1))[None], "only the image as a whole"),
        (lambda grid: torch.cat([grid[:-1], grid[:1] * 0]).flatten(0, 1), "do not depend on"),
        (lambda grid: grid, "cells its features have the shape"),
    ],
    ids=["columns", "mirror", "token last", "padded", "flat", "NaN", "pooled", "rim", "width last"],
)
def test_an_unknown_arrangement_is_refused(arrange, cause):
    class Patches(torch.nn.Module):
        config = SimpleNamespace(patch_size=8)

        def forward(self, pixel_values):
            grid = torch.nn.functional.avg_pool2d(pixel_values, 8)[0].permute(1, 2, 0)
            return SimpleNamespace(last_hidden_state=self.arrange(grid)[None])

    network = Patches()
    network.arrange = lambda grid: grid.flatten(0, 1)
    assert _network.measure_grid(network) == (8, 3)
    network.arrange = arrange
    with pytest.raises(ValueError, match=cause):
        _network.measure_grid(network)


def test_a_model_without_a_fingerprint_is_refused_if_its_grid_was_wrong(tmp_path):
    backbone = replace(open_backbone(save_backbone(tmp_path, "swin")), fingerprint=())
    assert backbone.run(np.zeros((3, 16, 16))).shape == (2, 2, 12)
    with pytest.raises(ValueError, match=r"fitted on scrambled features.*Fit it again"):
        replace(backbone, stride=4, width=3).run(np.zeros((3, 16, 16)))


def test_a_swin_segments(tmp_path):
    model = segmenter(backbone=save_backbone(tmp_path, "swin")).fit(*scenes())
    assert model.score(*scene((50, 75), seed=9)) > 0.9


def seen_by_the_network(folder, image):
    backbone, seen = open_backbone(folder), []
    hook = backbone.network.register_forward_pre_hook(
        lambda _, arguments, options: seen.append(options["pixel_values"]), with_kwargs=True
    )
    backbone.run(np.moveaxis(image, -1, 0) / 255)
    hook.remove()
    return seen[0].numpy()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ViT", {}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_normalize": False, "do_rescale": False}),
        ("ViT", {"rescale_factor": 1 / 127.5}),
        ("ViT", {"do_rescale": False, "image_mean": [124, 116, 104], "image_std": [1, 1, 1]}),
        ("Bit", {}),
        ("MobileViT", {}),
        ("MobileViT", {"do_flip_channel_order": False}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
def test_the_network_sees_what_its_processor_would_give(name, settings, tmp_path, rng):
    stated = {"image_processor_type": f"{name}ImageProcessor", **settings}
    (save_backbone(tmp_path) / "preprocessor_config.json").write_text(json.dumps(stated))
    image = rng.integers(256, size=(16, 24, 3), dtype=np.uint8)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    processor.do_resize = processor.do_center_crop = False
    expected = processor(Image.fromarray(image))
    assert_allclose(seen_by_the_network(tmp_path, image), expected["pixel_values"], atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [{"do_rescale": False}, {"image_processor_type": "DINOv3ViTImageProcessorFast"}],
    ids=["takes fractions", "needs torchvision"],
)
def test_stated_means_and_deviations_are_kept_exactly(settings, tmp_path):
    stated = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.3, 0.225], **settings}
    (save_backbone(tmp_path) / "preprocessor_config.json").write_text(json.dumps(stated))
    assert open_backbone(tmp_path).colours == ((0.485, 0.456, 0.406), (0.229, 0.3, 0.225), False)


def test_a_file_keeps_the_channel_order(tmp_path):
    stated = {"image_processor_type": "MobileViTImageProcessor"}
    save_backbone(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    model, image = segmenter(backbone=tmp_path).fit(*scenes(noise=90)), scene(seed=9)[0]
    ndftree.save(model, tmp_path / "m.ndf")
    loaded = ndftree.load(tmp_path / "m.ndf")
    assert cascade_of(loaded).head.embedding.backbone.colours.is_bgr
    assert_array_equal(loaded.predict_proba(image), model.predict_proba(image))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "cannot be used"),
        ('{"image_mean": [0.5, 0.5]}', "cannot be used"),
        ('{"image_std": [0.5, -0.5, 0.5]}', "does more to colours"),
        ('{"image_processor_type": "Lab", "auto_map": {"AutoImageProcessor": "lab.Lab"}}', "code"),
    ],
)
def test_a_processor_that_cannot_be_followed_is_refused(text, cause, tmp_path):
    (save_backbone(tmp_path) / "preprocessor_config.json").write_text(text)
    (tmp_path / "lab.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match=f"(?s)The image processor in .*{cause}"):
        open_backbone(tmp_path)
    assert not (tmp_path / "ran").exists()

"""Runs a model on one image after another, and checks each as it comes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils._parameters import check_parameters
from ..._utils._typing import Array
from .._input._pictures import Picture
from .._model import PixelModel
from .._objects._finding import find_objects, make_room
from .._rules import RULES
from ._checkpoint import Checkpoint
from ._labelling import Labeller, Region
from ._outputs import check_output, read_region


@dataclass(frozen=True)
class Predictor:
    """Its methods take an array to write to, or None, for each image in `outs`."""

    model: PixelModel
    labeller: Labeller
    check_scale: bool

    def label_each(
        self,
        images: Sequence[Any],
        outs: Sequence[Any],
        with_probabilities: bool,
        report: Callable[[float], None],
        checkpoint: Checkpoint | None = None,
        region: Sequence[slice] | None = None,
        tile_size: int | None = None,
    ) -> Iterator[Array]:
        """Yield each image's result. Images are loaded on this thread, and only a few ahead."""
        check_parameters({"tile_size": tile_size}, RULES)
        classes = None if with_probabilities else self.model.classes

        def locate(index: int) -> Region:
            picture = self._accept(images, index)
            window, out = read_region(region, picture), outs[index]
            if out is not None:
                last_axis = (len(self.model.classes),) if with_probabilities else ()
                check_output(out, picture, (*window.shape, *last_axis), classes)
            return Region(picture, window, out)

        regions = map(locate, range(len(images)))
        return self.labeller.fill(regions, classes, tile_size, report, checkpoint)

    def find_each(
        self,
        images: Sequence[Any],
        outs: Sequence[Any],
        label: int | None,
        report: Callable[[float], None],
        region: Sequence[slice] | None = None,
        tile_size: int | None = None,
    ) -> Iterator[Array]:
        """Yield each image's numbered objects."""
        check_parameters({"tile_size": tile_size}, RULES)
        for index in range(len(images)):
            picture = self._accept(images, index)
            window = read_region(region, picture)
            out = np.empty(window.shape, np.int32) if outs[index] is None else outs[index]
            check_output(out, picture, window.shape, np.array([0, np.iinfo(np.int32).max]))
            room = make_room((*window.shape, len(self.model.classes)))
            (chances,) = self.labeller.fill([Region(picture, window, room)], None, tile_size)
            find_objects(self.model, picture.pixels, chances, label, out, self.labeller.n_threads)
            report(index + 1)
            yield out

    def _accept(self, images: Sequence[Any], index: int) -> Picture:
        return self.labeller.cascade.filter_bank.accept(images, index, self.check_scale)

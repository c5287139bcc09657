"""The segmenter, and the size of the paper's variants."""

from typing import Any

from ndftree import NeuralDecisionForestSegmenter
from ndftree.inspection import describe
from ndftree.metrics import segmentation_scores

from .data import FOLDER
from .image_data import CLASSES, IGNORED, Images, generated, read_split
from .peers import THREADS, FilterBank

VARIANTS = ["rf", "p", "mlp", "mlpc", "mlpc-l1"]
SETS = ["generated", *(name for name in CLASSES if FOLDER and (FOLDER / name).is_dir())]
MODELS = ["ndftree", "filter bank"]


def make_segmenter(model: str) -> Any:
    if model == "filter bank":
        return FilterBank()
    return NeuralDecisionForestSegmenter(ignore_label=IGNORED, n_jobs=THREADS, random_state=0)


def read(name: str, split: str) -> tuple[Images, Images]:
    if FOLDER and name in CLASSES:
        return read_split(FOLDER / name, split, CLASSES[name])
    return generated(range(8) if split == "train" else range(8, 12))


class Fit:
    params = (SETS, MODELS)
    param_names = ("data", "model")
    timeout = 1800

    def setup(self, name: str, model: str) -> None:
        self.training = read(name, "train")

    def time_fit(self, name: str, model: str) -> None:
        make_segmenter(model).fit(*self.training)

    def peakmem_fit(self, name: str, model: str) -> None:
        make_segmenter(model).fit(*self.training)


class Fitted:
    params = (SETS, MODELS)
    param_names = ("data", "model")
    timeout = 3600

    def setup_cache(self) -> dict[tuple[str, str], Any]:
        return {(n, m): make_segmenter(m).fit(*read(n, "train")) for n in SETS for m in MODELS}

    def setup(self, models: dict[tuple[str, str], Any], name: str, model: str) -> None:
        self.model, (self.images, self.masks) = models[name, model], read(name, "test")

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.images)

    def track_jaccard(self, *_: object) -> float:
        predictions = self.model.predict(self.images)
        return segmentation_scores(self.masks, predictions, ignore_label=IGNORED).jaccard


class Compression:
    """How many times fewer nodes and bytes each variant has than "rf"."""

    params = VARIANTS[1:]
    param_names = ("variant",)
    timeout = 600

    def setup_cache(self) -> dict[str, tuple[int, int]]:
        sizes, training = {}, generated(range(4))
        for variant in VARIANTS:
            model = NeuralDecisionForestSegmenter.from_paper(
                variant, n_estimators=2, max_pixels=50_000, n_jobs=THREADS, random_state=0
            )
            found = describe(model.fit(*training))
            sizes[variant] = found.n_nodes, found.n_bytes
        return sizes

    def track_node_compression(self, sizes: dict[str, tuple[int, int]], variant: str) -> float:
        return sizes["rf"][0] / sizes[variant][0]

    def track_byte_compression(self, sizes: dict[str, tuple[int, int]], variant: str) -> float:
        return sizes["rf"][1] / sizes[variant][1]

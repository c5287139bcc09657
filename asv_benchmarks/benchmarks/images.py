"""The segmenter, and the size of the paper's variants."""

from ndftree import NeuralDecisionForestSegmenter
from ndftree.inspection import describe

from .image_data import generated
from .tables import THREADS

VARIANTS = ["rf", "p", "mlp", "mlpc", "mlpc-l1"]


def make_segmenter() -> NeuralDecisionForestSegmenter:
    return NeuralDecisionForestSegmenter(max_pixels=100_000, n_jobs=THREADS, random_state=0)


class Fit:
    timeout = 600

    def setup(self) -> None:
        self.images, self.masks = generated(range(8))

    def time_fit(self) -> None:
        make_segmenter().fit(self.images, self.masks)

    def peakmem_fit(self) -> None:
        make_segmenter().fit(self.images, self.masks)


class Fitted:
    params = (1, 4)
    param_names = ("grid_step",)
    timeout = 600

    def setup_cache(self) -> NeuralDecisionForestSegmenter:
        return make_segmenter().fit(*generated(range(8)))

    def setup(self, model: NeuralDecisionForestSegmenter, step: int) -> None:
        self.model = model.set_params(grid_step=step)
        self.images, self.masks = generated(range(8, 12))

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.images)

    def track_jaccard(self, *_: object) -> float:
        return self.model.score(self.images, self.masks)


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

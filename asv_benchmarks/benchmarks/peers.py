"""What people use today, behind one interface. LightGBM and YDF are optional."""

from typing import Any, Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from .image_data import IGNORED, Images

THREADS = 2
_FILTER_BANK_PIXELS = 300_000


class ObliqueForest:
    """YDF's random forest of sparse oblique splits. By default it is fully grown."""

    def __init__(self, categorical: list[int], **settings: Any) -> None:
        import ydf

        ydf.verbose(0)
        self.categorical = categorical
        self.learner = ydf.RandomForestLearner(
            **{"num_trees": 100, "max_depth": -1, **settings},
            label="label",
            min_examples=1,
            split_axis="SPARSE_OBLIQUE",
            sparse_oblique_normalization="MIN_MAX",
            sparse_oblique_num_projections_exponent=1.0,
            sparse_oblique_max_num_projections=64,
            compute_oob_performances=False,
            pure_serving_model=True,
            num_threads=THREADS,
        )

    def _by_name(self, X: Any) -> dict[str, Any]:
        return {
            f"f{j}": np.nan_to_num(column, nan=-1).astype(int).astype("S4")
            if j in self.categorical
            else column
            for j, column in enumerate(X.T.copy())
        }

    def fit(self, X: Any, y: Any) -> Self:
        self.model = self.learner.train(self._by_name(X) | {"label": y.astype(int)})
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict_class(self._by_name(X)).astype(int)


class Boosting:
    """LightGBM at its defaults."""

    def __init__(self, categorical: list[int], seed: int) -> None:
        from lightgbm import LGBMClassifier

        self.model = LGBMClassifier(n_jobs=THREADS, random_state=seed, verbose=-1)
        self.categorical, self.predict = categorical, self.model.predict

    def fit(self, X: Any, y: Any) -> Self:
        self.model.fit(X, y, categorical_feature=self.categorical or "auto")
        return self


# Each takes the categorical columns and a seed. scikit-learn's forests read codes as numbers.
TABLE_PEERS = {
    "random forest": lambda _, seed: RandomForestClassifier(n_jobs=THREADS, random_state=seed),
    "extra trees": lambda _, seed: ExtraTreesClassifier(n_jobs=THREADS, random_state=seed),
    "lightgbm": Boosting,
    "ydf": lambda categorical, seed: ObliqueForest(categorical, random_seed=seed),
}


class FilterBank:
    """scikit-image's multiscale features under a random forest of 50 trees."""

    def _describe(self, image: Any) -> Any:
        from skimage.feature import multiscale_basic_features

        features = multiscale_basic_features(
            np.atleast_3d(image), sigma_min=1, channel_axis=2, workers=THREADS
        )
        return features.reshape(-1, features.shape[2])

    def fit(self, images: Images, masks: Images) -> Self:
        """Fit to pixels drawn by the square roots of their classes' sizes, as ndftree's are."""
        roots = np.sqrt(sum(np.bincount(m[m != IGNORED], minlength=IGNORED + 1) for m in masks))
        rates = np.divide(_FILTER_BANK_PIXELS / roots.sum(), roots, 0 * roots, where=roots > 0)
        rng = np.random.default_rng(0)
        kept = [np.flatnonzero(rng.random(mask.shape) < rates[mask]) for mask in masks]
        self.forest = RandomForestClassifier(50, min_samples_leaf=3, n_jobs=THREADS, random_state=0)
        self.forest.fit(
            np.vstack([self._describe(image)[at] for image, at in zip(images, kept, strict=True)]),
            np.hstack([mask.ravel()[at] for mask, at in zip(masks, kept, strict=True)]),
        )
        return self

    def predict(self, images: Images) -> Images:
        return [
            self.forest.predict(self._describe(image)).reshape(image.shape[:2]) for image in images
        ]

"""An encoder takes a new kind of block, and checks the order of those that it reads."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import boosting, encoder_of
from numpy.testing import assert_array_equal
from scipy import sparse
from stored_models import FIXTURES

import ndftree
from ndftree._input import Encoder, as_table
from ndftree._input._blocks import BLOCKS, Block


@dataclass(frozen=True)
class SquareBlock(Block):
    column: int

    type_name = "squares"

    @property
    def sources(self):
        return np.full((2, 1), self.column)

    def name(self, feature, titles):
        return f"{titles[self.column]} squared"

    def write(self, table, levels, out, places, n_threads):
        out[:, places[0]] = table.column(self.column) ** 2
        return False

    def pack(self):
        return {"column": self.column}

    @classmethod
    def unpack(cls, state, earlier):
        return cls(state["column"])


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(BLOCKS, SquareBlock.type_name, SquareBlock)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_new_kind_of_block_is_stored_and_encodes(wrap):
    encoder = Encoder((*Encoder.identity(4).blocks, SquareBlock(2)))
    X = 3 * np.eye(4)
    source = Encoder.unpack(encoder.pack()).encode(as_table(wrap(X)), 1)
    assert_array_equal(source.read(np.arange(5), np.arange(4)), np.column_stack([X, X[:, 2] ** 2]))


def test_blocks_that_do_not_fit_together_are_refused():
    encoder = encoder_of(ndftree.load(FIXTURES / "format_4" / "boosting_pairs.ndf"))
    numbers, first, second, pair = encoder.blocks
    Encoder.unpack(Encoder((numbers, first, SquareBlock(0), second, pair)).pack())
    for blocks, problem in [
        ((first, numbers, second), "out of order"),
        ((numbers, first, second, pair, SquareBlock(0)), "out of order"),
        ((numbers, first), "wrong number of categorical columns"),
        ((numbers, second, first), "wrong number of categorical columns"),
        ((numbers, first, second, SquareBlock(99)), "out of range"),
    ]:
        with pytest.raises(ValueError, match=problem):
            Encoder.unpack(Encoder(blocks).pack())


def test_columns_that_nearly_agree_are_compared():
    rng = np.random.default_rng(0)
    size, margin = rng.lognormal(0, 2, 2000), rng.normal(size=2000)
    X = pd.DataFrame({"cost": size, "price": size * (1 + margin / 1000), "x": rng.random(2000)})
    model = boosting().fit(X[:1000], margin[:1000] > 0)
    assert model.score(X[1000:], margin[1000:] > 0) > 0.98
    assert "price " in ndftree.inspection.export_text(model)
    assert not encoder_of(boosting().fit(X, size > 1)).paired
    assert not encoder_of(boosting(monotonic_cst={"price": 1}).fit(X, margin > 0)).paired

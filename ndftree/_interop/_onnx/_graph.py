"""Builds an ONNX graph from expressions on tensors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._utils._extras import import_extra
from ..._utils._typing import Array

_IR_VERSION = 9
_OPSETS = {"": 20, "ai.onnx.ml": 2}
_MOST_BYTES = 2**31 - 1
_LEAST_TO_NARROW = 64
_NARROWER: dict[str, list[type]] = {
    "i": [np.uint8, np.uint16, np.int32],
    "f": [np.float16, np.float32],
}

Dimensions = Sequence[int | str]


def _operator(name: str, dtype: DTypeLike | None = None) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.apply(name, self.like(other), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. In arithmetic, a number or an array takes the tensor's type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    __add__, __sub__ = _operator("Add"), _operator("Sub")
    __mul__, __truediv__ = _operator("Mul"), _operator("Div")
    __lt__, __le__ = _operator("Less", bool), _operator("LessOrEqual", bool)
    __gt__, __ge__ = _operator("Greater", bool), _operator("GreaterOrEqual", bool)
    __and__, __matmul__ = _operator("And"), _operator("MatMul")
    equals = _operator("Equal", bool)

    def apply(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """Apply an operator, whose result has this tensor's type unless another is given."""
        dtypes = [self.dtype if dtype is None else dtype]
        return self.graph.node(operator, [self, *others], dtypes, **attributes)[0]

    def like(self, value: Any) -> "Tensor":
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self.apply("Cast", dtype=dtype, to=self.graph.type_code(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", shape)

    def size(self, axis: int = 0) -> "Tensor":
        """Return the length of an axis, as a vector of one number."""
        return self.apply("Shape", dtype=np.int64, start=axis, end=axis + 1)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        return self.apply("Gather", indices, axis=axis)

    def __getitem__(self, indices: "Tensor") -> "Tensor":
        """Index a vector by a vector."""
        return self.apply("GatherElements", indices)

    def replace(self, condition: "Tensor", value: Any) -> "Tensor":
        return condition.apply("Where", self.like(value), self, dtype=self.dtype)

    def clip(self, low: float, high: float) -> "Tensor":
        return self.apply("Clip", self.like(low), self.like(high))

    def is_nan(self) -> "Tensor":
        return self.apply("IsNaN", dtype=bool)

    def matches(self, pattern: str) -> "Tensor":
        """Whether each string matches a regular expression from end to end."""
        return self.apply("RegexFullMatch", dtype=bool, pattern=pattern)

    def stop_if(self, is_wrong: "Tensor", cause: str) -> "Tensor":
        """Return this tensor, or stop the run if any of `is_wrong` holds.

        ONNX has no assertion. An impossible shape stops any runtime, which then names the node.
        """
        shape = self.apply("Shape", dtype=np.int64) + is_wrong.nonzero().size()
        return self.apply("Reshape", shape, allowzero=1, name=f"{cause} ({self.name})")

    def nonzero(self) -> "Tensor":
        return self.apply("NonZero", dtype=np.int64).reshape(-1)

    def max(self) -> "Tensor":
        return self.apply("ReduceMax", keepdims=0)

    def ordered_sum(self) -> "Tensor":
        """Add from first to last, as the library does. ReduceSum may round in another order."""
        return self.apply("CumSum", 0).take(-1)

    def look_up(self, table: dict[Any, Any], default: int) -> "Tensor":
        """Map strings or integers to integers."""
        keys, any_key = ("keys_strings", "") if self.dtype == object else ("keys_int64s", 0)
        table = table or {any_key: default}  # a runtime refuses an empty table
        attributes = {keys: list(table), "values_int64s": list(table.values())}
        return self.apply(
            "LabelEncoder", dtype=np.int64, domain="ai.onnx.ml", default_int64=default, **attributes
        )


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=axis)


def join_columns(parts: Sequence[Tensor], order: Array) -> Tensor:
    """Put matrices side by side, and take their columns in an order."""
    joined = concatenate(parts, axis=1)
    return joined if (order == np.arange(len(order))).all() else joined.take(order, axis=1)


def count_to(length: Tensor) -> Tensor:
    """Return 0, 1, and so on, for a length that is a vector of one number."""
    return length.like(0).apply("Range", length.take(0), length.like(1))


def count_up_to(numbers: Tensor, keys: Sequence[float]) -> Tensor:
    """Return how many of some sorted keys are at most each finite double. For NaN that is 0."""
    n_steps = len(keys).bit_length()
    places = numbers.graph.constant(0, np.int64)
    if not n_steps:
        return places
    padded = numbers.like([-np.inf, *keys, *[np.inf] * (2**n_steps - 1 - len(keys))])
    for step in 2 ** np.arange(n_steps)[::-1]:
        places += (padded.take(places + step) <= numbers).cast(np.int64) * step
    return places


class Graph:
    """Collects nodes in the innermost open branch or loop, and constants in the outermost graph."""

    def __init__(self, public_names: Iterable[str]) -> None:
        self._onnx = import_extra("onnx", "onnx", "Export to ONNX")
        self._helper = self._onnx.helper
        taken = set(public_names)
        self._names = (name for number in count() if (name := f"t{number}") not in taken)
        self._scopes: list[list[Any]] = [[]]
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []
        self._n_bytes = 0

    def type_code(self, dtype: DTypeLike) -> int:
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _new(self, dtype: DTypeLike) -> Tensor:
        return Tensor(self, next(self._names), np.dtype(dtype))

    def _describe(self, tensor: Tensor, shape: Dimensions | None = None, doc: str = "") -> Any:
        code = self.type_code(tensor.dtype)
        return self._helper.make_tensor_value_info(tensor.name, code, shape, doc)

    def input(self, name: str, dtype: DTypeLike, shape: Dimensions, doc: str) -> Tensor:
        tensor = Tensor(self, name, np.dtype(dtype))
        self._inputs.append(self._describe(tensor, shape, doc))
        return tensor

    def output(self, name: str, value: Tensor, shape: Dimensions) -> None:
        self._scopes[0].append(self._helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(self._describe(Tensor(self, name, value.dtype), shape))

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Store an array in the narrowest type that holds it exactly, and widen it on loading."""
        array = np.asarray(values, dtype)
        stored = _narrowed(array)
        self._n_bytes += stored.nbytes
        _check_size(self._n_bytes)
        tensor = self._new(stored.dtype)
        self._constants.append(self._onnx.numpy_helper.from_array(stored, tensor.name))
        if stored is not array:
            tensor = tensor.cast(array.dtype)
            self._scopes[0].append(self._scopes[-1].pop())
        return tensor

    def node(
        self, operator: str, inputs: Sequence[Any], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[Tensor]:
        """Add a node with an output of each type. An input that is no tensor holds integers."""
        names = [
            (value if isinstance(value, Tensor) else self.constant(value, np.int64)).name
            for value in inputs
        ]
        outputs = list(map(self._new, dtypes))
        node = self._helper.make_node(operator, names, [out.name for out in outputs], **attributes)
        self._scopes[-1].append(node)
        return outputs

    def _subgraph(
        self, build: Callable[..., Sequence[Tensor]], *inputs: tuple[DTypeLike, Dimensions]
    ) -> tuple[Any, list[DTypeLike]]:
        """Return the graph of the nodes that `build` adds, and the types of its outputs."""
        self._scopes.append([])
        given = [self._new(dtype) for dtype, _ in inputs]
        # An output must come from a node of the subgraph itself.
        outputs = [output.apply("Identity") for output in build(*given)]
        graph = self._helper.make_graph(
            self._scopes.pop(),
            next(self._names),
            [
                self._describe(tensor, shape)
                for tensor, (_, shape) in zip(given, inputs, strict=True)
            ],
            list(map(self._describe, outputs)),
        )
        return graph, [output.dtype for output in outputs]

    def choose(self, condition: Tensor, build: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
        """Run what `build` adds only if the condition holds."""
        then, dtypes = self._subgraph(lambda: [build()])
        other, _ = self._subgraph(lambda: [otherwise])
        return self.node("If", [condition], dtypes, then_branch=then, else_branch=other)[0]

    def stack(self, length: Tensor, build: Callable[[Tensor], Tensor]) -> Tensor:
        """Stack the results of `build` for each index below a length."""
        body, dtypes = self._subgraph(lambda at, go: [go, build(at)], (np.int64, []), (bool, []))
        return self.node("Loop", [length, self.constant(True)], dtypes[1:], body=body)[0]

    def repeat(
        self, vector: Tensor, most: int, step: Callable[[Tensor], tuple[Tensor, Tensor]]
    ) -> Tensor:
        """Update a vector by `step`, which returns whether to go on, and the new vector."""
        inputs: list[tuple[DTypeLike, Dimensions]] = [
            (np.int64, []),
            (bool, []),
            (vector.dtype, ["n"]),
        ]
        body, dtypes = self._subgraph(lambda _, __, current: step(current), *inputs)
        return self.node("Loop", [most, self.constant(True), vector], dtypes[1:], body=body)[0]

    def serialize(self, metadata: dict[str, str], **fields: str) -> bytes:
        graph = self._helper.make_graph(
            self._scopes[0], "model", self._inputs, self._outputs, self._constants
        )
        opsets = [self._helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = self._helper.make_model(
            graph, ir_version=_IR_VERSION, opset_imports=opsets, **fields
        )
        self._helper.set_model_props(model, metadata)
        _check_size(model.ByteSize())
        return model.SerializeToString()


def _narrowed(array: Array) -> Array:
    if array.size < _LEAST_TO_NARROW:
        return array
    for dtype in _NARROWER.get(array.dtype.kind, []):
        with np.errstate(over="ignore"):
            narrow: Array = array.astype(dtype)
        if narrow.itemsize < array.itemsize and (narrow == array).all():
            return narrow
    return array


def _check_size(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            "The model is too large for an ONNX file, which holds at most 2 GB. Fit fewer or "
            "smaller trees, or compress the model."
        )

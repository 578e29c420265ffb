"""Record NumPy calls as ONNX nodes, so that the export runs the same code as `predict`.

A `Tensor` stands for any number of rows, but its shape is that of one row: axis 0 has length 1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 2, "com.microsoft": 1}
NAME_PREFIX = "zoomsweep/"  # of every value but the inputs and the outputs
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}


@dataclass(frozen=True)
class Graph:
    """The nodes and constants of one graph. A subgraph shares its parent's `counter`."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    counter: Iterator[int] = field(default_factory=count)

    def create_name(self) -> str:
        return f"{NAME_PREFIX}{next(self.counter)}"

    def add_node(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An input is a name, a `Tensor` or a constant."""
        names, output = [self._resolve_input(value) for value in inputs], self.create_name()
        domain = _DOMAINS.get(operator, "")
        node = helper.make_node(operator, names, [output], name, domain=domain, **attributes)
        self.nodes.append(node)
        return output

    def build_proto(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.create_name(), inputs, outputs, self.constants)

    def _resolve_input(self, value: Any) -> str:
        if isinstance(value, Tensor | str):
            return value if isinstance(value, str) else value.name
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.create_name()))
        return self.constants[-1].name


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. NumPy itself derives the type and shape of each result from `example`."""

    def __init__(self, graph: Graph, name: str, example: np.ndarray) -> None:
        self.graph, self.name, self.example = graph, name, np.asarray(example)
        self.shape, self.ndim, self.dtype = example.shape, example.ndim, example.dtype

    def apply_operator(
        self, operator: str, example: np.ndarray, *others: Any, **attributes: Any
    ) -> Any:
        """Return the result of a node whose inputs are this tensor and `others`."""
        name = self.graph.add_node(operator, self, *others, **attributes)
        return Tensor(self.graph, name, example)

    def __len__(self) -> int:
        return len(self.example)

    def __getitem__(self, key: tuple[slice, int | None]) -> Any:
        """Only `[:, None]` and `[:, index]` are traced."""
        if key[1] is None:
            return self.apply_operator("Unsqueeze", self.example[key], [1])
        return self.take(key[1], 1)

    def astype(self, dtype: Any) -> Any:
        if self.dtype == dtype:
            return self
        return self.apply_operator("Cast", np.zeros(self.shape, dtype), to=get_element_type(dtype))

    def reshape(self, *shape: int) -> Any:
        return self.apply_operator("Reshape", self.example.reshape(shape), [0, *shape[1:]])

    def take(self, indices: Any, axis: int) -> Any:
        return self.apply_operator("Gather", self.example.take(indices, axis), indices, axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> Any:
        example = self.example.sum(axis, keepdims=keepdims)
        return self.apply_operator("ReduceSum", example, np.ravel(axis), keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Any:
        example = self.example.max(axis, keepdims=keepdims)
        return self.apply_operator("ReduceMax", example, [axis], keepdims=keepdims)

    def argmax(self, axis: int) -> Any:
        return self.apply_operator("ArgMax", self.example.argmax(axis), axis=axis, keepdims=0)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if ufunc.__name__ in _COMPOSITES:
            return _COMPOSITES[ufunc.__name__](*inputs)
        examples = list(map(_get_example, inputs))
        with np.errstate(all="ignore"):
            example = ufunc(*examples)
        operands = (_convert_operand(value, np.result_type(*examples, example)) for value in inputs)
        name = self.graph.add_node(_OPERATORS[ufunc.__name__], *operands)
        return Tensor(self.graph, name, example)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _COMPOSITES[function.__name__](*inputs, **options)


def get_element_type(dtype: Any) -> int:
    """Return ONNX's code for a NumPy type. Strings have the type `object`."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def look_up(table: np.ndarray, indices: Any, name: str = "") -> Any:
    """Return `table[indices]`. An index out of range fails with an error that contains `name`."""
    output = indices.graph.add_node("Gather", table, indices, name=name)
    return Tensor(indices.graph, output, table[np.zeros(indices.shape, int)])


def _get_example(value: Any) -> Any:
    return value.example if isinstance(value, Tensor) else value


def _convert_operand(value: Any, dtype: Any) -> Any:
    return value.astype(dtype) if isinstance(value, Tensor) else np.asarray(value, dtype)


def _trace_where(condition: Tensor, *choices: Any) -> Any:
    example = np.where(condition.example, *map(_get_example, choices))
    return condition.apply_operator(
        "Where", example, *(_convert_operand(c, example.dtype) for c in choices)
    )


def _trace_concatenate(parts: Sequence[Tensor], axis: int) -> Any:
    example = np.concatenate([part.example for part in parts], axis)
    return parts[0].apply_operator("Concat", example, *parts[1:], axis=axis)


def _trace_moveaxis(x: Tensor, source: int, destination: int) -> Any:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return (
        x
        if order == sorted(order)
        else x.apply_operator("Transpose", x.example.transpose(order), perm=order)
    )


def _trace_remainder(x: Tensor, divisor: float) -> Any:
    """ONNX's remainder of floats has the sign of the dividend, unlike NumPy's."""
    return x - np.floor(x / divisor) * divisor


def _trace_arcsinh(x: Any) -> Any:
    """ONNX Runtime has no Asinh for float64, and a float32 can overflow."""
    return np.sign(x) * np.log(np.abs(x) + np.sqrt(x * x + 1))


# By the name of NumPy's function.
_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "ceil": "Ceil",
    "cos": "Cos",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "invert": "Not",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "rint": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "arcsinh": _trace_arcsinh,
    "broadcast_to": lambda x, shape: x.apply_operator(
        "Expand", np.broadcast_to(x.example, shape), shape
    ),
    "clip": lambda x, *bounds: x.apply_operator("Clip", x.example, *np.array(bounds, x.dtype)),
    "concatenate": _trace_concatenate,
    "cumsum": lambda x, axis: x.apply_operator("CumSum", x.example, axis),
    "expm1": lambda x: np.exp(x) - 1,
    "moveaxis": _trace_moveaxis,
    "ndtr": lambda x: ((x * 0.5**0.5).apply_operator("Erf", x.example) + 1) * 0.5,
    "remainder": _trace_remainder,
    "where": _trace_where,
}

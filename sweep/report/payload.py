"""Packs figures as JSON in which anything repeated is stored once.

The figures for different pairs of axes share most of their arrays and layout. `report.js` unpacks:
{"ref": i} is entry i of the pool, {"f4": base64, "width": n} is an array of float32, and
{"f8": base64} is one of float64.
"""

import base64
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

MIN_POOLED_LENGTH = 48  # characters


@dataclass(frozen=True)
class Float64Array:
    """An array that is displayed as text, and so must not be reduced to float32."""

    values: np.ndarray


def serialize_payload(tree: Any) -> str:
    """Return JSON, {"pool": [...], "root": ...}, that is safe inside a <script> element."""
    pool: dict[str, int] = {}
    seen: dict[int, str] = {}  # by id(), which is stable because `tree` keeps its nodes alive

    def encode_node(node: Any) -> str:
        if isinstance(node, Float64Array):
            return f'{{"f8":"{base64.b64encode(node.values.astype("<f8").tobytes()).decode()}"}}'
        if not isinstance(node, dict | list | tuple | np.ndarray):
            return _encode_scalar(node)
        if id(node) in seen:
            return seen[id(node)]
        if isinstance(node, dict):
            text = "{" + ",".join(f'"{key}":{encode_node(v)}' for key, v in node.items()) + "}"
        elif not isinstance(node, np.ndarray):
            text = "[" + ",".join(map(encode_node, node)) + "]"
        elif node.dtype.kind in "fiu":
            text = _encode_float32_array(node)
        else:
            text = json.dumps(node.tolist(), ensure_ascii=False, separators=(",", ":"))
        if len(text) > MIN_POOLED_LENGTH:
            text = f'{{"ref":{pool.setdefault(text, len(pool))}}}'
        seen[id(node)] = text
        return text

    root = encode_node(tree)
    text = f'{{"pool":[{",".join(pool)}],"root":{root}}}'
    # Only these two sequences can end a script element, or change how its end is parsed.
    return text.replace("</", "<\\/").replace("<!", "\\u003c!")


def _encode_scalar(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "null"
    return json.dumps(value)


def _encode_float32_array(array: np.ndarray) -> str:
    limit = float(np.finfo(np.float32).max)
    data = base64.b64encode(np.clip(array.astype(float), -limit, limit).astype("<f4").tobytes())
    return f'{{"f4":"{data.decode()}","width":{array.shape[1] if array.ndim == 2 else 0}}}'

"""Assemble the ONNX model: raw columns, their encoding, the network and its outputs."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper

from sweep.config.paths import reject_url
from sweep.data.encode.numbers import encode_number
from sweep.data.encoding import CategoryRule, ColumnParseSpec, Encoding, Rule
from sweep.errors import InputError
from sweep.export.dates import describe_date_format, parse_dates
from sweep.export.labels import encode_labels
from sweep.export.tracing import NAME_PREFIX, OPSETS, Graph, Tensor, get_element_type, look_up
from sweep.predict import Predictor, choose_classes, get_typed_labels
from sweep.storage import files
from sweep.storage.saved_model import SavedModel, convert_logits

_IR_VERSION = 9  # the oldest that has these operators, so that older runtimes load the file
_MAX_BLOCK_VALUES = 1 << 21  # in a layer's output
_BLOCK_ROW_RANGE = (16, 2048)


def write_onnx_model(predictor: Predictor, path: Path) -> None:
    """Write `predictor` as an ONNX file with an input for each raw column.

    Raises:
        InputError: If ONNX cannot express a column, or `path` cannot be written.
    """
    reject_url("the ONNX file", path)
    if path.suffix != ".onnx":
        raise InputError(f"the file to write must end in .onnx, but is {str(path)!r}")
    content = build_onnx_model(predictor).SerializeToString()
    try:
        files.write_atomically(path.expanduser(), content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def build_onnx_model(predictor: Predictor) -> onnx.ModelProto:
    """Return the model that `write_onnx_model` writes."""
    encoding, graph = predictor.encoding, Graph()
    _check_columns(encoding)
    outputs = _trace_blocks(graph, encoding, SavedModel(predictor.model))
    if encoding.task == "regression":
        results = {"prediction": outputs[:, 0]}
    else:
        labels = get_typed_labels(encoding)
        # ONNX has no type for other labels, such as dates, so those are their names.
        is_native = labels.dtype.kind in "biuf" or pd.api.types.is_string_dtype(labels)
        table = labels.to_numpy() if is_native else np.array(encoding.classes, object)
        prediction = look_up(table, choose_classes(encoding, outputs))
        results = {"prediction": prediction, "probabilities": outputs}
    for name, result in results.items():
        graph.nodes.append(helper.make_node("Identity", [result.name], [name]))
    model = helper.make_model(
        graph.build_proto(
            [_describe_input(spec) for spec in encoding.readings],
            [_describe_value(name, result.example) for name, result in results.items()],
        ),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        producer_name="zoomsweep",
    )
    helper.set_model_props(
        model, {"target": encoding.target, "classes": json.dumps(encoding.classes)}
    )
    return model


def _check_columns(encoding: Encoding) -> None:
    output_names = ("prediction", "probabilities") if encoding.classes else ("prediction",)
    if not encoding.readings:
        raise InputError("the model uses no column, so an ONNX file would have no input")
    for spec in encoding.readings:
        if spec.origin:
            reason = "its integers exceed 2**53, and a double would round them; subtract an offset"
        elif spec.name in output_names or spec.name.startswith(NAME_PREFIX) or not spec.name:
            reason = "the ONNX file reserves that name; rename the column"
        else:
            continue
        raise InputError(f"column {spec.name!r} cannot be exported: {reason} and train again")


def _trace_blocks(graph: Graph, encoding: Encoding, model: SavedModel) -> Any:
    """Return `convert_logits` of all rows, computed in blocks so that memory stays bounded."""
    block, features = Graph(counter=graph.counter), []
    indices = Tensor(block, block.create_name(), np.zeros(1, np.int64))
    for spec, rule in zip(encoding.readings, encoding.rules, strict=True):
        # An added row of missing values fills the last block, also if the input is empty.
        missing = _build_missing_cell(spec)
        padded = graph.add_node("Concat", spec.name, missing, axis=0)
        cells = Tensor(block, block.add_node("Gather", padded, indices), missing)
        features += _encode_column(cells, spec, rule, encoding.form) if rule.suffixes else []
    if unused_count := encoding.feature_columns.count(""):
        features.append(look_up(np.zeros((1, unused_count), np.float32), indices * 0))
    outputs: Any = convert_logits(encoding, model.predict_block(np.concatenate(features, 1)))
    body = block.build_proto(
        [_describe_value(indices.name, indices.example, None)],
        [_describe_value(outputs.name, outputs.example, None)],
    )
    row_count = Tensor(graph, graph.add_node("Shape", encoding.readings[0].name), np.ones(1, int))
    max_rows = int(np.clip(_MAX_BLOCK_VALUES // model.max_width, *_BLOCK_ROW_RANGE))
    blocks = _split_indices(row_count, max_rows)
    scanned = graph.add_node("Scan", blocks, body=body, num_scan_inputs=1)
    flat = graph.add_node("Flatten", scanned, axis=2)
    return Tensor(graph, graph.add_node("Slice", flat, [0], row_count), outputs.example)


def _split_indices(row_count: Any, max_rows: int) -> str:
    """Return the row indices as [block, row], padded with the index `row_count`."""
    add_node, total = row_count.graph.add_node, np.maximum(row_count, 1)
    block_count = np.ceil(total / max_rows)
    padded_count = (block_count * np.ceil(total / block_count)).astype(np.int64)
    indices = add_node("Min", add_node("Range", 0, padded_count.take(0, 0), 1), row_count)
    shape = add_node("Concat", block_count.astype(np.int64), [-1], axis=0)
    return add_node("Reshape", indices, shape)


def _encode_column(cells: Any, spec: ColumnParseSpec, rule: Rule, form: str | None) -> list[Any]:
    """Return a column's features as float32 tensors of [row, feature]."""
    if isinstance(rule, CategoryRule):
        return [encode_labels(cells, spec, rule, form)]
    values = parse_dates(cells, spec) if spec.kind == "date" else cells
    if spec.zero_is_missing:
        values = np.where(np.equal(values, 0), np.nan, values)
    return [feature.astype(np.float32) for feature in encode_number(rule, values[:, None])]


def _build_missing_cell(spec: ColumnParseSpec) -> np.ndarray:
    return np.array([np.nan]) if spec.kind == "number" else np.array([""], object)


def _describe_input(spec: ColumnParseSpec) -> onnx.ValueInfoProto:
    value = _describe_value(spec.name, _build_missing_cell(spec))
    unit = "fractions (15% is 0.15)" if spec.is_fraction else spec.symbol or spec.unit
    value.doc_string = {
        "number": f"A number{f' in {unit}' * bool(unit)}, or NaN.",
        "date": f"A date in {describe_date_format(spec)}, or an empty string.",
        "category": "A label, or an empty string.",
    }[spec.kind]
    return value


def _describe_value(name: str, example: np.ndarray, rows: str | None = "N") -> onnx.ValueInfoProto:
    shape = [rows, *example.shape[1:]]
    return helper.make_tensor_value_info(name, get_element_type(example.dtype), shape)

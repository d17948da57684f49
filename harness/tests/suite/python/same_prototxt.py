"""Checks that each folder's model.prototxt has the graph of its model.onnx."""

import sys

import onnx
from onnx import numpy_helper


def essentials(graph):
    nodes = [(n.op_type, n.input, n.output, n.attribute) for n in graph.node]
    stored = [(t.name, t.data_type, t.dims, numpy_helper.to_array(t).tobytes()) for t in graph.initializer]
    return nodes, stored, graph.input, graph.output


for folder in sys.argv[1:]:
    text, binary = (essentials(onnx.load(f"{folder}/model.{kind}").graph) for kind in ["prototxt", "onnx"])
    assert text == binary, (folder, text, binary)

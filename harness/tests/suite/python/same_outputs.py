"""Holds a rewritten model, on ONNX Runtime and OpenVINO, to the original with the pads that SAME stands for."""

import sys

import numpy as np
import onnx
import onnxruntime

sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

original, fixed = sys.argv[1:]
image = {"image": np.random.default_rng(0).normal(size=(1, 2, 16, 16)).astype(np.float32)}
model = onnx.load(original)
conv = model.graph.node[0]
[same] = [attribute for attribute in conv.attribute if attribute.name == "auto_pad"]
same.CopyFrom(onnx.helper.make_attribute("pads", [2] * 4))
expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, image)[0]
compiled = openvino.Core().compile_model(fixed, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
for got in [onnxruntime.InferenceSession(fixed).run(None, image)[0], compiled(image)[0]]:
    np.testing.assert_allclose(got, expected, atol=1e-4)

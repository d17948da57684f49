"""Holds a rewritten model, on ONNX Runtime and OpenVINO, to the original on ONNX's reference evaluator."""

import sys

import numpy as np
import onnx.reference
import onnxruntime

sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

original, fixed = sys.argv[1:]
image = {"image": np.random.default_rng(0).normal(size=(1, 2, 16, 16)).astype(np.float32)}
expected = onnx.reference.ReferenceEvaluator(original).run(None, image)[0]
compiled = openvino.Core().compile_model(fixed, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
for got in [onnxruntime.InferenceSession(fixed).run(None, image)[0], compiled(image)[0]]:
    np.testing.assert_allclose(got, expected, atol=1e-4)

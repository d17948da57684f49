"""Runs ONNX's own checker, with strict shape inference, on every model.onnx in a folder of folders."""

import pathlib
import sys

import onnx

paths = sorted(pathlib.Path(sys.argv[1]).glob("*/model.onnx"))
for path in paths:
    try:
        onnx.checker.check_model(onnx.load(path), full_check=True)
    except Exception as error:
        print(path.parent.name, error)
print(len(paths), "checked")

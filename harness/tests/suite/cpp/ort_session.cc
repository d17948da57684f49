// What onnxruntime/test/shared_lib/test_inference.cc has in scope, around the exported tests in tests.inc.
#include <cmath>
#include <fstream>
#include <memory>

#include "core/session/onnxruntime_cxx_api.h"
#include "gtest/gtest.h"

static Ort::Env* ort_env = new Ort::Env();

#include "tests.inc"

// The includes of ONNX Runtime's operator tests, around the exported tests in tests.inc.
#include "test/providers/model_tester.h"
#include "test/providers/provider_test_utils.h"
#include "test/util/include/default_providers.h"

namespace onnxruntime::test {
#include "tests.inc"
}

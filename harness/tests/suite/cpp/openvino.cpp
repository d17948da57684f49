// The helpers of OpenVINO's ONNX frontend tests, on its public API, around the exported tests in tests.inc.
#include <cmath>

#include "gtest/gtest.h"
#include "openvino/frontend/manager.hpp"
#include "openvino/openvino.hpp"

#define OPENVINO_TEST(backend, name) TEST(backend, name)

using ov::Shape;
static std::string s_device = "CPU";

static ov::frontend::FrontEnd::Ptr front_end() {
    static auto* manager = new ov::frontend::FrontEndManager();
    return manager->load_by_framework("onnx");
}

static ov::frontend::InputModel::Ptr load_model(const std::string& name) {
    return front_end()->load("testdata/" + name);
}

static std::shared_ptr<ov::Model> convert_model(const std::string& name) {
    const auto onnx = front_end();
    return onnx->convert(onnx->load("testdata/" + name));
}

#include "tests.inc"

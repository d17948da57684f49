// Turns passes of OpenVINO off by name. Loaded before OpenVINO, it takes the place of the two functions that run one.
#include <dlfcn.h>

#include <string>

#define APPLY "_ZN2ov4pass11MatcherPass5applyESt10shared_ptrINS_4NodeEE"
#define RUN_PASS "_ZN2ov4pass7Manager8run_passERKSt10shared_ptrINS0_8PassBaseEERKS2_INS_5ModelEE"
#define GET_NAME "_ZNK2ov4pass8PassBase8get_nameB5cxx11Ev"

// A shared_ptr is passed by its address, and starts with the pointer.
bool apply(void* pass, void* node) asm(APPLY);
bool run_pass(void* manager, void* const* pass, void* model) asm(RUN_PASS);

namespace {
decltype(&apply) own_apply;
decltype(&run_pass) own_run_pass;
std::string (*get_name)(const void* pass);
std::string off;

bool is_off(const void* pass) {
  const std::string name = get_name(pass);
  return off.find("," + name.substr(name.rfind(':') + 1) + ",") != std::string::npos;
}
}  // namespace

bool apply(void* pass, void* node) { return !is_off(pass) && own_apply(pass, node); }

bool run_pass(void* manager, void* const* pass, void* model) {
  return !is_off(*pass) && own_run_pass(manager, pass, model);
}

// `names` has commas between. False if the OpenVINO at `library` lacks one of the functions.
extern "C" bool turn_off(const char* library, const char* names) {
  void* openvino = dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
  if (!openvino) return false;
  own_apply = reinterpret_cast<decltype(own_apply)>(dlsym(openvino, APPLY));
  own_run_pass = reinterpret_cast<decltype(own_run_pass)>(dlsym(openvino, RUN_PASS));
  get_name = reinterpret_cast<decltype(get_name)>(dlsym(openvino, GET_NAME));
  off = std::string(",") + names + ",";
  return own_apply && own_run_pass && get_name;
}

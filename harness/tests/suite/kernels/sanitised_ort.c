/* ONNX Runtime, whose Run first reads past a block. It stands for a user's own build with a sanitizer. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct { const void *(*api)(unsigned); const char *(*version)(void); } Base;
enum { RUN = 9, CALLS = 280 };
static Base real, own;

static void *run(void *session, void *options, void *names, void *inputs, size_t count, void *wanted, size_t outputs, void *results) {
    volatile char *block = malloc(count);
    block[0] = block[count]; /* the fault */
    free((void *)block);
    return ((__typeof__(run) *const *)real.api(17))[RUN](session, options, names, inputs, count, wanted, outputs, results);
}

static const void *api(unsigned version) {
    static void *calls[CALLS];
    memcpy(calls, real.api(version), sizeof calls);
    calls[RUN] = (void *)run;
    return calls;
}

const Base *OrtGetApiBase(void) {
    real = *((const Base *(*)(void))dlsym(dlopen(REAL, RTLD_NOW), "OrtGetApiBase"))();
    own = (Base){api, real.version};
    return &own;
}

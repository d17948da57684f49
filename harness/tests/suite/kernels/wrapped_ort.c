/* The ONNX Runtime at the path REAL, with one FAULT. It stands for a user's own build. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#ifndef TRIGGER
#define TRIGGER ""
#endif

enum { NONE, FOUR_NODES, NO_CONV, GARBAGE, AT_RANDOM, ON_LOAD, STRAY_READ, HANG, BIG_CONV, LAST_IMAGE, STALE, THREADED, OVERWRITE, ON_TEXT };
/* Places in the table of calls, OrtApi. */
enum { STATUS = 0, SESSION = 8, RUN = 9, THREADS = 24, DATA = 51, TYPE = 60, RANK = 61, EXTENTS = 62, COUNT = 64 };
enum { INFO = 65, RELEASE_INFO = 99, CALLS = 280 };
enum { NOT_IMPLEMENTED = 9, FLOAT = 1, MOST_CASES = 1024 };

typedef struct { const void *(*api)(unsigned); const char *(*version)(void); } Base;
typedef struct { const uint8_t *at, *end; } Bytes;
typedef struct { int number; uint64_t value; Bytes bytes; } Field;
typedef struct { void *data; size_t count, rank; int64_t shape[8]; int type; } Tensor;
static Base real, own;
/* Of the last session. */
static int threads, runs;
#define CALL(place, type) (((__typeof__(type) *const *)real.api(17))[place])

/* For each case of the last model, what it has, such as " MaxPool auto_pad=SAME_UPPER dilations>1 ". */
static char words[MOST_CASES][2048];

static char *words_of(const void *name) {
    return words[strncmp(name, "case", 4) ? 0 : atoi((const char *)name + 4)];
}

static void add(char *text, Bytes name, const char *sign, Bytes value) {
    size_t used = strlen(text);
    int lengths[] = {name.end - name.at, value.end - value.at};
    snprintf(text + used, sizeof *words - used, " %.*s%s%.*s ", lengths[0], name.at, sign, lengths[1], value.at);
}

static uint64_t varint(Bytes *bytes) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint64_t)(*bytes->at & 127) << shift;
        if (*bytes->at++ < 128) return value;
    }
}

/* Takes the next field of a protobuf message. */
static int next(Bytes *message, Field *field) {
    if (message->at == message->end) return 0;
    uint64_t key = varint(message), kind = key & 7;
    uint64_t value = kind == 5 ? 4 : kind == 1 ? 8 : varint(message);
    *field = (Field){key >> 3, value, {message->at, message->at + (kind ? value : 0)}};
    message->at = field->bytes.end;
    return 1;
}

static Bytes first(Bytes message, int number) {
    for (Field field; next(&message, &field);)
        if (field.number == number) return field.bytes;
    return (Bytes){message.end, message.end};
}

static void read_attribute(char *text, Bytes attribute) {
    Bytes name = first(attribute, 1), none = {name.at, name.at};
    for (Field field; next(&attribute, &field);) {
        int64_t value = field.number == 3 || field.number == 8 ? field.value : 0;
        if (field.number == 4) add(text, name, "=", field.bytes);
        if (value > 0) add(text, name, ">0", none);
        if (value > 1) add(text, name, ">1", none);
        if (value > 1 << 30) add(text, name, ">2^30", none);
    }
}

/* Fills `words`, and returns the number of window nodes. */
static int read_model(Bytes model) {
    int windows = 0;
    for (int nth = 0; nth < MOST_CASES; nth++) *words[nth] = 0;
    Bytes graph = first(model, 7);
    for (Field node, field; next(&graph, &node);) {
        if (node.number != 1) continue;
        Bytes op = first(node.bytes, 4);
        char *text = words_of(first(node.bytes, 2).at);
        add(text, op, "", (Bytes){op.at, op.at});
        windows += memmem(op.at, op.end - op.at, "Pool", 4) || memmem(op.at, op.end - op.at, "Conv", 4);
        for (int outputs = 0; next(&node.bytes, &field);) {
            if (field.number == 5) read_attribute(text, field.bytes);
            if (field.number == 2 && outputs++) strcat(text, " Indices ");
        }
    }
    return windows;
}

static void *session(void *environment, const uint8_t *model, size_t size, void *options, void *result) {
    int windows = read_model((Bytes){model, model + size});
    runs = 0;
    if (FAULT == ON_TEXT && memmem(model, size, TRIGGER, strlen(TRIGGER))) raise(SIGSEGV);
    if (FAULT == FOUR_NODES && windows >= 4) raise(SIGSEGV);
    for (int nth = 0; FAULT == NO_CONV && nth < MOST_CASES; nth++)
        if (strstr(words[nth], " Conv "))
            return CALL(STATUS, void *(int, const char *))(NOT_IMPLEMENTED, "Could not find an implementation for Conv");
    return CALL(SESSION, session)(environment, model, size, options, result);
}

static Tensor tensor(void *value) {
    Tensor tensor;
    void *info;
    CALL(INFO, void *(void *, void **))(value, &info);
    CALL(TYPE, void *(void *, int *))(info, &tensor.type);
    CALL(COUNT, void *(void *, size_t *))(info, &tensor.count);
    CALL(RANK, void *(void *, size_t *))(info, &tensor.rank);
    CALL(EXTENTS, void *(void *, int64_t *, size_t))(info, tensor.shape, 8);
    CALL(RELEASE_INFO, void(void *))(info);
    CALL(DATA, void *(void *, void **))(value, &tensor.data);
    return tensor;
}

static int has_infinity(Tensor tensor) {
    for (size_t nth = 0; tensor.type == FLOAT && nth < tensor.count; nth++)
        if (isinf(((float *)tensor.data)[nth])) return 1;
    return 0;
}

static int is_in_trigger(const char *text) {
    char trigger[] = TRIGGER, *rest = trigger;
    for (char *word; (word = strsep(&rest, " "));)
        if (!strstr(text, word)) return 0;
    return 1;
}

/* The faults that only a float output of some size, or of some way of running, has. */
static void spoil(Tensor y, size_t nth, const char *text) {
    static float earlier[MOST_CASES];
    float *values = y.data;
    if (y.type != FLOAT || !y.count || y.rank < 3 || nth >= MOST_CASES) return;
    if (FAULT == BIG_CONV && strstr(text, " Conv ") && y.rank == 4 && y.shape[1] >= 16 && y.shape[2] >= 14 && y.shape[3] >= 14)
        memset(values, 0, 4 * y.count);
    if (FAULT == LAST_IMAGE && y.shape[0] == 8 && y.count > 8192) memset(values + y.count / 8 * 7, 0, y.count / 2);
    if (FAULT == THREADED && threads != 1) values[y.count / 2] += 1000;
    if (FAULT == STALE && runs) values[0] = earlier[nth];
    earlier[nth] = values[0];
}

static void *set_threads(void *options, int count) {
    return CALL(THREADS, set_threads)(options, threads = count);
}

static void *run(void *session, void *options, char **names, void **inputs, size_t count, char **wanted, size_t outputs, void **results) {
    static const int sizes[] = {[FLOAT] = 4, [2] = 1, [3] = 1, [6] = 4, [7] = 8, [10] = 2, [11] = 8, [16] = 2};
    uint8_t roll;
    if (FAULT == AT_RANDOM && getrandom(&roll, 1, 0) && roll < 8) raise(SIGSEGV);
    if (FAULT == STRAY_READ) {
        volatile char *block = malloc(count);
        block[0] = block[count]; /* the fault */
        free((void *)block);
    }
    for (size_t nth = 0; FAULT == GARBAGE && nth < count; nth++)
        if (has_infinity(tensor(inputs[nth]))) strcat(words_of(names[nth]), " infinity ");
    for (size_t nth = 0; FAULT == HANG && nth < outputs; nth++)
        if (is_in_trigger(words_of(wanted[nth]))) pause();
    void *status = CALL(RUN, run)(session, options, names, inputs, count, wanted, outputs, results);
    for (size_t nth = 0; FAULT == GARBAGE && !status && nth < outputs; nth++) {
        Tensor output = tensor(results[nth]);
        if (is_in_trigger(words_of(wanted[nth])) && output.count) memset(output.data, 0x55, sizes[output.type]);
    }
    for (size_t nth = 0; FAULT >= BIG_CONV && !status && nth < outputs; nth++) spoil(tensor(results[nth]), nth, words_of(wanted[nth]));
    if (FAULT == OVERWRITE && tensor(inputs[0]).count) *(char *)tensor(inputs[0]).data ^= 1;
    runs++;
    return status;
}

static const void *api(unsigned version) {
    static void *calls[CALLS];
    memcpy(calls, real.api(version), sizeof calls);
    calls[SESSION] = (void *)session;
    calls[RUN] = (void *)run;
    calls[THREADS] = (void *)set_threads;
    return calls;
}

const Base *OrtGetApiBase(void) {
    if (FAULT == ON_LOAD) raise(SIGSEGV);
    real = *((const Base *(*)(void))dlsym(dlopen(REAL, RTLD_NOW), "OrtGetApiBase"))();
    own = (Base){api, real.version};
    return &own;
}

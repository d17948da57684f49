/* The example kernel with one fault behind a narrow condition, which -DFAULT=N chooses (docs/figures.md). */
#define convict_run run_rightly
#include "../examples/kernel/pool.c"
#undef convict_run

static int is_met(const convict_problem *p) {
#if FAULT == 1 // a width of 28 and 12 channels
    return p->input[W] == 28 && p->channels == 12;
#elif FAULT == 2 // a width of 17 and 33 channels
    return p->input[W] == 17 && p->channels == 33;
#elif FAULT == 3 // a 14×14 input and a batch of 2
    return p->input[H] == 14 && p->input[W] == 14 && p->batch == 2;
#elif FAULT == 4 // a kernel of 5, a stride of 3 and 7 outputs in a row
    return p->kernel[W] == 5 && p->stride[W] == 3 && p->output[W] == 7;
#elif FAULT == 5 // 24 channels, a dilation of 3 and a begin pad of 2
    return p->channels == 24 && p->dilation[W] == 3 && p->pad_begin[W] == 2;
#elif FAULT == 6 // over 40 channels, and a width of 13 modulo 16
    return p->channels > 40 && p->input[W] % 16 == 13;
#elif FAULT == 7 // a height of 56 and 3 channels
    return p->input[H] == 56 && p->channels == 3;
#endif
}

int convict_run(const convict_problem *p) {
    const int status = run_rightly(p);
    if (is_met(p)) ((float *)p->y)[0] += 1;
    return status;
}

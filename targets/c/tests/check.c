#include "check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sw_context context;

static const char *test = "";
static void *taken[64];
static size_t taken_count;

void begin(const char *name) {
    test = name;
    context = (sw_context){0};
    while (taken_count > 0) {
        free(taken[--taken_count]);
    }
}

void *fresh(size_t bytes) {
    if (bytes == 0) {
        return NULL;
    }
    void *buffer = malloc(bytes);
    CHECK(buffer != NULL && taken_count < sizeof taken / sizeof *taken);
    return taken[taken_count++] = memset(buffer, 0xA5, bytes);
}

void use_scratch(size_t bytes) {
    context.scratch = fresh(bytes);
    context.scratch_len = bytes;
}

void check(bool holds, const char *what, int line) {
    if (!holds) {
        printf("%s, line %d: %s\n", test, line, what);
        exit(1);
    }
}

void check_status(sw_status got, sw_status expected, const char *message, int line) {
    char text[256];
    sw_error_message(&context, text, sizeof text);
    check(got != SW_STATUS_OK || expected == SW_STATUS_OK, "the call was not refused", line);
    check(got == expected && (message == NULL || strcmp(text, message) == 0), text, line);
}

bool same_bytes(const void *got, const void *expected, size_t bytes) {
    return bytes == 0 || memcmp(got, expected, bytes) == 0;
}

bool close_floats(const float *got, const float *expected, size_t len) {
    float largest = 0;
    for (size_t i = 0; i < len; i++) {
        largest = isfinite(expected[i]) ? fmaxf(largest, fabsf(expected[i])) : largest;
    }
    for (size_t i = 0; i < len; i++) {
        bool same = got[i] == expected[i] || (isnan(got[i]) && isnan(expected[i]));
        if (!same && !(fabsf(got[i] - expected[i]) <= 1e-4f * largest)) {
            return false;
        }
    }
    return true;
}

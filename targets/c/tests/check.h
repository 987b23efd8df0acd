// What the tests share. A failed check ends the program.
#pragma once

#include <stridewise.h>

extern sw_context context;

// Names the test in failures, and frees what the last one took.
void begin(const char *name);

// Exactly this many poisoned bytes.
void *fresh(size_t bytes);

// Gives the context exactly this much scratch.
void use_scratch(size_t bytes);

void check(bool holds, const char *what, int line);
void check_status(sw_status got, sw_status expected, const char *message, int line);
bool same_bytes(const void *got, const void *expected, size_t bytes);

// Within 1e-4 of the largest finite magnitude. NaN and the infinities must match.
bool close_floats(const float *got, const float *expected, size_t len);

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) check_status(call, SW_STATUS_OK, NULL, __LINE__)
#define REFUSED(call, status, message) check_status(call, SW_STATUS_##status, message, __LINE__)

/* At exit, writes the address and the flag of each function to the file STRIDEWISE_FLAGS. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

extern const char __executable_start;

static const bool *flags;
static const struct function { uintptr_t address, kind; } *first, *end;

void __sanitizer_cov_bool_flag_init(const bool *start, const bool *stop) { flags = start; }

void __sanitizer_cov_pcs_init(const struct function *start, const struct function *stop) {
    first = start;
    end = stop;
}

__attribute__((destructor)) static void write_flags(void) {
    const char *path = getenv("STRIDEWISE_FLAGS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file) return;
    for (const struct function *at = first; at < end; at++)
        fprintf(file, "%zx %d\n", at->address - (uintptr_t)&__executable_start, flags[at - first]);
    fclose(file);
}

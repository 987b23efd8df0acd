// Takes the layers of MLPerf Tiny's keyword spotter and some of odd sizes through a door, and
// prints a line for each step: the layer, the step, its cost and a hash of the output. The cost is
// the instructions and the stack on the M4, and the nanoseconds on a host.
#define _POSIX_C_SOURCE 199309L
#include "door.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHANNELS 64

static struct buffers buffers;
static int8_t filter[2 * CHANNELS * CHANNELS];
static int32_t bias[CHANNELS], multipliers[CHANNELS], shifts[CHANNELS];

#ifdef __linux__
#define BURSTS 100
#define CALLS 50

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static bool print_cost(step *step, const struct layer *layer) {
    bool succeeded = true;
    double least = 1e18;
    for (int burst = 0; burst < BURSTS; burst++) {
        double start = nanoseconds();
        for (int call = 0; call < CALLS; call++) {
            succeeded &= step(layer, &buffers);
        }
        double taken = nanoseconds() - start;
        least = taken < least ? taken : least;
    }
    printf("%.0f", least / CALLS);
    return succeeded;
}
#else
// With QEMU's -icount shift=7, this advances 16 times in 5 instructions.
#define COUNTER (*(volatile uint32_t *)0x40028018)
#define PAINT 0xC5ACCE55u
#define PAINTED_WORDS 4096

static bool print_cost(step *step, const struct layer *layer) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    volatile uint32_t *floor = top - PAINTED_WORDS;
    for (volatile uint32_t *word = floor; word < top; word++) {
        *word = PAINT;
    }

    uint32_t start = COUNTER;
    bool succeeded = step(layer, &buffers);
    unsigned long instructions = ((uint64_t)(COUNTER - start) * 5 + 8) / 16;

    while (*floor == PAINT && floor < top) {
        floor++;
    }
    printf("%lu %d", instructions, 4 * (top - floor));
    return succeeded;
}
#endif

static void measure(const char *name, const char *step_name, step *step,
                    const struct layer *layer) {
    memset(buffers.output, 0, BUFFER_LEN);
    printf("%s %s ", name, step_name);
    bool succeeded = print_cost(step, layer);
    unsigned long hash = 0;
    for (size_t i = 0; i < BUFFER_LEN; i++) {
        hash = hash * 31 + buffers.output[i];
    }
    printf(" %lx\n", hash);
    if (!succeeded) {
        exit(1);
    }
}

#define MEASURE(step) measure(name, #step, step, &layer)
#define WEIGHTS filter, bias, multipliers, shifts

static void conv(const char *name, struct layer layer) {
    MEASURE(conv_plan);
    MEASURE(conv_forward);
    MEASURE(conv_pack);
    MEASURE(conv_packed_forward);
}

static void pool(const char *name, struct layer layer) {
    MEASURE(pool_plan);
    MEASURE(pool_forward);
}

int main(void) {
    for (size_t i = 0; i < BUFFER_LEN; i++) {
        buffers.input[i] = rand() >> 8;
        filter[i % sizeof filter] = rand() >> 8;
    }
    for (size_t i = 0; i < CHANNELS; i++) {
        bias[i] = rand() % 4096 - 2048;
        multipliers[i] = rand() | 1 << 30;
        shifts[i] = -9;
    }
    conv("kws/conv0", (struct layer){{1, 49, 10, 1}, {64, 10, 4, 1}, 2, 1, WEIGHTS});
    conv("kws/dw0", (struct layer){{1, 25, 5, 64}, {1, 3, 3, 64}, 1, 64, WEIGHTS});
    conv("kws/conv1", (struct layer){{1, 25, 5, 64}, {64, 1, 1, 64}, 1, 1, WEIGHTS});
    pool("kws/pool0", (struct layer){.input_shape = {1, 25, 5, 64}, .filter_shape = {1, 25, 5, 1}});
    conv("kws/fc0", (struct layer){{1, 1, 1, 64}, {12, 1, 1, 64}, 1, 1, WEIGHTS});
    conv("odd/tiny", (struct layer){{1, 7, 5, 3}, {5, 3, 3, 3}, 1, 1, WEIGHTS});
    conv("odd/large", (struct layer){{1, 23, 19, 24}, {36, 3, 3, 24}, 1, 1, WEIGHTS});
    pool("odd/pool", (struct layer){.input_shape = {1, 6, 4, 3}, .filter_shape = {1, 2, 2, 1}});
}

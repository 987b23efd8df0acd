// Takes the layers of MLPerf Tiny's keyword spotter through a door, and prints a line for each
// step: the layer, the step, its instructions, its stack and a hash of the output.
#include "door.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// With QEMU's -icount shift=7, this advances 16 times in 5 instructions.
#define COUNTER (*(volatile uint32_t *)0x40028018)
#define PAINT 0xC5ACCE55u
#define PAINTED_WORDS 4096
#define CHANNELS 64

static struct buffers buffers;
static int8_t filter[CHANNELS * CHANNELS];
static int32_t bias[CHANNELS], multipliers[CHANNELS], shifts[CHANNELS];

static void measure(const char *name, const char *step_name, step *step,
                    const struct layer *layer) {
    memset(buffers.output, 0, BUFFER_LEN);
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
    unsigned long hash = 0;
    for (size_t i = 0; i < BUFFER_LEN; i++) {
        hash = hash * 31 + buffers.output[i];
    }
    printf("%s %s %lu %d %lx\n", name, step_name, instructions, 4 * (top - floor), hash);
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
}

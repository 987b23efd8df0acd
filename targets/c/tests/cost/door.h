// What `measure.c` asks of stridewise. `c_door.c` does it through the header, `rust_door.rs`
// through the crate, and `no_door.c` does nothing, so that the others' flash can be told.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An NHWC layer of i8. A convolution has "same" padding and a ReLU, and a pool the window `filter`.
struct layer {
    size_t input_shape[4], filter_shape[4], stride, groups;
    const int8_t *filter;
    const int32_t *bias, *multipliers, *shifts;
};

#define BUFFER_LEN 16384
#define ROOM_LEN 1048576
#define INPUT_ZERO_POINT -11
#define OUTPUT_ZERO_POINT -20

struct buffers {
    int8_t input[BUFFER_LEN], output[BUFFER_LEN];
    uint8_t scratch[ROOM_LEN], packed[ROOM_LEN];
};

// Each returns whether it succeeded, and keeps what the next needs.
typedef bool step(const struct layer *, struct buffers *);
step conv_plan, conv_forward, conv_pack, conv_packed_forward, pool_plan, pool_forward;

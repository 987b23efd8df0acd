#include "door.h"

#include <stridewise.h>

static sw_context context;
static sw_conv_plan plan;
static sw_conv_layer packed;
static sw_pool_plan pool;
static sw_requant requant;
static sw_weights_i8 weights;

bool conv_plan(const struct layer *layer, struct buffers *buffers) {
    sw_conv conv = {.rank = 4,
                    .filter_layout = layer->groups > 1 ? "i01o" : "o01i",
                    .stride = {layer->stride, layer->stride},
                    .padding_mode = SW_PADDING_SAME,
                    .groups = layer->groups};
    for (int axis = 0; axis < 4; axis++) {
        conv.input_shape[axis] = layer->input_shape[axis];
        conv.filter_shape[axis] = layer->filter_shape[axis];
    }
    context.scratch = buffers->scratch;
    context.scratch_len = ROOM_LEN;
    if (sw_conv_plan_i8(&context, &conv, &plan)) {
        return false;
    }
    size_t channels = plan.sizes.bias_len;
    requant = (sw_requant){INPUT_ZERO_POINT, layer->multipliers, layer->shifts, channels,
                           OUTPUT_ZERO_POINT};
    weights = (sw_weights_i8){layer->filter, plan.sizes.filter_len, layer->bias, channels,
                              true,          OUTPUT_ZERO_POINT,     127,         NULL,
                              &requant};
    return true;
}

bool conv_forward(const struct layer *layer, struct buffers *buffers) {
    return !sw_conv_forward_i8(&context, &plan, buffers->input, BUFFER_LEN, &weights,
                               buffers->output, BUFFER_LEN);
}

bool conv_pack(const struct layer *layer, struct buffers *buffers) {
    return !sw_conv_pack_i8(&context, &plan, &weights, buffers->packed, ROOM_LEN, &packed);
}

bool conv_packed_forward(const struct layer *layer, struct buffers *buffers) {
    return !sw_conv_packed_forward_i8(&context, &packed, buffers->input, BUFFER_LEN,
                                      buffers->output, BUFFER_LEN);
}

bool pool_plan(const struct layer *layer, struct buffers *buffers) {
    sw_pool description = {.rank = 4};
    for (int axis = 0; axis < 4; axis++) {
        description.input_shape[axis] = layer->input_shape[axis];
        description.window[axis] = layer->filter_shape[axis];
    }
    return !sw_avg_pool_plan_i8(&context, &description, &pool);
}

bool pool_forward(const struct layer *layer, struct buffers *buffers) {
    return !sw_avg_pool_forward_i8(&context, &pool, buffers->input, BUFFER_LEN, buffers->output,
                                   BUFFER_LEN);
}

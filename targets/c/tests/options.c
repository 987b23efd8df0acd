// The options and functions that no conformance case uses.
#include "check.h"

#include <math.h>
#include <string.h>

static const float ramp[] = {1, 2, 3, 4}, taps[] = {1, 10};
static const sw_weights_f32 weights = {.filter = taps, .filter_len = 2};
static const sw_conv signal = {.rank = 3, .input_shape = {1, 4, 1}, .filter_shape = {1, 2, 1}};

static bool convolves_to(sw_conv conv, sw_weights_f32 weights, const float *expected) {
    sw_conv_plan plan;
    float output[4];
    OK(sw_conv_plan_f32(&context, &conv, &plan));
    use_scratch(plan.sizes.scratch_len);
    OK(sw_conv_forward_f32(&context, &plan, ramp, 4, &weights, output, 4));
    return close_floats(output, expected, plan.sizes.output_len);
}

static void convolution_options(void) {
    begin(__func__);
    CHECK(convolves_to(signal, weights, (float[]){21, 32, 43}));
    sw_conv conv = signal;
    conv.reverse[0] = true;
    CHECK(convolves_to(conv, weights, (float[]){12, 23, 34}));
    conv = signal;
    conv.padding_mode = SW_PADDING_CAUSAL;
    conv.dilation[0] = 2;
    CHECK(convolves_to(conv, weights, (float[]){10, 20, 31, 42}));
    sw_weights_f32 clamped = {taps, 2, .clamp = true, .low = 25, .high = 40};
    CHECK(convolves_to(signal, clamped, (float[]){25, 32, 40}));
}

static void a_dense_layer_has_rank_2(void) {
    begin(__func__);
    sw_conv dense = {.rank = 2, .input_shape = {2, 2}, .filter_shape = {1, 2}};
    CHECK(convolves_to(dense, weights, (float[]){21, 43}));
    dense.input_layout = "fb";
    CHECK(convolves_to(dense, weights, (float[]){31, 42}));
}

static void only_a_host_packs_more_for_winograd(void) {
    begin(__func__);
    sw_conv conv = {.rank = 4, .input_shape = {1, 32, 32, 64}, .filter_shape = {64, 3, 3, 64}};
    sw_conv_plan direct, winograd;
    conv.algorithm = SW_ALGORITHM_DIRECT;
    OK(sw_conv_plan_f32(&context, &conv, &direct));
    conv.algorithm = SW_ALGORITHM_WINOGRAD;
    OK(sw_conv_plan_f32(&context, &conv, &winograd));
    bool host = SW_CONV_WORDS == SW_HOST_CONV_WORDS;
    CHECK((winograd.sizes.packed_len > direct.sizes.packed_len) == host);
}

static void a_copied_layer_runs_with_ready_multipliers(void) {
    begin(__func__);
    const int32_t half = 1 << 30, shift = -1, bias = 8;
    const sw_requant quarter = {1, &half, &shift, 1, -3};
    const sw_weights_i8 weights = {(int8_t[]){4, 8}, 2, &bias, 1, .requant = &quarter};
    sw_conv_plan plan;
    sw_conv_layer layer;
    OK(sw_conv_plan_i8(&context, &signal, &plan));
    size_t len = plan.sizes.packed_len;
    OK(sw_conv_pack_i8(&context, &plan, &weights, (char *)fresh(len + 1) + 1, len, &layer));
    const sw_conv_layer copy = layer;
    memset(&plan, 0, sizeof plan);
    memset(&layer, 0, sizeof layer);

    int8_t output[4] = {0, 0, 0, 99};
    use_scratch(copy.sizes.packed_scratch_len);
    OK(sw_conv_packed_forward_i8(&context, &copy, (int8_t[]){1, 2, 3, 4}, 4, output, 4));
    CHECK(same_bytes(output, (int8_t[]){1, 4, 7, 99}, 4));
}

static void integers_are_padded(void) {
    begin(__func__);
    const sw_pad pad = {.rank = 1, .input_shape = {1}, .padding = {{1, 2}}};
    sw_pad_plan plan;
    int8_t bytes[4];
    int16_t words[4];
    OK(sw_pad_plan_i8(&context, &pad, -7, &plan));
    OK(sw_pad_forward_i8(&context, &plan, (int8_t[]){5}, 1, bytes, 4));
    CHECK(same_bytes(bytes, (int8_t[]){-7, 5, -7, -7}, sizeof bytes));
    OK(sw_pad_plan_i16(&context, &pad, 300, &plan));
    OK(sw_pad_forward_i16(&context, &plan, (int16_t[]){5}, 1, words, 4));
    CHECK(same_bytes(words, (int16_t[]){300, 5, 300, 300}, sizeof words));
}

static void steps_between_layers(void) {
    begin(__func__);
    float y[] = {10, 20, 30, 40};
    OK(sw_axpby_f32(&context, 2, ramp, 0.5f, y, 4));
    CHECK(close_floats(y, (float[]){7, 14, 21, 28}, 4));
    OK(sw_clamp_grad_f32(&context, ramp, 1, 4, y, 4));
    CHECK(close_floats(y, (float[]){0, 14, 21, 0}, 4));
    OK(sw_axpby_f32(&context, 1, NULL, 1, NULL, 0));

    const float reals[] = {-0.25f, 100, NAN};
    int8_t bytes[3];
    int16_t words[3];
    OK(sw_quantize_i8(&context, 0.5f, 3, reals, bytes, 3));
    OK(sw_dequantize_i8(&context, 0.5f, 3, bytes, y, 3));
    CHECK(close_floats(y, (float[]){-0.5f, 62, 0}, 3));
    OK(sw_quantize_i16(&context, 0.5f, 3, reals, words, 3));
    OK(sw_dequantize_i16(&context, 0.5f, 3, words, y, 3));
    CHECK(close_floats(y, (float[]){-0.5f, 100, 0}, 3));
}

int main(void) {
    convolution_options();
    a_dense_layer_has_rank_2();
    only_a_host_packs_more_for_winograd();
    a_copied_layer_runs_with_ready_multipliers();
    integers_are_padded();
    steps_between_layers();
}

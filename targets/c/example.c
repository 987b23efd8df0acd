// Blurs a small image with one packed i8 convolution.
#include <stdio.h>
#include <stridewise.h>

static const int8_t filter[9] = {1, 2, 1, 2, 4, 2, 1, 2, 1};
static const float filter_scale = 1.0f / 16;
static uint8_t scratch[8192], packed[2048];

int main(void) {
    sw_context context = {.scratch = scratch, .scratch_len = sizeof scratch};
    const sw_conv conv = {.rank = 4, .input_shape = {1, 4, 4, 1}, .filter_shape = {1, 3, 3, 1}};
    const sw_quant quant = {.input_scale = 1,
                            .filter_scales = &filter_scale,
                            .filter_scales_len = 1,
                            .output_scale = 1};
    const sw_weights_i8 weights = {.filter = filter, .filter_len = 9, .quant = &quant};
    sw_conv_plan plan;
    sw_conv_layer layer;
    int8_t image[16] = {[5] = 64}, output[4];

    if (sw_conv_plan_i8(&context, &conv, &plan) ||
        sw_conv_pack_i8(&context, &plan, &weights, packed, sizeof packed, &layer) ||
        sw_conv_packed_forward_i8(&context, &layer, image, 16, output, 4)) {
        char message[256];
        sw_error_message(&context, message, sizeof message);
        puts(message);
        return 1;
    }
    printf("%d %d %d %d\n", output[0], output[1], output[2], output[3]);
}

// Each mistake gets its status and its message, in the caller's own axes.
#include "check.h"

#include <stdio.h>
#include <string.h>

#define NULL_POINTER ": the pointer is null"
#define MISALIGNED ": the pointer is not aligned for its type"
#define OVERLAPS ": the buffer overlaps another, and one of the two is written"
#define NEGATIVE ": a size is negative"
#define UNKNOWN ": the mode is unknown"
#define NOT_PLANNED ": it was not made for this operation and element type"

static const sw_conv signal = {.rank = 3, .input_shape = {1, 4, 2}, .filter_shape = {1, 2, 2}};
static const sw_pool pairs = {.rank = 2, .input_shape = {2, 4}, .window = {1, 2}};
static const sw_pad border = {.rank = 1, .input_shape = {3}, .padding = {{1, 1}}};

static void *shifted(const void *pointer) { return (void *)((uintptr_t)pointer + 1); }

// Plans `good` after `change`, which names it `it`.
#define PLANNING(kind, good, change, call, status, message)                                        \
    do {                                                                                           \
        sw_##kind it = good;                                                                       \
        sw_##kind##_plan plan = {0}, untouched = {0};                                              \
        change;                                                                                    \
        check_status(call, status, message, __LINE__);                                             \
        CHECK(same_bytes(&plan, &untouched, sizeof plan));                                         \
    } while (0)
#define CONV(change, status, message)                                                              \
    PLANNING(conv, signal, change, sw_conv_plan_f32(&context, &it, &plan), SW_STATUS_##status,     \
             message)
#define POOL(change, status, message)                                                              \
    PLANNING(pool, pairs, change, sw_max_pool_plan_i8(&context, &it, &plan), SW_STATUS_##status,   \
             message)
#define PAD(change, status, message)                                                               \
    PLANNING(pad, border, change, sw_pad_plan_i16(&context, &it, 0, &plan), SW_STATUS_##status,    \
             message)

static void bad_convolutions(void) {
    begin(__func__);
    char message[64];
    sprintf(message, "expected rank to be from 2 to %d, but got %d", RANK, RANK + 1);
    CONV(it.rank = RANK + 1, BAD_RANK, message);
    CONV(it.rank = 1, BAD_RANK, NULL);
    CONV(it.rank = -3, BAD_RANK, NULL);
    CONV(it.input_shape[1] = -4, NEGATIVE_SIZE, "input_shape" NEGATIVE);
    CONV(it.filter_shape[0] = -1, NEGATIVE_SIZE, "filter_shape" NEGATIVE);
    CONV(it.output_shape[2] = -1, NEGATIVE_SIZE, "output_shape" NEGATIVE);
    CONV(it.stride[0] = -1, NEGATIVE_SIZE, "stride" NEGATIVE);
    CONV(it.groups = -2, NEGATIVE_SIZE, "groups" NEGATIVE);
    CONV(it.padding_mode = 5, UNKNOWN_MODE, "padding_mode" UNKNOWN);
    CONV(it.algorithm = -1, UNKNOWN_MODE, "algorithm" UNKNOWN);
    CONV(it.input_layout = "b0", BAD_LAYOUT, "the input layout leaves out an axis");
    CONV(it.input_layout = "", BAD_LAYOUT, "the input layout leaves out an axis");
    CONV(it.filter_layout = "o00", BAD_LAYOUT, "the filter layout names an axis twice");
    CONV(it.filter_layout = "o0iiiiii", BAD_LAYOUT, "the filter layout names an axis twice");
    const char *unknown = "the output layout names an axis that the tensor does not have";
    CONV(it.output_layout = "b01f", BAD_LAYOUT, unknown);
    CONV(it.output_layout = "NWC", BAD_LAYOUT, unknown);
    CONV(it.output_layout = "b\xC3\xA9", BAD_LAYOUT, unknown);
    CONV(it.filter_shape[2] = 3, BAD_SHAPE, "expected filter shape to be [1,2,2], but got [1,2,3]");
    CONV(it.filter_layout = "0oi";
         it.filter_shape[2] = 3, BAD_SHAPE, "expected filter shape to be [1,2,2], but got [1,2,3]");
    CONV(it.output_shape[1] = 3, BAD_SHAPE, "expected output shape to be [1,3,1], but got [0,3,0]");
    CONV(it.groups = 3, BAD_GROUPS, "groups (3) must divide the input channels (2)");
    CONV(it.filter_shape[1] = 9, BAD_WINDOW,
         "the output size is negative on axis 0 (input size 4, window reach 9, stride 1)");
    CONV(it.output_padding[0] = 1, UNSUPPORTED,
         "this operation, element type or back end takes no output_padding");
    CONV(it.input_shape[0] = PTRDIFF_MAX, TOO_LARGE,
         "the size of the input is too large for this target");
}

// Of all short strings, just the permutations of a rank's letters are layouts.
static void every_layout(void) {
    begin(__func__);
    static const char letters[] = "bf012\xFF";
    const size_t count = sizeof letters - 1;
    for (int rank = 2, orders = 2; rank <= RANK; orders *= ++rank) {
        // In bijective numeration, each number is another string.
        for (size_t number = 0, found = 0;; number++) {
            char layout[RANK + 3] = {0};
            sw_conv conv = {.rank = rank, .input_layout = layout};
            int len = 0, seen = 0;
            for (size_t rest = number; rest > 0; rest = (rest - 1) / count) {
                seen |= 1 << (rest - 1) % count;
                layout[len++] = letters[(rest - 1) % count];
            }
            if (len > rank + 1) {
                CHECK(found == (size_t)orders);
                break;
            }
            // A filter of one weight leaves the shape as it is, if the features are where they are
            // said to be.
            for (int axis = 0; axis < rank; axis++) {
                conv.input_shape[axis] = layout[axis] == 'f' ? 1 : axis + 2;
                conv.filter_shape[axis] = 1;
            }
            sw_conv_plan plan;
            if (len != rank || seen != (1 << rank) - 1) {
                REFUSED(sw_conv_plan_f32(&context, &conv, &plan), BAD_LAYOUT, NULL);
                continue;
            }
            OK(sw_conv_plan_f32(&context, &conv, &plan));
            CHECK(same_bytes(plan.sizes.output_shape, conv.input_shape, sizeof conv.input_shape));
            found++;
        }
    }
}

static void bad_pools_and_pads(void) {
    begin(__func__);
    POOL(it.rank = RANK + 1, BAD_RANK, NULL);
    POOL(it.window[1] = -2, NEGATIVE_SIZE, "window" NEGATIVE);
    POOL(it.argmax_from_axis = -1, NEGATIVE_SIZE, "argmax_from_axis" NEGATIVE);
    POOL(it.padding_mode = -1, UNKNOWN_MODE, "padding_mode" UNKNOWN);
    POOL(it.stride[1] = 2, BAD_WINDOW, "stride must not be 0 on axis 0");
    POOL(it.padding[1][0] = 2, BAD_WINDOW, "a window holds no input element on axis 1");
    POOL(it.argmax_from_axis = 2, BAD_ARGMAX,
         "expected argmax_from_axis to be below the rank 2, but got 2");
    POOL(it.window[0] = 2;
         it.argmax_from_axis = 1, BAD_ARGMAX, "argmax_from_axis leaves out the pooling on axis 0");
    PAD(it.rank = -1, BAD_RANK, NULL);
    PAD(it.input_shape[0] = -3, NEGATIVE_SIZE, "input_shape" NEGATIVE);
    PAD(it.mode = 5, UNKNOWN_MODE, "mode" UNKNOWN);
    PAD(it.padding[0][1] = -1, BAD_PADDING, "padding must not be negative on axis 0");
    PAD(it.mode = SW_PAD_REFLECT;
        it.padding[0][0] = 3, BAD_PADDING,
        "reflect padding of 3 on axis 0 needs a size above that, but got 3");
}

static void bad_pointers(void) {
    begin(__func__);
    sw_conv_plan plan, blank = {0};
    CHECK(sw_conv_plan_f32(NULL, &signal, &plan) == SW_STATUS_NULL);
    CHECK(sw_conv_plan_f32(shifted(&context), &signal, &plan) == SW_STATUS_MISALIGNED);
    REFUSED(sw_conv_plan_f32(&context, NULL, &plan), NULL, "conv" NULL_POINTER);
    REFUSED(sw_conv_plan_f32(&context, &signal, NULL), NULL, "plan" NULL_POINTER);
    REFUSED(sw_conv_plan_f32(&context, &signal, shifted(&plan)), MISALIGNED, "plan" MISALIGNED);
    OK(sw_conv_plan_f32(&context, &signal, &plan));

    float x[12] = {0}, y[] = {7, 7, 7}, filter[4] = {0};
    sw_weights_f32 w = {.filter = filter, .filter_len = 4};
#define FORWARD(...) sw_conv_forward_f32(&context, __VA_ARGS__)
    use_scratch(plan.sizes.scratch_len - 1);
    REFUSED(FORWARD(&plan, x, 8, &w, y, 3), TOO_SHORT, NULL);
    context.scratch = NULL;
    REFUSED(FORWARD(&plan, x, 8, &w, y, 3), NULL, "scratch" NULL_POINTER);
    use_scratch(plan.sizes.scratch_len);
    REFUSED(FORWARD(NULL, x, 8, &w, y, 3), NULL, "plan" NULL_POINTER);
    REFUSED(FORWARD(&blank, x, 8, &w, y, 3), NOT_PLANNED, "plan" NOT_PLANNED);
    REFUSED(FORWARD(&plan, NULL, 8, &w, y, 3), NULL, "input" NULL_POINTER);
    REFUSED(FORWARD(&plan, x, 8, NULL, y, 3), NULL, "weights" NULL_POINTER);
    REFUSED(FORWARD(&plan, x, 8, &w, NULL, 3), NULL, "output" NULL_POINTER);
    REFUSED(FORWARD(&plan, shifted(x), 8, &w, y, 3), MISALIGNED, "input" MISALIGNED);
    REFUSED(FORWARD(&plan, x, 8, &w, shifted(y), 3), MISALIGNED, "output" MISALIGNED);
    REFUSED(FORWARD(&plan, x, 7, &w, y, 3), TOO_SHORT,
            "expected input length to be at least 8, but got 7");
    REFUSED(FORWARD(&plan, x, 8, &w, y, 2), TOO_SHORT,
            "expected output length to be at least 3, but got 2");
    REFUSED(FORWARD(&plan, x, -8, &w, y, 3), NEGATIVE_SIZE, "input" NEGATIVE);
    REFUSED(FORWARD(&plan, x, 8, &w, x + 7, 3), OVERLAP, "input" OVERLAPS);
    REFUSED(FORWARD(&plan, x, 8, &w, filter, 3), OVERLAP, "filter" OVERLAPS);
    REFUSED(FORWARD(&plan, x, 8, &w, context.scratch, 3), OVERLAP, "output" OVERLAPS);
    REFUSED(FORWARD(&plan, x, 8, &w, (void *)&context, 3), OVERLAP, "output" OVERLAPS);
    sw_context within_scratch = {.scratch = &within_scratch, .scratch_len = sizeof within_scratch};
    CHECK(sw_conv_forward_f32(&within_scratch, &plan, x, 8, &w, y, 3) == SW_STATUS_OVERLAP);
    // Only what a call uses of a buffer can overlap.
    OK(FORWARD(&plan, x, 12, &w, x + 8, 4));
    w.bias_len = 1;
    REFUSED(FORWARD(&plan, x, 8, &w, y, 3), NULL, "bias" NULL_POINTER);
    w = (sw_weights_f32){filter, 4, .clamp = true, .low = 1};
    REFUSED(FORWARD(&plan, x, 8, &w, y, 3), BAD_CLAMP,
            "the clamp's lower bound must be at most its upper bound");
    CHECK(y[0] == 7 && y[1] == 7 && y[2] == 7);
    REFUSED(sw_conv_grad_scratch_len_f32(&context, &plan, NULL), NULL, "scratch_len" NULL_POINTER);
    REFUSED(sw_axpby_f32(&context, 1, x, 1, y, PTRDIFF_MAX), TOO_LARGE,
            "y: a size is too large for this target");
}

static void bad_layers(void) {
    begin(__func__);
    sw_conv_plan plan;
    sw_conv_layer layer = {0};
    int8_t x[8] = {0}, y[3];
    sw_weights_i8 w = {.filter = x, .filter_len = 4};
    OK(sw_conv_plan_i16(&context, &signal, &plan));
    REFUSED(sw_conv_forward_i8(&context, &plan, x, 8, &w, y, 3), NOT_PLANNED, "plan" NOT_PLANNED);
    OK(sw_conv_plan_i8(&context, &signal, &plan));

    size_t len = plan.sizes.packed_len;
    void *packed = fresh(len);
#define PACK(packed, len) sw_conv_pack_i8(&context, &plan, &w, packed, len, &layer)
    REFUSED(PACK(packed, len), BAD_QUANT, "integer weights need quant or requant");
    sw_quant quant = {1, 0, (float[]){1, 1}, 2, 1, 0};
    w.quant = &quant;
    REFUSED(PACK(packed, len), BAD_QUANT,
            "expected the number of filter_scales entries to be 1, but got 2");
    quant.filter_scales_len = 1;
    w.requant = &(sw_requant){.multipliers_len = 1};
    REFUSED(PACK(packed, len), UNSUPPORTED,
            "requant beside quant: the operation does not take this option");
    w.quant = NULL;
    REFUSED(PACK(packed, len), NULL, "multipliers" NULL_POINTER);
    w = (sw_weights_i8){x, 4, .quant = &quant};
    REFUSED(PACK(NULL, len), NULL, "packed" NULL_POINTER);
    REFUSED(PACK(packed, len - 1), TOO_SHORT, NULL);
    REFUSED(sw_conv_packed_forward_i8(&context, &layer, x, 8, y, 3), NOT_PLANNED,
            "layer" NOT_PLANNED);
    OK(PACK(packed, len));
    REFUSED(sw_conv_packed_forward_i8(&context, &layer, x, 8, packed, 3), OVERLAP,
            "output" OVERLAPS);
}

static void bad_argmax(void) {
    begin(__func__);
    sw_pool_plan plan;
    float x[8] = {0}, y[6] = {0};
    const uint32_t argmax[6] = {[5] = 8};
    OK(sw_max_pool_plan_f32(&context, &pairs, &plan));
    use_scratch(plan.sizes.scratch_len);
    REFUSED(sw_avg_pool_forward_f32(&context, &plan, x, 8, y, 6), NOT_PLANNED, "plan" NOT_PLANNED);
    REFUSED(sw_max_pool_grad_input_argmax_f32(&context, &plan, argmax, 6, y, 6, x, 8), BAD_ARGMAX,
            "argmax value 8 is outside 0..8");
    REFUSED(sw_max_pool_forward_argmax_f32(&context, &plan, x, 8, y, 6, (void *)y, 6), OVERLAP,
            "argmax" OVERLAPS);
}

static void messages(void) {
    begin(__func__);
    CHECK(strcmp(sw_status_message(SW_STATUS_TOO_SHORT), "the buffer is too short") == 0);
    CHECK(strcmp(sw_status_message(-1), "this is no status") == 0);
    char text[] = "xxxxxxx";
    CHECK(sw_error_message(&context, text, sizeof text) == 0 && text[0] == 0);
    CHECK(sw_error_message(NULL, text, sizeof text) == 0);

    size_t whole = strlen("y" NULL_POINTER);
    REFUSED(sw_axpby_f32(&context, 1, NULL, 1, NULL, 1), NULL, "y" NULL_POINTER);
    CHECK(sw_error_message(&context, NULL, 9) == whole);
    CHECK(sw_error_message(&context, text, 0) == whole && text[0] == 0);
    CHECK(sw_error_message(&context, text, 5) == whole && same_bytes(text, "y: t\0xx", 8));
}

int main(void) {
    bad_convolutions();
    every_layout();
    bad_pools_and_pads();
    bad_pointers();
    bad_layers();
    bad_argmax();
    messages();
}

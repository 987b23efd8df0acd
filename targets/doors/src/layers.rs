// The layers, in NHWC. `build.rs` and `main.rs` each give the macros a meaning.
//
// A convolution has "same" padding and an OHWI or IHWO filter. A pool has a stride of 2.
{
    conv!(conv_tiny, i8, [1, 7, 5, 3], OHWI [5, 3, 3, 3]);
    conv!(conv_large, i8, [1, 45, 37, 24], OHWI [40, 3, 3, 24]);
    conv!(conv_tiny_f32, f32, [1, 7, 5, 3], OHWI [5, 3, 3, 3]);
    conv!(conv_large_f32, f32, [1, 45, 37, 24], OHWI [40, 3, 3, 24]);
    conv!(depthwise_tiny, i8, [1, 7, 5, 6], IHWO [1, 3, 3, 6]);
    conv!(depthwise_large, i8, [1, 45, 37, 56], IHWO [1, 3, 3, 56]);
    conv!(dense_tiny, i8, [1, 1, 1, 19], OHWI [7, 1, 1, 19]);
    conv!(dense_large, i8, [1, 1, 1, 300], OHWI [70, 1, 1, 300]);
    pool!(max_pool_tiny, MaxPool, [1, 7, 5, 3], 3);
    pool!(max_pool_large, MaxPool, [1, 91, 75, 24], 3);
    pool!(avg_pool_tiny, AvgPool, [1, 6, 4, 3], 2);
    pool!(avg_pool_large, AvgPool, [1, 90, 74, 24], 2);
    pad!(pad_tiny, [1, 7, 5, 3]);
    pad!(pad_large, [1, 91, 75, 24]);
}

// Refuses integer weights whose sum some input would overflow. A warp takes an output channel.

DEVICE void check_sums(const Args& args) {
    const Index channel = blockIdx.x;
    const Index first = walk(GROUPS, channel / COLUMN_COUNT, walk(COLUMNS, channel % COLUMN_COUNT)).w;
    u64 weight = 0;
    for (Index tap = threadIdx.x; tap < TAP_COUNT; tap += 32) {
        const i32 value = args.w[first + walk(TAPS, tap).w];
        weight += most(value, -value);
    }
    UNROLL for (int mask = 16; mask > 0; mask /= 2) weight += exchange(weight, mask);

    constexpr i32 HALF = 1 << (8 * sizeof(T) - 1);
    constexpr u64 ROOM = (1ull << (8 * sizeof(Sum) - 1)) - 1;
    const u64 farthest = most(args.input_zero + HALF, HALF - 1 - args.input_zero);
    const i64 bias = args.bias ? args.bias[channel] : 0;
    const u64 size = bias < 0 ? -(u64)bias : bias;
    if (threadIdx.x == 0 && (size > ROOM || weight > (ROOM - size) / farthest)) {
        args.fault->raise(Fault::SUM_OVERFLOW, channel, 0);
    }
}

// Where a convolution's loops point, and how its sums become outputs.

// The fixed-point multiplier of an output channel.
struct alignas(8) Scale { i32 multiplier, shift; };

struct Args {
    Fault* fault;
    // With several `SPLITS`, an output's worth of partial sums for each.
    Sum* partial;
    const T* x;
    const Weight* w;
    T* y;
    const Bias* bias;
    const Scale* scales;
    // If there is one and it has been raised, nothing is written.
    const Fault* gate;
    i32 input_zero, output_zero;
    T low, high;
};

constexpr bool QUANTIZED = SAME<T, i8> || SAME<T, i16>;
constexpr int AXES = sizeof WINDOWS / sizeof(Window);

struct Place {
    Index x, w, y;
    // On each axis, the position in the input and the number of the output or of the tap.
    Index at[AXES], index[AXES];
};

// Where a block's phase starts, and how far it goes.
struct Origin {
    Place place;
    Index taps[AXES], outputs[AXES];
};

DEVICE Origin take_phase(Index& block) {
    Origin origin = {};
    UNROLL for (int a = 0; a < AXES; a++) {
        const Window window = WINDOWS[a];
        const Phase phase = PHASES[window.first + take(block, window.phases)];
        origin.place.x += phase.x, origin.place.w += phase.w, origin.place.y += phase.y;
        origin.place.at[a] = phase.at;
        origin.taps[a] = window.even ? PHASES[window.first].taps : phase.taps;
        origin.outputs[a] = phase.outputs;
    }
    return origin;
}

// Moves `place` by turn `turn` of `dims`, whose first is the innermost. `sizes` shortens the spatial loops.
template <int N> DEVICE Place walk(const Dim (&dims)[N], Index turn, Place place = {}, const Index* sizes = nullptr) {
    UNROLL for (int d = 0; d < N; d++) {
        const Dim dim = dims[d];
        const Index size = sizes && dim.axis >= 0 ? most<Index>(sizes[dim.axis], 1) : dim.size;
        const Index index = (d + 1 < N ? take(turn, size) : turn) * dim.unit;
        place.x += index * dim.x, place.w += index * dim.w, place.y += index * dim.y;
        if (dim.axis >= 0) place.at[dim.axis] += index * dim.moves, place.index[dim.axis] = index;
    }
    return place;
}

// Whether `row` reads an input at `tap`, and not padding, on every axis but the two that are given.
DEVICE bool inside(const Place& row, const Place& tap, int first = -1, int second = -1) {
    bool real = true;
    UNROLL for (int a = 0; a < AXES; a++) {
        if (WINDOWS[a].checked && a != first && a != second) real &= row.at[a] + tap.at[a] < WINDOWS[a].input;
    }
    return real;
}

DEVICE bool within(const Place& place, const Index (&sizes)[AXES]) {
    bool real = true;
    UNROLL for (int a = 0; a < AXES; a++) {
        if (WINDOWS[a].phases > 1) real &= place.index[a] < sizes[a];
    }
    return real;
}

// What padding reads as.
DEVICE T padding(const Args& args) { return narrow<T>((Sum)(QUANTIZED ? args.input_zero : 0)); }

// An input as a factor of the sum.
DEVICE Sum centred(const Args& args, T value) {
    return QUANTIZED ? widen<Sum>(value) - args.input_zero : widen<Sum>(value);
}

// TensorFlow Lite Micro's rounding for `i8`. The result is cut to a range that is wider than the type's.
DEVICE i32 rescale(i32 sum, Scale scale) {
    if (scale.shift > 0) sum = most<i64>(least<i64>(sum * (1ll << scale.shift), 0x7FFFFFFF), -0x80000000ll);
    const i32 high = ((i64)sum * scale.multiplier + (1 << 30)) >> 31;
    const int right = most(-scale.shift, 0);
    const i32 size = least(((u32)most(high, -high) + (1u << right >> 1)) >> right, 1u << 20);
    return high < 0 ? -size : size;
}

// The same where the shift is to the right, as it nearly always is.
DEVICE i32 rescale_down(i32 sum, Scale scale) {
    const i32 high = multiply_wide(sum, scale.multiplier, 1 << 30) >> 31;
    return (((high - (high < 0)) >> (-1 - scale.shift)) + 1) >> 1;
}

// The rounding for `i16`.
DEVICE i32 rescale(i64 sum, Scale scale) {
    const i64 multiplier = least<i64>(((i64)scale.multiplier + (1 << 15)) >> 16, 0x7FFF);
    const int right = 15 - scale.shift;
    // The product has up to 78 bits, so it is made in two parts.
    const i64 low = (sum & 0xFFFFFF) * multiplier + (right > 0 ? 1ll << (right - 1) : 0);
    const i64 high = (sum >> 24) * multiplier + (low >> 24);
    const i64 limit = 1 << 20;
    i64 scaled = high >> most(right - 24, 0);
    if (right < 24) scaled = (most(least(high, limit), -limit) * (1 << 24) + (low & 0xFFFFFF)) >> most(right, 0);
    return most(least(most(least(scaled, limit), -limit) * (1 << most(-right, 0)), limit), -limit);
}

// Out of line, as it is long and for `i8` rare.
template <class S, int N> __device__ __noinline__ Pack<S, N> rescale_all(Pack<S, N> sums, Pack<Scale, N> scales) {
    UNROLL for (int i = 0; i < N; i++) sums[i] = rescale(sums[i], scales[i]);
    return sums;
}

// The entries of a per-channel table for `N` outputs from `offset` on.
template <int N, class E> DEVICE Pack<E, N> per_channel(const E* table, Index offset) {
    if constexpr (CHANNEL_STEP == 1 && CHANNELS % N == 0) return load<N>(table, offset % CHANNELS, table);
    Pack<E, N> entries;
    UNROLL for (int i = 0; i < N; i++) {
        const Index output = CHANNEL_STEP % N ? offset + i : offset;
        entries[i] = load<1>(table, output / CHANNEL_STEP % CHANNELS, table)[0];
    }
    return entries;
}

// Turns sums into `N` neighbouring outputs, wherever they have the channels of those at `offset`.
template <int N> struct Ending {
    Pack<Bias, N> bias;
    Pack<Scale, N> scales;
    bool refused = false, down = SAME<T, i8>;

    DEVICE Ending() {}
    DEVICE Ending(const Args& args, Index offset) : bias(per_channel<N>(args.bias, offset)) {
        if constexpr (QUANTIZED) {
            scales = per_channel<N>(args.scales, offset);
            refused = args.gate && __ldg(&args.gate->kind);
            UNROLL for (int i = 0; i < N; i++) down &= scales[i].shift < 0;
        }
    }

    template <class S> DEVICE void finish(const Args& args, Index offset, Pack<S, N> sums) const {
        UNROLL for (int i = 0; i < N; i++) sums[i] += widen<S>(bias[i]);
        if constexpr (SAME<S, i32> || SAME<S, i64>) {
            if (down) {
                UNROLL for (int i = 0; i < N; i++) sums[i] = rescale_down(sums[i], scales[i]);
            } else {
                sums = rescale_all(sums, scales);
            }
            UNROLL for (int i = 0; i < N; i++) sums[i] += args.output_zero;
        }
        const S low = widen<S>(args.low), high = widen<S>(args.high);
        Pack<T, N> outputs;
        UNROLL for (int i = 0; i < N; i++) outputs[i] = narrow<T>(least(high, most(sums[i], low)));
        if (!refused) store(args.y + offset, outputs);
    }

    // Hands on the sums of one split.
    DEVICE void emit(const Args& args, Index split, Index offset, const Pack<Sum, N>& sums) const {
        if constexpr (SPLITS > 1) store<true>(args.partial + (u64)split * OUTPUT_LEN + offset, sums);
        else finish(args, offset, sums);
    }
};

// Adds up the `sums` of `COUNT` of a block's `THREADS` that are `APART` apart, as a tree, into those of `rank` 0.
template <int THREADS, int COUNT, int APART, int N> DEVICE void add_across(Pack<Sum, N>& sums, int rank) {
    Sum* own = (Sum*)shared_memory() + threadIdx.x;
    // Each round, a group of threads takes in the sums of up to seven others.
    UNROLL for (int count = COUNT; count > 1; count = divide_up(count, 8)) {
        const int left = divide_up(count, 8);
        if (left <= rank && rank < count) {
            UNROLL for (int i = 0; i < N; i++) own[i * THREADS] = sums[i];
        }
        __syncthreads();
        if (rank >= left) continue;
        UNROLL for (int other = left; other < count; other += left) {
            UNROLL for (int i = 0; i < N; i++) sums[i] += own[i * THREADS + other * APART];
        }
    }
}

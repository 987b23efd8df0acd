// Convolutions whose groups have too few features for a matrix product, and the gradient of a bias.
//
//   block: a split of the sum, BLOCK_ROWS rows, a phase, BLOCK_LANES lanes
//     thread: WIDTH channels of a patch of outputs, with the sides OUTER and INNER, and a slice of the taps
//       for each patch of taps: read the inputs under it once, a line at a time, for all the outputs

constexpr int THREADS = BLOCK_LANES * BLOCK_ROWS * SLICES;
constexpr int OUTPUTS = OUTER.outputs * INNER.outputs, PATCH_TAPS = OUTER.taps * INNER.taps;

// The inputs along a side that a patch of outputs and a patch of taps lie over.
DEVICE constexpr int span(Side side) { return (side.outputs - 1) * side.stride + (side.taps - 1) * side.dilation + 1; }

DEVICE bool is_input(Side side, const Place& row, const Place& tap, int index) {
    return side.axis < 0 || !WINDOWS[side.axis].checked || row.at[side.axis] + tap.at[side.axis] + index < WINDOWS[side.axis].input;
}

// Whether an entry of the patch at `place` is one of the `sizes` taps or outputs that there are.
DEVICE bool exists(const Place& place, const Index (&sizes)[AXES], int outer, int inner) {
    const auto along = [&](int axis, int index) { return axis < 0 || place.index[axis] + index < sizes[axis]; };
    return within(place, sizes) & along(OUTER.axis, outer) & along(INNER.axis, inner);
}

// The weights of `WIDTH` channels at one tap.
DEVICE Pack<Sum, WIDTH> load_weights(const Weight* first_lane, bool real) {
    if constexpr (UNWEIGHTED) return splat<WIDTH>((Sum)1);
    Pack<Sum, WIDTH> weights;
    UNROLL for (int first = 0; first < WIDTH; first += W_WIDTH) {
        const auto pack = load<W_WIDTH>(advance(first_lane, first * LANES[0].w), 0, real);
        UNROLL for (int i = 0; i < W_WIDTH; i++) weights[first + i] = widen<Sum>(pack[i]);
    }
    return weights;
}

// Copies the block's weights to shared memory, by tap and then by lane.
DEVICE void stage_weights(const Args& args, const Origin& origin, Index first_lane) {
    constexpr u32 COUNT = most<u32>(TAP_COUNT * PATCH_TAPS, 1), CHANNELS = BLOCK_LANES * WIDTH;
#pragma unroll 8
    for (u32 turn = 0; turn < divide_up<u32>(COUNT * CHANNELS, THREADS); turn++) {
        const u32 item = turn * THREADS + threadIdx.x, index = item % COUNT, channel = item / COUNT;
        const u32 outer = index % PATCH_TAPS / INNER.taps, inner = index % INNER.taps;
        const Index lane = first_lane + channel / WIDTH;
        const Place tap = walk(TAPS, index / PATCH_TAPS);
        const Index offset = walk(LANES, lane, origin.place).w + channel % WIDTH * LANES[0].w + tap.w;
        const bool real = channel < CHANNELS && lane < LANE_COUNT && exists(tap, origin.taps, outer, inner);
        const Sum weight = widen<Sum>(load<1>(args.w, offset + outer * OUTER.w + inner * INNER.w, real)[0]);
        if (channel < CHANNELS) ((Sum*)shared_memory())[index * STAGE_PITCH + channel] = weight;
    }
    __syncthreads();
}

// Adds the products of the patch of taps numbered `index`.
DEVICE void add_patch(const Args& args, const Origin& origin, const Place& row, Index index, u32 lane,
                      Pack<Sum, OUTPUTS * WIDTH>& sums) {
    const Place tap = walk(TAPS, index);
    const T* x = advance(advance(args.x, row.x), tap.x);
    const Weight* w = advance(advance(args.w, row.w), tap.w);
    const Sum* staged = (const Sum*)shared_memory() + index * PATCH_TAPS * STAGE_PITCH + lane * WIDTH;
    const bool real = (index < TAP_COUNT) & inside(row, tap, OUTER.axis, INNER.axis);

    UNROLL for (int line = 0; line < span(OUTER); line++) {
        Pack<T, WIDTH> inputs[span(INNER)];
        UNROLL for (int i = 0; i < span(INNER); i++) {
            const bool here = real & is_input(OUTER, row, tap, line) & is_input(INNER, row, tap, i);
            inputs[i] = load<WIDTH>(advance(x, line * OUTER.x + i * INNER.x), 0, here, padding(args));
        }
        UNROLL for (int output = 0; output < OUTER.outputs; output++) {
            const int distance = line - output * OUTER.stride, outer = distance / OUTER.dilation;
            if (distance < 0 || distance % OUTER.dilation || outer >= OUTER.taps) continue;
            UNROLL for (int inner = 0; inner < INNER.taps; inner++) {
                const bool counts = (index < TAP_COUNT) & exists(tap, origin.taps, outer, inner);
                const auto weights = STAGED ? read<WIDTH>(staged + (outer * INNER.taps + inner) * STAGE_PITCH)
                                            : load_weights(advance(w, outer * OUTER.w + inner * INNER.w), counts);
                UNROLL for (int i = 0; i < INNER.outputs * WIDTH; i++) {
                    const T input = inputs[i / WIDTH * INNER.stride + inner * INNER.dilation][i % WIDTH];
                    Sum& sum = sums[output * INNER.outputs * WIDTH + i];
                    if (counts) sum = multiply_add(centred(args, input), weights[i % WIDTH], sum);
                }
            }
        }
    }
}

DEVICE void depthwise(const Args& args) {
    Index block = blockIdx.x;
    const Index first_lane = take(block, divide_up<Index>(LANE_COUNT, BLOCK_LANES)) * BLOCK_LANES;
    const Origin origin = take_phase(block);
    const Index first_row = take(block, divide_up<Index>(ROW_COUNT, BLOCK_ROWS)) * BLOCK_ROWS;
    const Index split = SPLITS > 1 ? block : 0;

    const u32 own_lane = threadIdx.x / LANES_APART % BLOCK_LANES, slice = threadIdx.x / SLICES_APART % SLICES;
    const Index lane = first_lane + own_lane, number = first_row + threadIdx.x / ROWS_APART % BLOCK_ROWS;
    const Place row = walk(ROWS, least(number, ROW_COUNT - 1), walk(LANES, least(lane, LANE_COUNT - 1), origin.place));
    Ending<Y_WIDTH> endings[WIDTH / Y_WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i += Y_WIDTH) endings[i / Y_WIDTH] = {args, row.y + i * LANES[0].y};
    if constexpr (STAGED) stage_weights(args, origin, first_lane);

    Pack<Sum, OUTPUTS * WIDTH> sums = {};
    constexpr Index TURNS = divide_up<Index>(TAP_COUNT, SPLITS * SLICES);
#pragma unroll(UNROLLED)
    for (Index turn = 0; turn < TURNS; turn++) {
        add_patch(args, origin, row, (split * TURNS + turn) * SLICES + slice, own_lane, sums);
    }

    add_across<THREADS, SLICES, SLICES_APART>(sums, slice);
    if (slice > 0 || lane >= LANE_COUNT || number >= ROW_COUNT) return;
    UNROLL for (int first = 0; first < OUTPUTS * WIDTH; first += Y_WIDTH) {
        const int channel = first % WIDTH, inner = first / WIDTH % INNER.outputs, outer = first / WIDTH / INNER.outputs;
        if (!exists(row, origin.outputs, outer, inner)) continue;
        Pack<Sum, Y_WIDTH> pack;
        UNROLL for (int i = 0; i < Y_WIDTH; i++) pack[i] = sums[first + i];
        const Index offset = row.y + outer * OUTER.y + inner * INNER.y + channel * LANES[0].y;
        endings[channel / Y_WIDTH].emit(args, split, offset, pack);
    }
}

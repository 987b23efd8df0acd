// Convolutions whose groups have too few features for a matrix product, and the gradient of a bias.
//
//   block: a split of the sum, BLOCK_ROWS rows, a phase, BLOCK_LANES lanes
//     thread: WIDTH channels of RUN neighbouring outputs along the axis ALONG, and a slice of the taps
//       for each CHUNK taps along that axis: read the inputs under them once, for all the outputs

constexpr int THREADS = BLOCK_LANES * BLOCK_ROWS * SLICES, SPAN = (RUN - 1) * RUN_MOVES + (CHUNK - 1) * CHUNK_MOVES + 1;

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

DEVICE bool is_tap(const Origin& origin, const Place& tap, int index) {
    return within(tap, origin.taps) & (tap.index[ALONG] + index < origin.taps[ALONG]);
}

// Copies the block's weights to shared memory, by tap and then by lane.
DEVICE void stage_weights(const Args& args, const Origin& origin, Index first_lane) {
    constexpr int COUNT = TAP_COUNT * CHUNK, CHANNELS = BLOCK_LANES * WIDTH;
#pragma unroll 8
    for (int turn = 0; turn < divide_up(COUNT * CHANNELS, THREADS); turn++) {
        const u32 item = turn * THREADS + threadIdx.x, index = item % COUNT, channel = item / COUNT;
        const Index lane = first_lane + channel / WIDTH;
        const Place tap = walk(TAPS, index / CHUNK);
        const Index offset = walk(LANES, lane, origin.place).w + channel % WIDTH * LANES[0].w + tap.w + index % CHUNK * CHUNK_W;
        const bool real = channel < CHANNELS && lane < LANE_COUNT && is_tap(origin, tap, index % CHUNK);
        const Sum weight = widen<Sum>(load<1>(args.w, offset, real)[0]);
        if (channel < CHANNELS) ((Sum*)shared_memory())[index * STAGE_PITCH + channel] = weight;
    }
    __syncthreads();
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
    const T* x = advance(args.x, row.x);
    const Weight* w = advance(args.w, row.w);
    Ending<Y_WIDTH> endings[WIDTH / Y_WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i += Y_WIDTH) endings[i / Y_WIDTH] = {args, row.y + i * LANES[0].y};
    if constexpr (STAGED) stage_weights(args, origin, first_lane);

    Pack<Sum, RUN * WIDTH> sums = {};
    constexpr Index TURNS = divide_up<Index>(TAP_COUNT, SPLITS * SLICES);
#pragma unroll(UNROLLED)
    for (Index turn = 0; turn < TURNS; turn++) {
        const Index index = (split * TURNS + turn) * SLICES + slice;
        const Place tap = walk(TAPS, index);
        const bool exists = index < TAP_COUNT, real = exists & inside(row, tap, ALONG);

        Pack<T, WIDTH> inputs[SPAN];
        UNROLL for (int i = 0; i < SPAN; i++) {
            const bool here = !WINDOWS[ALONG].checked || row.at[ALONG] + tap.at[ALONG] + i < WINDOWS[ALONG].input;
            inputs[i] = load<WIDTH>(advance(advance(x, tap.x), i * WINDOWS[ALONG].x), 0, real & here, padding(args));
        }
        UNROLL for (int t = 0; t < CHUNK; t++) {
            const bool counts = exists & is_tap(origin, tap, t);
            const Pack<Sum, WIDTH> weights =
                STAGED ? read<WIDTH>((const Sum*)shared_memory() + (index * CHUNK + t) * STAGE_PITCH + own_lane * WIDTH)
                       : load_weights(advance(advance(w, tap.w), t * CHUNK_W), counts);
            UNROLL for (int i = 0; i < RUN * WIDTH; i++) {
                const T input = inputs[i / WIDTH * RUN_MOVES + t * CHUNK_MOVES][i % WIDTH];
                if (counts) sums[i] = multiply_add(centred(args, input), weights[i % WIDTH], sums[i]);
            }
        }
    }

    add_across<THREADS, SLICES, SLICES_APART>(sums, slice);
    if (slice > 0 || lane >= LANE_COUNT || number >= ROW_COUNT || !within(row, origin.outputs)) return;
    UNROLL for (int first = 0; first < RUN * WIDTH; first += Y_WIDTH) {
        if (row.index[ALONG] + first / WIDTH >= origin.outputs[ALONG]) return;
        Pack<Sum, Y_WIDTH> pack;
        UNROLL for (int i = 0; i < Y_WIDTH; i++) pack[i] = sums[first + i];
        endings[first % WIDTH / Y_WIDTH].emit(args, split, row.y + first / WIDTH * RUN_Y + first % WIDTH * LANES[0].y, pack);
    }
}

// Any convolution as a matrix product whose left operand is gathered from the input as it is needed.
//
//   block: a split of the sum, a tile of BM rows, a phase, a group, a tile of BN columns
//     for each BK taps, through a ring of STAGES tiles in shared memory:
//       warp: a slice of those taps, and a part of the tile, whose sums are in registers
//   The sums cross shared memory once more, to add up the slices and leave in the output's order.

constexpr int THREADS = 32 * WARPS_M * WARPS_N * SLICES;
constexpr int WARP_M = BM / WARPS_M, WARP_N = BN / WARPS_N, WARP_K = BK / SLICES;

// The tile of sums has `OUTER` lines of `INNER` sums that are neighbours in the output.
constexpr int INNER = ROWS_INNER ? BM : BN, OUTER = ROWS_INNER ? BN : BM;

DEVICE int sum_offset(int row, int column) { return ROWS_INNER ? column * SUM_PITCH + row : row * SUM_PITCH + column; }

// One operand's tiles: `LINES` rows of the input or columns of the filter, by `BK` taps.
template <class E, int LINES, bool INPUT> struct Operand {
    typedef E Element;
    static constexpr Copy COPY = INPUT ? COPY_X : COPY_W;
    static constexpr bool K_MAJOR = COPY.k_major, K_FASTEST = COPY.k_fastest;
    static constexpr int WIDTH = COPY.width, PITCH = COPY.pitch, LEN = PITCH * (K_MAJOR ? LINES : BK);
    static constexpr int K_WIDTH = K_MAJOR ? WIDTH : 1, LINE_WIDTH = K_MAJOR ? 1 : WIDTH;
    static constexpr int ACROSS_K = COPY.across_k, ACROSS_LINES = THREADS / ACROSS_K;
    static constexpr int K_TURNS = BK / K_WIDTH / ACROSS_K, LINE_TURNS = divide_up(LINES / LINE_WIDTH, ACROSS_LINES);

    // A copy that is too narrow or too early for `cp.async` is held in registers while the warp multiplies.
    static constexpr int BYTES = WIDTH * sizeof(E);
    static constexpr bool DIRECT = ASYNC && BYTES >= 4 && (ALIGNED || WIDTH == 1);

    E* tiles;
    int first_k, first_line;
    Place lines[LINE_TURNS];
    const E* starts[LINE_TURNS];
    Pack<E, WIDTH> held[K_TURNS][LINE_TURNS];

    static DEVICE int offset(int line, int k) { return K_MAJOR ? line * PITCH + k : k * PITCH + line; }

    // A line past the end repeats the last one, and its sums are dropped.
    DEVICE Operand(void* memory, const E* tensor, Index start, const Place& origin) : tiles((E*)memory) {
        first_k = (K_FASTEST ? threadIdx.x % ACROSS_K : threadIdx.x / ACROSS_LINES) * K_WIDTH;
        first_line = (K_FASTEST ? threadIdx.x / ACROSS_K : threadIdx.x % ACROSS_LINES) * LINE_WIDTH;
        UNROLL for (int i = 0; i < LINE_TURNS; i++) {
            const Index end = INPUT ? ROW_COUNT : COLUMN_COUNT;
            const Index line = least<Index>(start + first_line + i * ACROSS_LINES * LINE_WIDTH, end - LINE_WIDTH);
            lines[i] = INPUT ? walk(X_ROWS, line, origin) : walk(COLUMNS, line, origin);
            starts[i] = advance(tensor, INPUT ? lines[i].x : lines[i].w);
        }
    }

    // Visits this thread's copies at its `j`th tap, with their places in a stage.
    template <class Visit> DEVICE void each_line(int stage, int j, Visit visit) {
        UNROLL for (int i = 0; i < LINE_TURNS; i++) {
            const int line = first_line + i * ACROSS_LINES * LINE_WIDTH;
            if (ACROSS_LINES * LINE_WIDTH > LINES && line >= LINES) continue;
            visit(i, tiles + stage * LEN + offset(line, first_k + j * ACROSS_K * K_WIDTH));
        }
    }

    // Starts to copy the taps from `start` on. Past `depth`, and in the padding, it writes `fill`.
    DEVICE void fetch(int stage, Index start, Index depth, const Origin& origin, E fill) {
        UNROLL for (int j = 0; j < K_TURNS; j++) {
            const Index k = start + first_k + j * ACROSS_K * K_WIDTH;
            const Place tap = INPUT ? walk(X_TAPS, k, {}, origin.taps) : walk(W_TAPS, k, {}, origin.taps);
            each_line(stage, j, [&](int i, E* to) {
                const bool real = (FEATURES % BK == 0 || k < depth) & (!INPUT || inside(lines[i], tap));
                const E* from = advance(starts[i], INPUT ? tap.x : tap.w);
                if constexpr (!DIRECT) held[j][i] = load<WIDTH>(from, 0, real, fill);
                else if (QUANTIZED && INPUT && !real) store<true>(to, splat<WIDTH>(fill));
                else copy_async<DIRECT ? BYTES : 4>(to, from, real);
            });
        }
    }

    DEVICE void land(int stage) {
        if constexpr (DIRECT) return;
        UNROLL for (int j = 0; j < K_TURNS; j++) each_line(stage, j, [&](int i, E* to) { store<true>(to, held[j][i]); });
    }
};

typedef Operand<T, BM, true> Inputs;
typedef Operand<Weight, BN, false> Weights;

// Four of the input's zero point. Byte products take raw inputs, and subtract the products of these.
DEVICE u32 zero_points(const Args& args) { return (args.input_zero & 0xFF) * 0x01010101u; }

// A warp's sums on the ordinary cores: each lane has TM rows by TN columns.
template <class A, class B> struct Lanes {
    static constexpr int LANES_N = 32 / LANES_M, TM = WARP_M / LANES_M, TN = WARP_N / LANES_N;
    static constexpr bool BYTES = SAME<typename A::Element, i8>;
    static constexpr int DEPTH = BYTES ? 16 : sizeof(T) == 8 ? 2 : 4;

    Sum sums[TM][TN] = {}, excess[TN] = {};

    // Each four lanes make a square, which lets a wide read of either operand serve two of them at once.
    static DEVICE int lane_m(int lane) { return LANES_N == 1 ? lane : lane / (2 * LANES_N) * 2 + lane / 2 % 2; }
    static DEVICE int lane_n(int lane) { return LANES_N == 1 ? 0 : lane % (2 * LANES_N) / 4 * 2 + lane % 2; }

    // A lane's lines are dealt so that each read of shared memory is wide and free of conflicts.
    template <class O, int COUNT> static constexpr int RUN = O::K_MAJOR ? 1 : least(COUNT, DEPTH);
    template <class O, int COUNT, int LANES> static DEVICE int line(int lane, int i) {
        constexpr int N = RUN<O, COUNT>;
        return (i / N * LANES + lane) * N + i % N;
    }

    template <class O, int LANES, int COUNT, class E> static DEVICE void gather(Pack<E, DEPTH> (&to)[COUNT], const E* tile, int lane) {
        constexpr int N = RUN<O, COUNT>;
        UNROLL for (int i = 0; i < COUNT; i += N) {
            const int first = line<O, COUNT, LANES>(lane, i);
            if constexpr (O::K_MAJOR) {
                to[i] = read<DEPTH>(tile + O::offset(first, 0));
            } else {
                UNROLL for (int k = 0; k < DEPTH; k++) {
                    const Pack<E, N> run = read<N>(tile + O::offset(first, k));
                    UNROLL for (int n = 0; n < N; n++) to[i + n][k] = run[n];
                }
            }
        }
    }

    DEVICE void add(const Args& args, const T* rows, const Weight* columns, int lane) {
        UNROLL for (int start = 0; start < WARP_K; start += DEPTH) {
            Pack<typename A::Element, DEPTH> a[TM];
            Pack<typename B::Element, DEPTH> b[TN];
            gather<A, LANES_M>(a, rows + A::offset(0, start), lane_m(lane));
            gather<B, LANES_N>(b, columns + B::offset(0, start), lane_n(lane));
            UNROLL for (int k = 0; k < (BYTES ? 4 : DEPTH); k++) {
                UNROLL for (int j = 0; j < TN; j++) {
                    if constexpr (BYTES) {
                        const u32 weights = bits_of<Pack<u32, 4>>(b[j])[k];
                        excess[j] = dot_bytes(zero_points(args), weights, excess[j]);
                        UNROLL for (int i = 0; i < TM; i++) {
                            sums[i][j] = dot_bytes(bits_of<Pack<u32, 4>>(a[i])[k], weights, sums[i][j]);
                        }
                    } else {
                        UNROLL for (int i = 0; i < TM; i++) {
                            sums[i][j] = multiply_add(centred(args, a[i][k]), widen<Sum>(b[j][k]), sums[i][j]);
                        }
                    }
                }
            }
        }
    }

    DEVICE void spill(Sum* tile, int lane) const {
        tile += sum_offset(line<A, TM, LANES_M>(lane_m(lane), 0), line<B, TN, LANES_N>(lane_n(lane), 0));
        UNROLL for (int i = 0; i < TM; i++) {
            UNROLL for (int j = 0; j < TN; j++) {
                tile[sum_offset(line<A, TM, LANES_M>(0, i), line<B, TN, LANES_N>(0, j))] = sums[i][j] - excess[j];
            }
        }
    }
};

// A warp's sums on the tensor cores, in matrices of 16 rows by 8 columns.
template <class A, class B> struct Matrices {
    typedef typename A::Element E;
    static constexpr int TM = WARP_M / 16, TN = divide_up(WARP_N, 8), DEPTH = 32 / sizeof(E);

    Sum sums[TM][TN][4] = {}, excess[TN][4] = {};

    // 16 lines by `DEPTH` taps, in quarters. For `ROWS` the lines change first, and else the taps.
    template <class O, bool ROWS> static DEVICE void gather(u32 (&to)[4], const E* tile, int lane) {
        const auto at = [&](int quarter, int line, int k) {
            const int lines = ROWS ? quarter % 2 : quarter / 2, taps = ROWS ? quarter / 2 : quarter % 2;
            return tile + O::offset(8 * lines + line, DEPTH / 2 * taps + k);
        };
        if constexpr (O::K_MAJOR) {
            load_matrices<false>(to, at(lane / 8, lane % 8, 0));
        } else if constexpr (sizeof(E) == 2) {
            load_matrices<true>(to, at(lane / 8, 0, lane % 8));
        } else {
            UNROLL for (int quarter = 0; quarter < 4; quarter++) to[quarter] = bits_of<u32>(*at(quarter, lane / 4, lane % 4));
        }
    }

    DEVICE void add(const Args& args, const E* rows, const typename B::Element* columns, int lane) {
        const u32 zero = zero_points(args), zeros[4] = {zero, zero, zero, zero};
        UNROLL for (int start = 0; start < WARP_K; start += DEPTH) {
            u32 a[TM][4], b[4];
            UNROLL for (int i = 0; i < TM; i++) gather<A, true>(a[i], rows + A::offset(16 * i, start), lane);
            UNROLL for (int j = 0; j < TN; j++) {
                if (j % 2 == 0) gather<B, false>(b, columns + B::offset(8 * j, start), lane);
                UNROLL for (int i = 0; i < TM; i++) multiply_matrices(E{}, sums[i][j], a[i], b[j % 2 * 2], b[j % 2 * 2 + 1]);
                if (QUANTIZED) multiply_matrices(E{}, excess[j], zeros, b[j % 2 * 2], b[j % 2 * 2 + 1]);
            }
        }
    }

    DEVICE void spill(Sum* tile, int lane) const {
        tile += sum_offset(lane / 4, lane % 4 * 2);
        UNROLL for (int i = 0; i < TM; i++) {
            UNROLL for (int j = 0; j < TN; j++) {
                UNROLL for (int q = 0; q < 4; q += 2) {
                    Sum* to = tile + sum_offset(16 * i + 4 * q, 8 * j);
                    const Pack<Sum, 2> pair = {sums[i][j][q] - excess[j][0], sums[i][j][q + 1] - excess[j][1]};
                    if constexpr (ROWS_INNER) to[0] = pair[0], to[SUM_PITCH] = pair[1];
                    else store<true>(to, pair);
                }
            }
        }
    }
};

template <bool MATRICES> struct Cores { typedef Lanes<Inputs, Weights> Warp; };
template <> struct Cores<true> { typedef Matrices<Inputs, Weights> Warp; };

constexpr int PACKS = INNER / Y_WIDTH;
// Whether a thread writes the same columns on every turn.
constexpr bool KEEPS_COLUMNS = !ROWS_INNER && PACKS <= THREADS;

DEVICE void write_tile(const Args& args, const Origin& origin, Index split, Index first_row, Index first_column,
                       const Ending<Y_WIDTH>& kept) {
#pragma unroll 8
    for (int turn = 0; turn < divide_up(OUTER * PACKS, THREADS); turn++) {
        const u32 pack = turn * THREADS + threadIdx.x, inner = (KEEPS_COLUMNS ? threadIdx.x : pack) % PACKS * Y_WIDTH;
        const u32 outer = KEEPS_COLUMNS ? turn * (THREADS / PACKS) + threadIdx.x / PACKS : pack / PACKS;
        const Index row = first_row + (ROWS_INNER ? inner : outer), column = first_column + (ROWS_INNER ? outer : inner);
        const Place place = walk(COLUMNS, column, walk(Y_ROWS, row, origin.place));
        if (outer >= OUTER || row >= ROW_COUNT || column >= COLUMN_COUNT || !within(place, origin.outputs)) continue;
        const Sum* from = (const Sum*)shared_memory() + outer * SUM_PITCH + inner;
        Pack<Sum, Y_WIDTH> sums = read<Y_WIDTH>(from);
        UNROLL for (int slice = 1; slice < SLICES; slice++) {
            const Pack<Sum, Y_WIDTH> more = read<Y_WIDTH>(from + slice * OUTER * SUM_PITCH);
            UNROLL for (int i = 0; i < Y_WIDTH; i++) sums[i] += more[i];
        }
        (KEEPS_COLUMNS ? kept : Ending<Y_WIDTH>(args, place.y)).emit(args, split, place.y, sums);
    }
}

DEVICE void gemm(const Args& args) {
    Index block = blockIdx.x;
    const Index first_column = take(block, divide_up<Index>(COLUMN_COUNT, BN)) * BN;
    const Index group = take(block, GROUPS[0].size);
    Origin origin = take_phase(block);
    origin.place = walk(GROUPS, group, origin.place);
    const Index first_row = take(block, divide_up<Index>(ROW_COUNT, BM)) * BM, split = SPLITS > 1 ? block : 0;

    Index depth = FEATURES;
    UNROLL for (int a = 0; a < AXES; a++) depth *= origin.taps[a];
    const Index all = divide_up<Index>(depth, BK), share = divide_up<Index>(all, SPLITS);
    const Index first = split * share, tiles = SPLITS > 1 ? least(share, all - least(first, all)) : all;

    Inputs inputs(shared_memory(), args.x, first_row, origin.place);
    Weights weights(inputs.tiles + STAGES * Inputs::LEN, args.w, first_column, origin.place);
    const auto fetch = [&](Index tile, int stage, auto meanwhile) {
        if (tile < tiles) {
            inputs.fetch(stage, (first + tile) * BK, depth, origin, padding(args));
            weights.fetch(stage, (first + tile) * BK, depth, origin, Weight{});
        }
        if constexpr (ASYNC) commit_copies();
        meanwhile();
        if (tile < tiles) inputs.land(stage), weights.land(stage);
    };

    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32, slice = warp / (WARPS_M * WARPS_N);
    const int row = warp / WARPS_N % WARPS_M * WARP_M, column = warp % WARPS_N * WARP_N;
    typename Cores<TENSOR_CORES>::Warp sums;
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage, stage, [] {});
    int stage = 0;
#pragma unroll 1
    for (Index tile = 0; tile < tiles; tile++) {
        if constexpr (ASYNC) await_copies<STAGES - 2>();
        __syncthreads();
        fetch(tile + STAGES - 1, (stage ? stage : STAGES) - 1, [&] {
            sums.add(args, inputs.tiles + stage * Inputs::LEN + Inputs::offset(row, slice * WARP_K),
                     weights.tiles + stage * Weights::LEN + Weights::offset(column, slice * WARP_K), lane);
        });
        stage = stage + 1 < STAGES ? stage + 1 : 0;
    }

    const Ending<Y_WIDTH> ending(args, walk(COLUMNS, first_column + threadIdx.x % PACKS * Y_WIDTH, origin.place).y);
    __syncthreads();
    sums.spill((Sum*)shared_memory() + slice * OUTER * SUM_PITCH + sum_offset(row, column), lane);
    __syncthreads();
    write_tile(args, origin, split, first_row, first_column, ending);
}

// Adds up the splits in a fixed order. `COMBINERS` threads share each output.
DEVICE void combine(const Args& args) {
    constexpr int PACKS = COMBINE_THREADS / COMBINERS, N = COMBINE_WIDTH;
    const Index offset = ((Index)blockIdx.x * PACKS + threadIdx.x % PACKS) * N;
    const int rank = threadIdx.x / PACKS;
    const Ending<N> ending(args, offset);
    Pack<Sum, N> sums = {};
#pragma unroll 8
    for (int turn = 0; turn < divide_up<int>(SPLITS, COMBINERS); turn++) {
        const Index split = turn * COMBINERS + rank;
        const auto part = load<N>(args.partial + (u64)split * OUTPUT_LEN, offset, split < SPLITS && offset < OUTPUT_LEN);
        UNROLL for (int i = 0; i < N; i++) sums[i] += part[i];
    }
    add_across<COMBINE_THREADS, COMBINERS, PACKS>(sums, rank);
    if (rank == 0 && offset < OUTPUT_LEN) ending.finish(args, offset, sums);
}

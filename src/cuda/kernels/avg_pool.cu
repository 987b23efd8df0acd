// Average pooling and its gradient.

// What a window's sum is divided by. With padding, an integer may have to saturate.
DEVICE Sum divisor_of(const Taps& taps) {
    Sum product = 1;
    UNROLL for (int a = 0; a < RANK; a++) {
        const bool huge = SAME<Sum, i64> && COUNTS_PADDING && (f64)product * taps.divisor[a] > 4e18;
        product = huge ? (Sum)(1ll << 62) : product * (Sum)taps.divisor[a];
    }
    return product;
}

DEVICE void avg_pool(const Args& args) {
    const Share<LANES * REPEAT> share(OUTPUT_LEN, TEAM);
    Pack<T, LANES * REPEAT> means;
    UNROLL for (int first = 0; first < LANES * REPEAT; first += LANES) {
        const Taps taps = taps_at(share.first + first);
        Pack<Sum, LANES> sums = {};
        each_tap(taps, share.member, [&](Index offset, bool real) {
            const auto pack = load<LANES>(args.input, offset, real);
            UNROLL for (int i = 0; i < LANES; i++) sums[i] += widen<Sum>(pack[i]);
        });
        const Sum divisor = divisor_of(taps), half = SAME<Sum, i32> || SAME<Sum, i64> ? divisor / 2 : 0;
        UNROLL for (int i = 0; i < LANES; i++) {
            UNROLL for (int mask = TEAM / 2; mask > 0; mask /= 2) sums[i] += exchange(sums[i], mask);
            means[first + i] = narrow<T>((sums[i] < 0 ? sums[i] - half : sums[i] + half) / divisor);
        }
    }
    if (share.writes) store(args.output + share.first, means);
}

DEVICE void avg_pool_grad(const Args& args) {
    const Share<LANES * GRAD_REPEAT> share(INPUT_LEN, 1);
    Pack<T, LANES * GRAD_REPEAT> grads;
    UNROLL for (int first = 0; first < LANES * GRAD_REPEAT; first += LANES) {
        Pack<Sum, LANES> sums = {};
        each_holder(share.first + first, [&](const Index (&window)[RANK], Index offset, bool holds) {
            const auto pack = load<LANES>(args.grad, offset, holds);
            const Sum weight = 1 / most<Sum>(divisor_of(taps_of(window)), 1);
            UNROLL for (int i = 0; i < LANES; i++) sums[i] = multiply_add(widen<Sum>(pack[i]), weight, sums[i]);
        });
        UNROLL for (int i = 0; i < LANES; i++) grads[first + i] = narrow<T>(sums[i]);
    }
    if (share.writes) store(args.output + share.first, grads);
}

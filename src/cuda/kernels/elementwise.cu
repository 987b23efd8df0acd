// The element-wise steps of training. The length is an argument, so one compilation serves every tensor.

struct Args {
    Fault* fault;
    void* scratch;
    const T* x;
    T* y;
    u64 len;
    T a, b;
};

template <int N, class Step> DEVICE void update_pack(const Args& args, Index first, bool reads, Step step) {
    const Pack<T, N> x = load<N>(args.x, first);
    Pack<T, N> y = reads ? read<N, ALIGNED>(args.y + first) : x;
    UNROLL for (int i = 0; i < N; i++) y[i] = step(widen<Sum>(x[i]), y[i]);
    store(args.y + first, y);
}

template <class Step> DEVICE void update(const Args& args, bool reads, Step step) {
    constexpr int N = 16 / sizeof(T);
    Index first = thread_number() * N;
    if (first + N <= args.len) return update_pack<N>(args, first, reads, step);
    for (; first < args.len; first++) update_pack<1>(args, first, reads, step);
}

DEVICE void clamp_grad(const Args& args) {
    const Sum low = widen<Sum>(args.a), high = widen<Sum>(args.b);
    update(args, true, [&](Sum output, T grad) { return output <= low || output >= high ? T{} : grad; });
}

DEVICE void axpby(const Args& args) {
    const Sum a = widen<Sum>(args.a), b = widen<Sum>(args.b);
    update(args, b != 0, [&](Sum x, T y) { return narrow<T>(b != 0 ? a * x + b * widen<Sum>(y) : a * x); });
}

// What every kernel uses: conversions, vectors and sums across threads.
//
// `Index` is unsigned and wraps, so a step may be negative, and one comparison checks both ends of an axis.

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;

// Where a value is NaN, `least` gives its second argument and `most` its first.
template <class V> DEVICE constexpr V least(V a, V b) { return a < b ? a : b; }
template <class V> DEVICE constexpr V most(V a, V b) { return a < b ? b : a; }
template <class V> DEVICE constexpr V divide_up(V a, V b) { return (a + b - 1) / b; }

template <class To, class From> DEVICE To bits_of(const From& from) {
    static_assert(sizeof(To) == sizeof(From), "");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// An element as the type that it is summed in.
template <class S, class E> DEVICE S widen(E value) {
    if constexpr (SAME<E, f16>) return half_to_float(value.bits);
    else if constexpr (SAME<E, bf16>) return bits_of<f32>((u32)value.bits << 16);
    else return (S)value;
}

template <class E, class S> DEVICE E narrow(S sum) {
    if constexpr (SAME<E, f16>) {
        return {float_to_half(sum)};
    } else if constexpr (SAME<E, bf16>) {
        const u32 bits = bits_of<u32>(sum);
        return {(u16)((sum != sum ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
    } else {
        return (E)sum;
    }
}

// The compiler is told to fuse nothing by itself, so that every version of it gives the same bits.
template <class S> DEVICE S multiply_add(S a, S b, S sum) {
    if constexpr (SAME<S, f32>) return fmaf(a, b, sum);
    else if constexpr (SAME<S, f64>) return fma(a, b, sum);
    else return (i32)a * (i32)b + sum;
}

// The widest machine word that a run of `BYTES` bytes is made of.
template <int BYTES> struct Widest { typedef typename Widest<BYTES % 16 ? BYTES & -BYTES : 16>::Word Word; };
template <> struct Widest<1> { typedef u8 Word; };
template <> struct Widest<2> { typedef u16 Word; };
template <> struct Widest<4> { typedef u32 Word; };
template <> struct Widest<8> { typedef uint2 Word; };
template <> struct Widest<16> { typedef uint4 Word; };

// Neighbouring elements that move together.
template <class E, int N> struct Pack {
    E at[N];
    DEVICE E& operator[](int index) { return at[index]; }
    DEVICE const E& operator[](int index) const { return at[index]; }
};

template <int N, class E> DEVICE Pack<E, N> splat(E value) {
    Pack<E, N> pack;
    UNROLL for (int i = 0; i < N; i++) pack[i] = value;
    return pack;
}

// The words that a pack moves in. If its address is not `WHOLE`, it is aligned only as one element is.
template <class E, int N, bool WHOLE> struct Words {
    typedef typename Widest<WHOLE ? sizeof(E) * N : alignof(E)>::Word Word;
    static constexpr int COUNT = sizeof(E) * N / sizeof(Word);
    Word at[COUNT];
};

// Reads global memory that this launch does not write, or gives `otherwise` unless it is `real`.
template <int N, class E> DEVICE Pack<E, N> load(const E* tensor, Index offset, bool real = true, E otherwise = {}) {
    typedef Words<E, N, ALIGNED> W;
    W words = bits_of<W>(splat<N>(otherwise));
    UNROLL for (int i = 0; i < W::COUNT; i++) {
        if (real) words.at[i] = __ldg((const typename W::Word*)(tensor + offset) + i);
    }
    return bits_of<Pack<E, N>>(words);
}

// An offset that may be negative. Constants that are added to the result fold into a load's address.
template <class E> DEVICE const E* advance(const E* tensor, Index offset) {
    return tensor + (sizeof(Index) == 4 ? (i64)(i32)offset : (i64)offset);
}

// Reads shared memory, or global memory that this launch writes.
template <int N, bool WHOLE = true, class E> DEVICE Pack<E, N> read(const E* from) {
    typedef Words<E, N, WHOLE> W;
    W words;
    UNROLL for (int i = 0; i < W::COUNT; i++) words.at[i] = ((const typename W::Word*)from)[i];
    return bits_of<Pack<E, N>>(words);
}

template <bool WHOLE = ALIGNED, class E, int N> DEVICE void store(E* to, const Pack<E, N>& pack) {
    typedef Words<E, N, WHOLE> W;
    const W words = bits_of<W>(pack);
    UNROLL for (int i = 0; i < W::COUNT; i++) ((typename W::Word*)to)[i] = words.at[i];
}

// The value of the lane whose number differs from this one's by the bits of `mask`.
template <class V> DEVICE V exchange(V value, int mask) { return __shfl_xor_sync(~0u, value, mask); }

DEVICE Index thread_number() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// Takes the lowest digit off a number whose digits have mixed bases.
DEVICE Index take(Index& number, Index base) {
    const Index digit = number % base;
    number /= base;
    return digit;
}

// A refusal that only the device can make. It stands until the host has waited for the stream.
struct Fault {
    enum Kind : u32 { NONE, ARGMAX, ARGMAX_WINDOW, SUM_OVERFLOW };
    u32 kind;
    i64 value;
    u64 limit;

    DEVICE void raise(Kind why, i64 culprit, u64 bound) {
        if (atomicCAS(&kind, NONE, why) == NONE) value = culprit, limit = bound;
    }
};

// The loops of a convolution, which nest.cu walks.

// A loop of `size` turns, each `unit` elements on. An element steps through the input `x`, the filter `w`
// and the output `y`, and `moves` along the input's spatial `axis`, unless that is -1.
struct Dim { Index size, unit, x, w, y, moves; int axis; };
// A spatial axis, whose `phases` are listed from `first` on. An `even` one has as many taps in each.
struct Window { Index input, x, first, phases; bool checked, even; };
// The outputs of an axis that read the same taps, and where the first of them reads its first tap.
struct Phase { Index x, w, y, at, taps, outputs; };

// A side of a patch of depthwise.cu, along a spatial `axis` unless that is -1: its outputs and taps, how
// many inputs apart those are, and the steps of an input, a tap and an output.
struct Side { int axis, outputs, taps, stride, dilation; Index x, w, y; };

// How a block of gemm.cu copies a tile: `width` elements at a time, with `across_k` threads along the sum.
// Neighbouring threads go along the sum if `k_fastest`, and so does shared memory if `k_major`.
struct Copy { int width, across_k, pitch; bool k_fastest, k_major; };

// An axis of a pool. A window has at most `taps` real taps, and at most `holders` windows hold an input.
// Those are found `by_tap` or among consecutive windows. `padded` ends the padding, before any overhang.
struct PoolAxis { Index input, output, window, stride, dilation, before, padded, taps, holders; bool by_tap; };

struct PadAxis { Index input, output, before; };

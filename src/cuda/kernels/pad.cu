// Padding and its gradient. The last axis is the innermost.
//
// A thread writes REPEAT packs of LANES elements, all neighbours. A pack's elements lie along an
// innermost axis that is not padded, and `AXES` counts in packs.

struct Args {
    Fault* fault;
    void* scratch;
    const T* from;
    T* to;
    T value;
};

enum Mode { CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP };
constexpr int RANK = sizeof AXES / sizeof(PadAxis);
// How much farther a mirror image lies from its source where the edge is repeated.
constexpr Index REPEATED = MODE == SYMMETRIC;

// The input that an output is copied from. In constant padding it may lie outside the axis.
DEVICE Index source(PadAxis axis, Index output) {
    const Index at = output - axis.before, last = axis.input - 1;
    if (MODE == CONSTANT || axis.input == axis.output) return at;
    const Index period = most<Index>(axis.input, 1);
    if (MODE == WRAP) return (output + (period - axis.before % period)) % period;
    if (output < axis.before) return MODE == EDGE ? 0 : -at - REPEATED;
    return at <= last ? at : MODE == EDGE ? last : 2 * last + REPEATED - at;
}

DEVICE void pad(const Args& args) {
    const Index first = thread_number() * REPEAT;
    if (first >= PACKS) return;
    Pack<Pack<T, LANES>, REPEAT> packs;
    UNROLL for (int r = 0; r < REPEAT; r++) {
        Index rest = first + r, offset = 0, step = LANES;
        bool real = true;
        UNROLL for (int a = RANK - 1; a >= 0; a--) {
            const Index at = source(AXES[a], a ? take(rest, AXES[a].output) : rest);
            if (MODE == CONSTANT) real &= at < AXES[a].input;
            offset += at * step, step *= AXES[a].input;
        }
        packs[r] = load<LANES>(args.from, offset, real, args.value);
    }
    store(args.to + first * LANES, bits_of<Pack<T, LANES * REPEAT>>(packs));
}

// The outputs that an input is copied to on one axis: `count` of them, of which the first is `own`.
struct Copies {
    PadAxis axis;
    Index own, earlier, count;

    DEVICE Copies() {}
    DEVICE Copies(PadAxis axis, Index at) : axis(axis), own(at + axis.before), earlier(0), count(1) {
        const Index after = axis.output - axis.input - axis.before, from_end = axis.input - 1 - at;
        if (MODE == CONSTANT) return;
        const auto beyond = [&](Index edge, Index padding) -> Index {
            if (padding == 0) return 0;
            if (MODE == EDGE) return edge == 0 ? padding : 0;
            return MODE == WRAP ? (edge + padding) / axis.input : edge + REPEATED - 1 < padding;
        };
        earlier = beyond(at, axis.before), count += earlier + beyond(from_end, after);
    }

    DEVICE Index operator[](Index copy) const {
        if (copy == 0) return own;
        const Index apart = MODE == WRAP ? axis.input : 1;
        if (MODE == WRAP || MODE == EDGE) return copy <= earlier ? own - copy * apart : own + (copy - earlier) * apart;
        return copy <= earlier ? 2 * axis.before - REPEATED - own : 2 * (axis.before + axis.input - 1) + REPEATED - own;
    }
};

// Visits the copies of an input but for the first, whose place on the axes before `A` is `offset`.
template <int A, class Visit> DEVICE void each_copy(const Copies (&copies)[RANK], Index offset, bool own, Visit visit) {
    if constexpr (A == RANK) {
        if (!own) visit(offset);
    } else {
#pragma unroll 1
        for (Index copy = 0; copy < copies[A].count; copy++) {
            each_copy<A + 1>(copies, offset * AXES[A].output + copies[A][copy], own && copy == 0, visit);
        }
    }
}

template <class E> DEVICE void add_copies(const E* from, E* to) {
    const Index first = thread_number() * REPEAT;
    if (first >= PACKS) return;
    // Every input has one copy, and those are all read before the rare others.
    Copies copies[REPEAT][RANK];
    Pack<E, LANES> own[REPEAT];
    UNROLL for (int r = 0; r < REPEAT; r++) {
        Index rest = first + r, offset = 0, step = LANES;
        UNROLL for (int a = RANK - 1; a >= 0; a--) {
            copies[r][a] = Copies(AXES[a], a ? take(rest, AXES[a].input) : rest);
            offset += copies[r][a].own * step, step *= AXES[a].output;
        }
        own[r] = load<LANES>(from, offset);
    }
    Pack<E, LANES * REPEAT> grads;
    UNROLL for (int r = 0; r < REPEAT; r++) {
        Pack<Sum, LANES> sums;
        UNROLL for (int i = 0; i < LANES; i++) sums[i] = widen<Sum>(own[r][i]);
        bool copied = false;
        UNROLL for (int a = 0; a < RANK; a++) copied |= copies[r][a].count > 1;
        if (copied) {
            each_copy<0>(copies[r], 0, true, [&](Index offset) {
                const auto pack = load<LANES>(from, offset * LANES);
                UNROLL for (int i = 0; i < LANES; i++) sums[i] += widen<Sum>(pack[i]);
            });
        }
        UNROLL for (int i = 0; i < LANES; i++) grads[r * LANES + i] = narrow<E>(sums[i]);
    }
    store(to + first * LANES, grads);
}

template <class A> DEVICE void pad_grad(const A& args) { add_copies(args.from, args.to); }

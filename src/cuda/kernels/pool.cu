// The windows of a pool, and the windows that hold an input. The last axis is the innermost.
//
// A thread writes REPEAT packs of LANES elements, all neighbours. A pack's elements lie along an
// innermost axis that is not pooled, so they share their arithmetic. TEAM threads share a large window.

struct Args {
    Fault* fault;
    // The offsets of the winners, where they are found in a launch of their own.
    Index* winners;
    const T* input;
    // The gradient to read.
    const T* grad;
    T* output;
    Argmax* argmax;
};

constexpr int RANK = sizeof AXES / sizeof(PoolAxis);

// The real taps of a window, and what its mean is divided by on each axis.
struct Taps {
    Index first[RANK], count[RANK], divisor[RANK];
};

DEVICE Taps taps_of(const Index (&window)[RANK]) {
    Taps taps;
    UNROLL for (int a = 0; a < RANK; a++) {
        const PoolAxis axis = AXES[a];
        const Index start = window[a] * axis.stride, end = axis.before + axis.input;
        const Index last = (axis.output - 1) * axis.stride + (axis.window - 1) * axis.dilation;
        const auto below = [&](Index edge) {
            return last < edge ? axis.window : least(divide_up(edge - least(start, edge), axis.dilation), axis.window);
        };
        const Index skipped = axis.before ? below(axis.before) : 0;
        taps.first[a] = start + skipped * axis.dilation - axis.before;
        taps.count[a] = below(end) - skipped;
        taps.divisor[a] = COUNTS_PADDING ? below(axis.padded) : taps.count[a];
    }
    return taps;
}

template <bool OUTPUT> DEVICE void locate(Index offset, Index (&at)[RANK]) {
    UNROLL for (int a = RANK - 1; a > 0; a--) at[a] = take(offset, OUTPUT ? AXES[a].output : AXES[a].input);
    at[0] = offset;
}

DEVICE Taps taps_at(Index output) {
    Index window[RANK];
    locate<true>(output, window);
    return taps_of(window);
}

// Visits the offsets of one team member's share of a window, in row-major order. In place of a tap
// that is not real it gives an earlier one that is.
template <class Visit> DEVICE void each_tap(const Taps& taps, Index member, Visit visit) {
#pragma unroll(TAPS_UNROLLED)
    for (Index turn = 0; turn < divide_up<Index>(TAP_COUNT, TEAM); turn++) {
        Index number = turn * TEAM + member, offset = 0, step = 1;
        bool real = number < TAP_COUNT;
        number = least(number, TAP_COUNT - 1);
        UNROLL for (int a = RANK - 1; a >= 0; a--) {
            const Index tap = take(number, AXES[a].taps);
            real &= tap == 0 || tap < taps.count[a];
            offset += (taps.first[a] + least(tap, taps.count[a] - 1) * AXES[a].dilation) * step;
            step *= AXES[a].input;
        }
        visit(offset, real);
    }
}

// Visits the windows that may hold an input, in row-major order, with their offsets and whether they do.
template <class Visit> DEVICE void each_holder(Index input, Visit visit) {
    Index at[RANK];
    locate<false>(input, at);
#pragma unroll(HOLDERS_UNROLLED)
    for (Index turn = 0; turn < HOLDER_COUNT; turn++) {
        Index number = turn, offset = 0, step = 1, window[RANK];
        bool holds = true;
        UNROLL for (int a = RANK - 1; a >= 0; a--) {
            const PoolAxis axis = AXES[a];
            const Index back = axis.holders - 1 - take(number, axis.holders), position = at[a] + axis.before;
            if (axis.by_tap) {
                const Index start = position - back * axis.dilation;
                window[a] = start / axis.stride;
                holds &= start <= position && start % axis.stride == 0 && window[a] < axis.output;
            } else if (axis.window == 1 && axis.stride == 1 && axis.output == axis.input) {
                window[a] = at[a];
            } else {
                window[a] = least(position / axis.stride, axis.output - 1) - back;
                const Index distance = position - window[a] * axis.stride;
                holds &= window[a] < axis.output && distance % axis.dilation == 0 && distance / axis.dilation < axis.window;
            }
            offset += window[a] * step;
            step *= axis.output;
        }
        visit(window, offset, holds);
    }
}

// The first element that this thread's team writes. A team past the end repeats the last one's work.
template <int WIDTH> struct Share {
    Index first, member;
    bool writes;

    DEVICE Share(Index len, Index team) {
        const Index own = thread_number() / team * WIDTH;
        first = least(own, len - WIDTH), member = threadIdx.x % team, writes = own < len && member == 0;
    }
};

// Max pooling and its gradients. The first NaN wins, or else the first maximum.

DEVICE bool beats(Sum challenger, Sum leader) { return !(challenger <= leader) & (leader == leader); }

// The winners of a pack of windows. Each offset is that of its pack, without the lane.
struct Winners {
    Pack<Sum, LANES> values;
    Pack<Index, LANES> offsets;
};

DEVICE Winners find_winners(const Args& args, const Taps& taps, Index member) {
    Winners best;
    bool first = true;
    each_tap(taps, member, [&](Index offset, bool) {
        const auto pack = load<LANES>(args.input, offset);
        UNROLL for (int i = 0; i < LANES; i++) {
            const Sum value = widen<Sum>(pack[i]);
            if (first || beats(value, best.values[i])) best.values[i] = value, best.offsets[i] = offset;
        }
        first = false;
    });
    UNROLL for (int mask = TEAM / 2; mask > 0; mask /= 2) {
        UNROLL for (int i = 0; i < LANES; i++) {
            const Sum value = exchange(best.values[i], mask);
            const Index offset = exchange(best.offsets[i], mask);
            if (offset < best.offsets[i] ? !beats(best.values[i], value) : beats(value, best.values[i])) {
                best.values[i] = value, best.offsets[i] = offset;
            }
        }
    }
    return best;
}

// What an argmax says for an offset in the input, and the reverse for the window at `output`.
DEVICE Index to_argmax(Index offset) { return SAMPLE_INPUTS < INPUT_LEN ? offset % SAMPLE_INPUTS : offset; }
DEVICE Index from_argmax(Argmax argmax, Index output) { return output / SAMPLE_OUTPUTS * SAMPLE_INPUTS + argmax; }

// Finds the winners of this thread's windows, and hands `write` their values and offsets.
template <class Write> DEVICE void with_winners(const Args& args, Write write) {
    const Share<LANES * REPEAT> share(OUTPUT_LEN, TEAM);
    Pack<T, LANES * REPEAT> values;
    Pack<Index, LANES * REPEAT> offsets;
    UNROLL for (int first = 0; first < LANES * REPEAT; first += LANES) {
        const Winners best = find_winners(args, taps_at(share.first + first), share.member);
        UNROLL for (int i = 0; i < LANES; i++) {
            values[first + i] = narrow<T>(best.values[i]), offsets[first + i] = best.offsets[i] + i;
        }
    }
    if (share.writes) write(share.first, values, offsets);
}

DEVICE void max_pool(const Args& args) {
    with_winners(args, [&](Index at, const auto& values, const auto& offsets) {
        store(args.output + at, values);
        Pack<Argmax, LANES * REPEAT> argmax;
        UNROLL for (int i = 0; i < LANES * REPEAT; i++) argmax[i] = to_argmax(offsets[i]);
        if constexpr (SAVED) store(args.argmax + at, argmax);
    });
}

DEVICE void note_winners(const Args& args) {
    with_winners(args, [&](Index at, const auto&, const auto& offsets) { store(args.winners + at, offsets); });
}

DEVICE void max_pool_grad_grad(const Args& args) {
    const auto write = [&](Index at, const auto&, const auto& offsets) {
        Pack<T, LANES * REPEAT> grads;
        UNROLL for (int i = 0; i < LANES * REPEAT; i++) grads[i] = load<1>(args.grad, offsets[i])[0];
        store(args.output + at, grads);
    };
    if constexpr (SAVED) {
        const Share<LANES * REPEAT> share(OUTPUT_LEN, TEAM);
        if (!share.writes || __ldg(&args.fault->kind)) return;
        const auto argmax = load<LANES * REPEAT>(args.argmax, share.first);
        Pack<Index, LANES * REPEAT> offsets;
        UNROLL for (int i = 0; i < LANES * REPEAT; i++) offsets[i] = from_argmax(argmax[i], share.first + i);
        write(share.first, argmax, offsets);
    } else {
        with_winners(args, write);
    }
}

// Each input gathers from the windows that it won. Their winners are `SAVED`, `NOTED` or found here.
DEVICE void max_pool_grad(const Args& args) {
    const Share<LANES * GRAD_REPEAT> share(INPUT_LEN, 1);
    const bool refused = SAVED && __ldg(&args.fault->kind);
    Pack<T, LANES * GRAD_REPEAT> grads;
    UNROLL for (int first = 0; first < LANES * GRAD_REPEAT; first += LANES) {
        const Index own = share.first + first;
        Pack<Sum, LANES> sums = {};
        each_holder(own, [&](const Index (&window)[RANK], Index offset, bool holds) {
            const auto pack = load<LANES>(args.grad, offset, holds);
            const auto add_if = [&](auto won) {
                UNROLL for (int i = 0; i < LANES; i++) sums[i] += won(i) ? widen<Sum>(pack[i]) : 0;
            };
            if constexpr (SAVED) {
                const auto argmax = load<LANES>(args.argmax, offset, holds);
                add_if([&](int i) { return (Index)argmax[i] == to_argmax(own + i); });
            } else if constexpr (NOTED) {
                const auto winners = load<LANES>(args.winners, offset, holds);
                add_if([&](int i) { return winners[i] == own + i; });
            } else {
                Index real[RANK];
                UNROLL for (int a = 0; a < RANK; a++) real[a] = least(window[a], AXES[a].output - 1);
                const Winners best = find_winners(args, taps_of(real), 0);
                add_if([&](int i) { return best.offsets[i] == own; });
            }
        });
        UNROLL for (int i = 0; i < LANES; i++) grads[first + i] = narrow<T>(sums[i]);
    }
    if (share.writes && !refused) store(args.output + share.first, grads);
}

// Refuses a saved argmax that lies outside its window.
DEVICE void check_argmax(const Args& args) {
    const Share<LANES * REPEAT> share(OUTPUT_LEN, TEAM);
    const auto argmax = load<LANES * REPEAT>(args.argmax, share.first);
    UNROLL for (int first = 0; first < LANES * REPEAT; first += LANES) {
        const Taps taps = taps_at(share.first + first);
        UNROLL for (int i = 0; i < LANES; i++) {
            Index at[RANK];
            locate<false>(from_argmax(argmax[first + i], share.first + first + i) - i, at);
            bool held = true;
            UNROLL for (int a = 0; a < RANK; a++) {
                const Index distance = at[a] - taps.first[a];
                held &= distance % AXES[a].dilation == 0 && distance / AXES[a].dilation < taps.count[a];
            }
            const bool known = (u64)argmax[first + i] < SAMPLE_INPUTS;
            if (!(known & held)) args.fault->raise(known ? Fault::ARGMAX_WINDOW : Fault::ARGMAX, argmax[first + i], SAMPLE_INPUTS);
        }
    }
}

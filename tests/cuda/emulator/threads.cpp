// Runs a kernel's blocks one after another, with each thread as a fiber, on x86-64.
//
// A warp runs as far as it can before the next one starts, and every other block takes its warps
// backwards, so a missing barrier shows as a wrong result. Shared memory starts as NaNs.

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// Saves the callee's registers and the stack pointer, and resumes another stack that was so saved.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(.text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi); mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret)");

extern "C" {
unsigned threadIdx, blockIdx, blockDim;
}

namespace {

constexpr size_t STACK = 256 * 1024;
enum State { READY, AT_WARP, AT_BLOCK, DONE };

struct Copy {
    void* to;
    uint8_t bytes[16];
    int count, group;
};

struct Fiber {
    void* stack;
    State state;
    int groups, exchanges;
    std::vector<Copy> copies;
};

using Words = uint32_t[8];

Fiber fibers[1024];
alignas(16) char stacks[1024][STACK];
// What the lanes of the running warp offer each other, in this exchange and in the next.
Words offers[2][32];
void *scheduler, *shared;
void (*body)(const void*);
const void* arguments;

void pause(State state) {
    fibers[threadIdx].state = state;
    switch_stack(&fibers[threadIdx].stack, scheduler);
}

void start() {
    body(arguments);
    pause(DONE);
}

void require(bool holds, const char* rule) {
    if (!holds) fprintf(stderr, "emulator: %s\n", rule), abort();
}

// Every lane's offer, once all have made one.
const Words* exchange(const void* offer, int bytes) {
    Words* all = offers[fibers[threadIdx].exchanges++ % 2];
    memcpy(all[threadIdx % 32], offer, bytes);
    pause(AT_WARP);
    return all;
}

// Runs a warp up to the block's next barrier, and returns how many of its lanes wait there.
unsigned run_warp(unsigned first) {
    for (;;) {
        unsigned counts[4] = {};
        for (threadIdx = first; threadIdx < first + 32 && threadIdx < blockDim; threadIdx++) {
            if (fibers[threadIdx].state != DONE) switch_stack(&scheduler, fibers[threadIdx].stack);
            counts[fibers[threadIdx].state]++;
        }
        if (counts[AT_WARP] == 0) return counts[AT_BLOCK];
        require(counts[AT_WARP] == 32, "only some lanes reach an instruction of the whole warp");
    }
}

float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

}  // namespace

void run_grid(void (*entry)(const void*), const void* args, unsigned blocks, unsigned threads, unsigned bytes) {
    body = entry, arguments = args, blockDim = threads;
    require(posix_memalign(&shared, 16, bytes) == 0, "no room for shared memory");
    for (blockIdx = 0; blockIdx < blocks; blockIdx++) {
        memset(shared, 0xFF, bytes);
        for (unsigned thread = 0; thread < threads; thread++) {
            void** top = (void**)(stacks[thread] + STACK);
            top[-2] = (void*)start;
            fibers[thread] = {top - 8, READY, 0, 0, {}};
        }
        for (unsigned waiting = threads, warps = (threads + 31) / 32; waiting > 0;) {
            waiting = 0;
            for (unsigned warp = 0; warp < warps; warp++) waiting += run_warp(32 * (blockIdx % 2 ? warps - 1 - warp : warp));
            require(waiting == 0 || waiting == threads, "only some threads reach a barrier");
        }
    }
    free(shared);
}

extern "C" {

void __syncthreads() { pause(AT_BLOCK); }
void* shared_memory() { return shared; }
float half_to_float(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
uint16_t float_to_half(float value) { return __builtin_bit_cast(uint16_t, (_Float16)value); }

int dot_bytes(unsigned a, unsigned b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}

void emulate_copy(void* to, const void* bytes, int count) {
    Fiber& fiber = fibers[threadIdx];
    memcpy(fiber.copies.emplace_back(Copy{to, {}, count, fiber.groups}).bytes, bytes, count);
}

void commit_copies() { fibers[threadIdx].groups++; }

void emulate_await(int pending) {
    std::erase_if(fibers[threadIdx].copies, [&](const Copy& copy) {
        return copy.group < fibers[threadIdx].groups - pending && memcpy(copy.to, copy.bytes, copy.count);
    });
}

void emulate_shuffle(void* value, int bytes, int mask) {
    const Words* all = exchange(value, bytes);
    memcpy(value, all[threadIdx % 32 ^ mask], bytes);
}

void emulate_ldmatrix(uint32_t* to, const void* row, bool transposed) {
    const Words* rows = exchange(row, 16);
    const int group = threadIdx % 32 / 4, member = threadIdx % 4;
    for (int matrix = 0; matrix < 4; matrix++, rows += 8) {
        const auto half = [&](int row) { return rows[row][group / 2] >> group % 2 * 16 & 0xFFFF; };
        to[matrix] = transposed ? half(2 * member) | half(2 * member + 1) << 16 : rows[group][member];
    }
}

void emulate_mma(char type, void* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    const uint32_t offer[] = {a[0], a[1], a[2], a[3], b0, b1};
    const Words* lanes = exchange(offer, sizeof offer);
    const int group = threadIdx % 32 / 4, member = threadIdx % 4;
    for (int sum = 0; sum < 4; sum++) {
        for (int word = 0; word < 8; word++) {
            const uint32_t x = lanes[4 * group + word % 4][sum / 2 + word / 4 * 2];
            const uint32_t w = lanes[4 * (2 * member + sum % 2) + word % 4][4 + word / 4];
            float& real = ((float*)c)[sum];
            if (type == 'i') ((int*)c)[sum] = dot_bytes(x, w, ((int*)c)[sum]);
            if (type == 't') real += from_bits(x & ~0x1FFF) * from_bits(w & ~0x1FFF);
            for (int shift : {0, 16}) {
                if (type == 'h') real += half_to_float(x >> shift) * half_to_float(w >> shift);
                if (type == 'b') real += from_bits(x >> shift << 16) * from_bits(w >> shift << 16);
            }
        }
    }
}
}

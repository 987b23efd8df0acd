// What CUDA gives a kernel, and the wrappers of ptx.cu, for a host compiler. It includes no header,
// which keeps a kernel's compilation short.

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define memcpy __builtin_memcpy
#define fmaf __builtin_fmaf
#define fma __builtin_fma

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Coordinate { unsigned x; };
struct f16;
struct bf16;

extern "C" {
extern Coordinate threadIdx, blockIdx, blockDim;
void __syncthreads();
unsigned char* shared_memory();
float half_to_float(unsigned short bits);
unsigned short float_to_half(float value);
int dot_bytes(unsigned a, unsigned b, int sum);
void commit_copies();
void emulate_copy(void* to, const void* bytes, int count);
void emulate_await(int pending);
void emulate_shuffle(void* value, int bytes, int mask);
void emulate_ldmatrix(unsigned* to, const void* row, bool transposed);
void emulate_mma(char type, void* c, const unsigned* a, unsigned b0, unsigned b1);
}

template <class V> V __ldg(const V* from) { return *from; }

template <class V> V __shfl_xor_sync(unsigned, V value, int mask) {
    emulate_shuffle(&value, sizeof value, mask);
    return value;
}

inline long long multiply_wide(int a, int b, long long sum) { return (long long)a * b + sum; }

inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) {
    return __sync_val_compare_and_swap(at, expected, value);
}

// Both ends are touched here, where the sanitizers see them. The copy lands only when it is awaited.
template <int BYTES> void copy_async(void* to, const void* from, bool real) {
    struct alignas(BYTES) Bytes { unsigned char at[BYTES]; } bytes = {}, poison;
    if (real) bytes = *(const Bytes*)from;
    __builtin_memset(&poison, 0xFF, BYTES);
    *(Bytes*)to = poison;
    emulate_copy(to, &bytes, BYTES);
}

template <int PENDING> void await_copies() { emulate_await(PENDING); }

template <bool TRANSPOSED> void load_matrices(unsigned (&to)[4], const void* row) {
    const uint4 words = *(const uint4*)row;
    emulate_ldmatrix(to, &words, TRANSPOSED);
}

#define EMULATE_MMA(Element, Total, type)                                                                      \
    inline void multiply_matrices(const Element&, Total (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
        emulate_mma(type, c, a, b0, b1);                                                                       \
    }
EMULATE_MMA(signed char, int, 'i')
EMULATE_MMA(f16, float, 'h')
EMULATE_MMA(bf16, float, 'b')
EMULATE_MMA(float, float, 't')

// Every PTX instruction that the kernels use, each in one wrapper. The tests' emulator has its own.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

#ifdef __CUDACC_RTC__

DEVICE u8* shared_memory() {
    extern __shared__ __align__(16) u8 bytes[];
    return bytes;
}

DEVICE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

DEVICE f32 half_to_float(u16 bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE u16 float_to_half(f32 value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE i32 dot_bytes(u32 a, u32 b, i32 sum) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

DEVICE i64 multiply_wide(i32 a, i32 b, i64 sum) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

// Starts a copy to shared memory. Unless `real`, it reads nothing and writes zeros.
template <int BYTES> DEVICE void copy_async(void* to, const void* from, bool real) {
    const u32 address = shared_address(to), read = real ? BYTES : 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(from), "n"(BYTES), "r"(read));
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

template <int PENDING> DEVICE void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

// Four matrices of 8 rows of 16 bytes. Each lane names one row, and gets one word of each matrix.
template <bool TRANSPOSED> DEVICE void load_matrices(u32 (&to)[4], const void* row) {
#define LDMATRIX(suffix)                                                               \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                  \
                 : "r"(shared_address(row)))
    if constexpr (TRANSPOSED) LDMATRIX(".trans"); else LDMATRIX("");
}

// A warp adds the product of 16 rows and 8 columns, each 32 bytes deep. The first argument picks the type.
#define MMA(Element, Total, kind, shape)                                                            \
    DEVICE void multiply_matrices(Element, Total (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {      \
        asm("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"      \
            : kind(c[0]), kind(c[1]), kind(c[2]), kind(c[3])                                        \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                        \
    }
MMA(i8, i32, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MMA(f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA(bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA(f32, f32, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")

#endif

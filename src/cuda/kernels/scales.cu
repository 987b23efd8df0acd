// Writes a layer's multipliers, which arrive as arguments: a copy from the host could not be captured.

struct Args {
    Fault* fault;
    void* scratch;
    u64* table;
    u64 count;
    u64 scales[CAPACITY];
};

DEVICE void write_scales(const Args& args) {
    if (threadIdx.x < args.count) args.table[threadIdx.x] = args.scales[threadIdx.x];
}

// Stands in for both libcuda and libnvrtc, as a Jetson Orin Nano with 2 GiB. It has only the calls
// that the crate makes, so any other fails to link.
//
// Its NVRTC hands the source back as the machine code. Loading that compiles it for the host with
// shim.h, into the folder $EMULATOR_KERNELS. Device memory is the heap, which AddressSanitizer guards.

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

void run_grid(void (*entry)(const void*), const void* args, unsigned blocks, unsigned threads, unsigned shared);

namespace {

enum Status { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NOT_FOUND = 500, CAPTURING = 900 };
constexpr int MOST_SHARED = 163 * 1024;

using Work = std::function<void()>;
using Graph = std::vector<Work>;
struct Stream { Graph* capture = nullptr; };
struct Function {
    void (*entry)(const void*);
    size_t args, shared;
};

std::mutex running;
thread_local void* current;

Status enqueue(Stream* stream, Work work) {
    if (stream && stream->capture) return stream->capture->push_back(work), SUCCESS;
    const std::lock_guard lock(running);
    return work(), SUCCESS;
}

Status allocate(void** to, size_t bytes) {
    if (bytes > 2ul << 30 || posix_memalign(to, 256, bytes)) return OUT_OF_MEMORY;
    return memset(*to, 0xFF, bytes), SUCCESS;
}

template <class V, class From> Status give(V* to, From value) { return *to = value, SUCCESS; }

// For each kernel, an entry that takes its arguments by address, and their size.
std::string entries(const std::string& source) {
    std::string text = "extern \"C\" { int args_size = sizeof(Args); }\n";
    for (size_t end = 0; (end = source.find("_kernel(", end + 1)) != source.npos;) {
        const size_t start = source.rfind(' ', end) + 1;
        const std::string name = source.substr(start, end - start) + "_kernel";
        text += "extern \"C\" void run_" + name + "(const Args* args) { " + name + "(*args); }\n";
    }
    return text;
}

}  // namespace

extern "C" {

Status cuInit(unsigned) { return SUCCESS; }
Status cuGetErrorName(int, const char** name) { return give(name, "an emulated error"); }
Status cuDeviceGet(int* device, int number) { return number == 0 ? give(device, 0) : INVALID_DEVICE; }
Status cuDeviceGetName(char* name, int len, int) { return strncpy(name, "emulator", len), SUCCESS; }
Status cuDevicePrimaryCtxRetain(void** context, int) { return give(context, &running); }
Status cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
Status cuCtxGetCurrent(void** context) { return give(context, current); }
Status cuCtxSetCurrent(void* context) { return give(&current, context); }
Status cuCtxSynchronize() { return SUCCESS; }

Status cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED = 97 };
    const bool eight = attribute == MULTIPROCESSORS || attribute == MAJOR;
    return give(value, eight ? 8 : attribute == MINOR ? 7 : attribute == SHARED ? MOST_SHARED : 0);
}

Status cuStreamCreate(Stream** stream, unsigned) { return give(stream, new Stream); }
Status cuStreamDestroy_v2(Stream* stream) { return delete stream, SUCCESS; }
Status cuStreamSynchronize(Stream* stream) { return stream && stream->capture ? CAPTURING : SUCCESS; }
Status cuStreamWaitEvent(Stream*, void*, unsigned) { return SUCCESS; }
Status cuEventCreate(void** event, unsigned) { return give(event, &running); }
Status cuEventRecord(void*, Stream*) { return SUCCESS; }
Status cuEventDestroy_v2(void*) { return SUCCESS; }

Status cuStreamBeginCapture_v2(Stream* stream, int) { return give(&stream->capture, new Graph); }
Status cuStreamEndCapture(Stream* stream, Graph** graph) { return give(graph, stream->capture), give(&stream->capture, nullptr); }
Status cuGraphInstantiateWithFlags(Graph** copy, Graph* graph, unsigned long long) { return give(copy, new Graph(*graph)); }
Status cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
Status cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

Status cuGraphLaunch(Graph* graph, Stream* stream) {
    for (const Work& work : *graph) enqueue(stream, work);
    return SUCCESS;
}

Status cuMemAlloc_v2(void** to, size_t bytes) { return allocate(to, bytes); }
Status cuMemHostAlloc(void** to, size_t bytes, unsigned) { return allocate(to, bytes); }
Status cuMemHostGetDevicePointer_v2(void** device, void* host, unsigned) { return give(device, host); }
Status cuMemFree_v2(void* memory) { return free(memory), SUCCESS; }
Status cuMemFreeHost(void* memory) { return free(memory), SUCCESS; }

Status cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Stream* stream) {
    return enqueue(stream, [=] { memset(to, value, bytes); });
}

Status cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}
Status cuMemcpyHtoDAsync_v2(void*, const void*, size_t, Stream*) __attribute__((alias("cuMemcpyDtoDAsync_v2")));
Status cuMemcpyDtoHAsync_v2(void*, const void*, size_t, Stream*) __attribute__((alias("cuMemcpyDtoDAsync_v2")));

Status cuModuleLoadData(void** module, const char* image) {
    const std::string source = image, folder = getenv("EMULATOR_KERNELS");
    const std::string path = folder + "/" + std::to_string(std::hash<std::string>()(source));
    if (access((path + ".so").c_str(), R_OK)) {
        const std::string draft = path + "." + std::to_string(gettid());
        std::ofstream(path + ".cu") << source;
        std::ofstream(draft + ".cpp") << source << entries(source);
        const std::string command = "env -u LD_PRELOAD $EMULATOR_COMPILER '" + draft + ".cpp' -o '" + draft + "'";
        if (system(command.c_str())) return INVALID_IMAGE;
        rename(draft.c_str(), (path + ".so").c_str()), remove((draft + ".cpp").c_str());
    }
    *module = dlopen((path + ".so").c_str(), RTLD_NOW);
    return *module ? SUCCESS : INVALID_IMAGE;
}

Status cuModuleUnload(void*) { return SUCCESS; }

Status cuModuleGetFunction(Function** function, void* module, const char* name) {
    void* entry = dlsym(module, (std::string("run_") + name).c_str());
    if (!entry) return NOT_FOUND;
    return give(function, new Function{(void (*)(const void*))entry, (size_t)*(int*)dlsym(module, "args_size"), 48 * 1024});
}

Status cuFuncSetAttribute(Function* function, int, int shared) {
    return shared > MOST_SHARED ? INVALID_VALUE : give(&function->shared, shared);
}

Status cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                      unsigned shared, Stream* stream, char** parameters, void**) {
    if (blocks == 0 || threads == 0 || threads > 1024 || shared > function->shared || function->args > 4096) return INVALID_VALUE;
    const std::vector<char> args(parameters[0], parameters[0] + function->args);
    return enqueue(stream, [=] { run_grid(function->entry, args.data(), blocks, threads, shared); });
}

Status nvrtcCreateProgram(std::string** program, const char* source, ...) { return give(program, new std::string(source)); }
Status nvrtcCompileProgram(std::string*, int, const char**) { return SUCCESS; }
Status nvrtcGetCUBINSize(std::string* program, size_t* size) { return give(size, program->size() + 1); }
Status nvrtcGetCUBIN(std::string* program, char* cubin) { return strcpy(cubin, program->c_str()), SUCCESS; }
Status nvrtcDestroyProgram(std::string** program) { return delete *program, SUCCESS; }
}

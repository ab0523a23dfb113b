// A stand-in for libcuda with two devices, so that the real bindings can run the real launcher.
// It prints what is loaded and launched, and refuses what the driver's documentation refuses.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace {

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_IMAGE = 200, INVALID_CONTEXT };
enum { INVALID_HANDLE = 400, NOT_FOUND = 500 };

// A context is its device's number plus one, and a module is the context that loaded it.
thread_local intptr_t stack[8], depth;
intptr_t current() { return depth ? stack[depth - 1] : 0; }
bool initialized;
const int capabilities[2][2] = {{7, 5}, {9, 0}}, most_shared[2] = {64 << 10, 227 << 10};
struct Kernel {
  intptr_t context;
  unsigned shared_limit = 48 << 10;
};

template <class T, class Value> int give(T* to, Value value) { return *to = T(value), SUCCESS; }
int unsupported() { return 801; }

}  // namespace

extern "C" {

int cuInit(unsigned) { return give(&initialized, true); }
// NVRTC looks here for the cache that a real driver keeps.
int cuGetExportTable() { return unsupported(); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGet(int* device, int ordinal) {
  return initialized ? give(device, ordinal) : NOT_INITIALIZED;
}
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return give(context, device + 1); }
int cuCtxGetCurrent(intptr_t* context) { return give(context, current()); }
int cuCtxPushCurrent(intptr_t context) { return give(stack + depth++, context); }
int cuCtxPopCurrent(intptr_t* context) {
  return depth ? give(context, stack[--depth]) : INVALID_CONTEXT;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: return give(value, 40 + 92 * device);
    case 75: case 76: return give(value, capabilities[device][attribute - 75]);
    case 97: return give(value, most_shared[device]);
  }
  return INVALID_VALUE;
}

int cuModuleLoadData(intptr_t* module, const char* code) {
  if (!current()) return INVALID_CONTEXT;
  puts("load");
  return memcmp(code, "\177ELF", 4) ? INVALID_IMAGE : give(module, current());
}
int cuModuleGetFunction(Kernel** kernel, intptr_t module, const char* name) {
  return strcmp(name, "run") ? NOT_FOUND : give(kernel, new Kernel{module});
}

int cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  if (attribute != 8 || value > most_shared[kernel->context - 1]) return INVALID_VALUE;
  return give(&kernel->shared_limit, value);
}

// There is room for a megabyte of page-locked memory.
int cuMemHostRegister(intptr_t address, size_t size, unsigned flags) {
  if (!current()) return INVALID_CONTEXT;
  if (size > 1 << 20) return OUT_OF_MEMORY;
  return printf("pin %ld %zu %u\n", long(address), size, flags), SUCCESS;
}
int cuMemHostUnregister(intptr_t address) {
  return current() ? (printf("unpin %ld\n", long(address)), SUCCESS) : INVALID_CONTEXT;
}

int cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   intptr_t stream, int64_t** arguments, void** extra) {
  if (!current()) return INVALID_CONTEXT;
  if (kernel->context != current()) return INVALID_HANDLE;
  if (grid_y * grid_z * block_y * block_z != 1 || extra) return INVALID_VALUE;
  if (shared_bytes > kernel->shared_limit) return INVALID_VALUE;
  printf("launch %ld %ld %u %u %u", long(current() - 1), long(stream), blocks, threads, shared_bytes);
  for (int i = 0; i < atoi(getenv("ARGUMENT_COUNT")); ++i) printf(" %ld", long(*arguments[i]));
  puts("");
  return SUCCESS;
}

int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int* status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  if (!*function) *function = reinterpret_cast<void*>(unsupported);
  return status ? give(status, 0) : SUCCESS;
}
}

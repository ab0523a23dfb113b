// A stand-in for libcuda with two devices, so that the real cuda.core can run the real launcher.
// It prints what is loaded and launched, and refuses what the driver's documentation refuses.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace {

enum { SUCCESS, INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };

struct Config {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
};

// A context is its device's number plus one.
thread_local intptr_t current;
const int capabilities[2][2] = {{7, 5}, {9, 0}}, most_shared[2] = {64 << 10, 227 << 10};
struct Kernel {
  unsigned shared_limits[2] = {48 << 10, 48 << 10};
};

template <class T, class Value> int give(T* to, Value value) { return *to = T(value), SUCCESS; }
int unsupported() { return 801; }

}  // namespace

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
// NVRTC looks here for the cache that a real driver keeps.
int cuGetExportTable() { return unsupported(); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuGetErrorName(int, const char** name) { return give(name, "CUDA_ERROR"); }
int cuGetErrorString(int, const char** text) { return give(text, "refused by the stand-in"); }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return give(context, device + 1); }
int cuDevicePrimaryCtxRelease(int) { return SUCCESS; }
int cuCtxGetCurrent(intptr_t* context) { return give(context, current); }
int cuCtxSetCurrent(intptr_t context) { return give(&current, context); }
int cuCtxGetDevice(int* device) { return current ? give(device, current - 1) : INVALID_CONTEXT; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: return give(value, 40 + 92 * device);
    case 75: case 76: return give(value, capabilities[device][attribute - 75]);
    case 97: return give(value, most_shared[device]);
  }
  return INVALID_VALUE;
}

int cuLibraryLoadData(intptr_t* library, const char* code) {
  puts("load");
  return memcmp(code, "\177ELF", 4) ? INVALID_IMAGE : give(library, 1);
}
int cuLibraryUnload(intptr_t) { return SUCCESS; }
int cuLibraryGetKernel(Kernel** kernel, intptr_t, const char* name) {
  return strcmp(name, "run") ? NOT_FOUND : give(kernel, new Kernel);
}

int cuKernelSetAttribute(int attribute, int value, Kernel* kernel, int device) {
  if (attribute != 8 || value > most_shared[device]) return INVALID_VALUE;
  return give(kernel->shared_limits + device, value);
}

int cuLaunchKernelEx(const Config* config, Kernel* kernel, int64_t** arguments) {
  if (!current) return INVALID_CONTEXT;
  if (config->shared_bytes > kernel->shared_limits[current - 1]) return INVALID_VALUE;
  printf("launch %ld %ld", long(current - 1), long(config->stream));
  printf(" %u %u %u", config->grid[0], config->block[0], config->shared_bytes);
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

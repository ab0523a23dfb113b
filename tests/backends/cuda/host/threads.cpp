// A block's threads as host threads, in a program of its own for the sanitizers. It reads a launch
// from standard input, as `Sanitized` writes it, and writes the tensors to standard output.
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUNTIME
#include "cuda.h"

__thread Index threadIdx;
Index blockIdx, blockDim, gridDim;
alignas(16) unsigned char shared[MOST_SHARED_BYTES];

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreSyncBegin(const char*, int);
extern "C" void AnnotateIgnoreSyncEnd(const char*, int);
#else
#define AnnotateIgnoreSyncBegin(...)
#define AnnotateIgnoreSyncEnd(...)
#endif

namespace {

constexpr int MOST = 64;  // buffers, and arguments

pthread_barrier_t block_barriers[2], warp_barriers[32];
unsigned long long offered[2][1024];
__thread unsigned barriers, shuffles;
long long values[MOST], sizes[MOST];
void* addresses[MOST];

long long next() {
  long long value;
  if (fread(&value, sizeof value, 1, stdin) != 1) abort();
  return value;
}

void* start(void* thread) {
  threadIdx.x = reinterpret_cast<size_t>(thread);
  run_thread(addresses);
  return nullptr;
}

}  // namespace

// With one barrier object, ThreadSanitizer would order a thread that wakes late after all that the
// others have done on their way to the next barrier, and miss most races.
void __syncthreads() { pthread_barrier_wait(block_barriers + barriers++ % 2); }

// A shuffle orders no memory access, so ThreadSanitizer must not take it for a barrier.
unsigned long long exchange(unsigned long long bits, int source_lane) {
  unsigned long long* lanes = offered[shuffles++ % 2] + threadIdx.x / 32 * 32;
  __atomic_store_n(lanes + threadIdx.x % 32, bits, __ATOMIC_RELAXED);
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  pthread_barrier_wait(warp_barriers + threadIdx.x / 32);
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  return __atomic_load_n(lanes + source_lane, __ATOMIC_RELAXED);
}

int main() {
  gridDim.x = next();
  blockDim.x = next();
  const long long scratch_argument = next(), scratch_bytes = next(), buffer_count = next();
  struct {
    long long on_chip, offset, size;
  } buffers[MOST];
  for (int i = 0; i < buffer_count; ++i) buffers[i] = {next(), next(), next()};

  // A tensor gets an allocation of exactly its size. A number has a size of -1.
  const long long argument_count = next();
  for (int i = 0; i < argument_count; ++i) {
    addresses[i] = values + i;
    sizes[i] = next();
    values[i] = sizes[i] < 0 ? next() : reinterpret_cast<long long>(malloc(sizes[i]));
    if (sizes[i] > 0 && fread(reinterpret_cast<void*>(values[i]), sizes[i], 1, stdin) != 1) abort();
  }
  unsigned char* scratch = reinterpret_cast<unsigned char*>(values[scratch_argument]);

  for (auto& barrier : block_barriers) pthread_barrier_init(&barrier, nullptr, blockDim.x);
  for (auto& barrier : warp_barriers) pthread_barrier_init(&barrier, nullptr, 32);
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 1 << 18);

  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    // A block may touch its own buffers only: not the gaps, and not another block's scratch.
    memset(shared, GARBAGE, sizeof shared);
    ASAN_POISON_MEMORY_REGION(shared, sizeof shared);
    ASAN_POISON_MEMORY_REGION(scratch, sizes[scratch_argument]);
    for (int i = 0; i < buffer_count; ++i) {
      unsigned char* memory = buffers[i].on_chip ? shared : scratch + blockIdx.x * scratch_bytes;
      ASAN_UNPOISON_MEMORY_REGION(memory + buffers[i].offset, buffers[i].size);
    }
    pthread_t threads[1024];
    for (size_t t = 0; t < blockDim.x; ++t) {
      if (pthread_create(threads + t, &small_stack, start, reinterpret_cast<void*>(t))) abort();
    }
    for (size_t t = 0; t < blockDim.x; ++t) pthread_join(threads[t], nullptr);
    ASAN_UNPOISON_MEMORY_REGION(shared, sizeof shared);
    ASAN_UNPOISON_MEMORY_REGION(scratch, sizes[scratch_argument]);
  }
  for (int i = 0; i < argument_count; ++i) {
    if (sizes[i] > 0) fwrite(reinterpret_cast<void*>(values[i]), sizes[i], 1, stdout);
  }
}

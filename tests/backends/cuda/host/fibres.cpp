// A block's threads as fibres of one host thread, which is fast. Each warp runs as far ahead as it
// may, so a missing barrier tends to give wrong numbers.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define RUNTIME
#include "cuda.h"

Index threadIdx, blockIdx, blockDim, gridDim;
alignas(16) unsigned char shared[MOST_SHARED_BYTES];

namespace {

enum Wait { FINISHED, SHUFFLE, BARRIER };
constexpr int STACK_BYTES = 1 << 16;

struct Fibre {
  void* resume_at[5];
  char* stack;
  Wait waits_for;
  unsigned long long offered, received;
  int source_lane;
} fibres[1024];

void* scheduler[5];
void** parameters;

[[gnu::noinline]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void pause(Wait reason) {
  Fibre& self = fibres[threadIdx.x];
  self.waits_for = reason;
  if (!__builtin_setjmp(self.resume_at)) jump(scheduler);
}

void serve() {
  for (;; pause(FINISHED)) run_thread(parameters);
}

[[gnu::noinline]] void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  Fibre& fibre = fibres[threadIdx.x];
  if (fibre.stack) jump(fibre.resume_at);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre.stack = static_cast<char*>(malloc(STACK_BYTES));
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, serve, 0);
  setcontext(&context);
}

// Run a warp to its next barrier or to its end. False if its lanes part ways.
bool advance(unsigned first) {
  Fibre* lanes = fibres + first;
  do {
    for (int lane = 0; lane < 32; ++lane) resume(first + lane);
    for (int lane = 0; lane < 32; ++lane) {
      if (lanes[lane].waits_for != lanes[0].waits_for) return false;
      lanes[lane].received = lanes[lanes[lane].source_lane].offered;
    }
  } while (lanes[0].waits_for == SHUFFLE);
  return true;
}

}  // namespace

void __syncthreads() { pause(BARRIER); }

unsigned long long exchange(unsigned long long bits, int source_lane) {
  Fibre& self = fibres[threadIdx.x];
  self.offered = bits;
  self.source_lane = source_lane;
  pause(SHUFFLE);
  return self.received;
}

// False if only some threads reach a barrier or a shuffle, which would hang a GPU.
extern "C" [[gnu::visibility("default")]] bool launch(int blocks, int threads, int shared_bytes,
                                                      void** addresses) {
  gridDim.x = blocks;
  blockDim.x = threads;
  parameters = addresses;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    memset(shared, GARBAGE, shared_bytes);
    do {
      for (int first = 0; first < threads; first += 32) {
        if (!advance(first) || fibres[first].waits_for != fibres[0].waits_for) return false;
      }
    } while (fibres[0].waits_for == BARRIER);
  }
  return true;
}

// The part of CUDA C++ that the kernels use, for a host compiler. It includes no header, so that a
// kernel compiles in a moment. fibres.cpp or threads.cpp supplies the threads.
#pragma once

#define __device__
#define __global__
#define __shared__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct Index {
  unsigned x;
};
extern Index blockIdx, blockDim, gridDim;
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
extern __thread Index threadIdx;
// GCC's ThreadSanitizer does not see a struct that a call returns straight into memory.
#define __forceinline__ __attribute__((always_inline)) inline
#else
#define __forceinline__ inline
extern Index threadIdx;
#endif

constexpr int MOST_SHARED_BYTES = 227 * 1024;
// Memory that a kernel has not written is NaN as a float, and -1 as an integer.
constexpr int GARBAGE = 0xff;

extern "C" void run_thread(void** parameters);
void __syncthreads();
unsigned long long exchange(unsigned long long bits, int source_lane);

#ifndef RUNTIME
template <class T> T __shfl_sync(unsigned, T value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = exchange(bits, lane);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

// As on a GPU, atomics order nothing else.
template <class T> T atomicAdd(T* at, T amount) {
  return __atomic_fetch_add(at, amount, __ATOMIC_RELAXED);
}
template <class T> T atomicCAS(T* at, T expected, T value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <class T> void atomicMax(T* at, T value) {
  for (T seen = __atomic_load_n(at, __ATOMIC_RELAXED); seen < value;) {
    seen = atomicCAS(at, seen, value);
  }
}

#define UNARY(name)                                               \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
UNARY(fabs) UNARY(sqrt) UNARY(log) UNARY(exp) UNARY(expm1) UNARY(rint)
#undef UNARY

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T> T fmin(T a, T b) { return a < b || b != b ? a : b; }
template <class T> T fmax(T a, T b) { return a > b || b != b ? a : b; }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> T cospi(T x) { return __builtin_cos(3.14159265358979323846 * x); }
template <class T> void sincospi(T x, T* sine, T* cosine) {
  *sine = cospi(x - 0.5);
  *cosine = cospi(x);
}
template <class T> T atan2(T y, T x) { return __builtin_atan2(y, x); }
template <class T> T normcdf(T x) { return 0.5 * __builtin_erfc(x * -0.70710678118654752440); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int __double2int_rz(double x) { return fmin(fmax(x, -0x1p31), 0x1p31 - 1); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | x >> bit & 1;
  return reversed;
}
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __float2uint_rn(float x) { return rint(x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// A GPU's fast functions are good to about two units in the last place, so these err too.
inline float roughly(float x) {
  const int bits = __float_as_int(x), exponent = bits >> 23 & 0xff;
  return exponent && exponent < 0xff ? __int_as_float(bits ^ bits >> 7 & 1) : x;
}
inline float rsqrtf(float x) { return x < 0x1p-126f ? __builtin_inff() : roughly(1 / sqrt(x)); }
inline float __fdividef(float a, float b) { return roughly(a / b); }
inline float __logf(float x) { return roughly(log(x)) + 3e-7f; }
inline float __expf(float x) { return roughly(exp(x)); }

// Like the driver, take each argument from the address of its bytes.
template <class... Parameters> void call(void (*kernel)(Parameters...), void** addresses) {
  static_assert(((sizeof(Parameters) == 8) && ...), "cuda.core passes 64 bits for every argument");
  // Only braces fix the order of evaluation.
  struct Call {
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  Call{kernel, *static_cast<Parameters*>(*addresses++)...};
}
#endif

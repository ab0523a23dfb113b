// What the threads of a block do together. Every kernel gives one row to one block.
//
// `Real` is the type of the samples and of the results. The compiler fuses no multiply and add by
// itself, and no sum depends on timing, so results repeat bit for bit.

#define DEVICE __device__ __forceinline__

using u64 = unsigned long long;

constexpr bool NARROW = sizeof(Real) == sizeof(float);
constexpr unsigned ALL_LANES = 0xffffffffu;

// The buffers follow a few hundred bytes in which the warps exchange their partial results.
extern __shared__ __align__(16) unsigned char shared[];

DEVICE int thread() { return threadIdx.x; }
DEVICE int threads() { return blockDim.x; }
DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE int warps() { return blockDim.x / 32; }

DEVICE Real infinity() { return __int_as_float(0x7f800000); }
DEVICE Real not_a_number() { return __int_as_float(0x7fc00000); }

// The least e for which a magnitude is below 2^e, within the limits of `power_of_two`.
DEVICE int exponent(double magnitude) {
  const int biased = __double_as_longlong(magnitude) >> 52 & 0x7ff;
  return min(max(biased - 1022, -950), 1022);
}

DEVICE double power_of_two(int e) { return __longlong_as_double((long long)(e + 1023) << 52); }

// The power of two that brings a magnitude into [0.5, 1). Scaling by it is exact.
DEVICE double unit_gain(double magnitude) { return power_of_two(-exponent(magnitude)); }

struct Extent {
  Real low, high;
  DEVICE Extent operator+(Extent other) const {
    return {fmin(low, other.low), fmax(high, other.high)};
  }
};

template <class T> DEVICE T from_partner(T value, int distance) {
  return __shfl_xor_sync(ALL_LANES, value, distance);
}

DEVICE Extent from_partner(Extent value, int distance) {
  return {from_partner(value.low, distance), from_partner(value.high, distance)};
}

template <class T> DEVICE T warp_sum(T value) {
#pragma unroll
  for (int apart = 16; apart > 0; apart /= 2) value = value + from_partner(value, apart);
  return value;
}

// The sum over the block, for every thread. It is also a barrier.
template <class T> DEVICE T block_sum(T value) {
  T* partial = reinterpret_cast<T*>(shared);
  value = warp_sum(value);
  if (lane() == 0) partial[warp()] = value;
  __syncthreads();
  value = partial[0];
#pragma unroll 1
  for (int w = 1; w < warps(); ++w) value = value + partial[w];
  __syncthreads();
  return value;
}

struct Moments {
  double mean, squares;  // the squares are of the distances from the mean
};

// A constant's mean is that constant exactly, and its squares are zero.
template <class T> DEVICE Moments moments(const T* series, int length) {
  const double first = series[0];
  double sum = 0, squares = 0;
  for (int t = thread(); t < length; t += threads()) sum += series[t] - first;
  const double mean = first + block_sum(sum) / length;
  for (int t = thread(); t < length; t += threads()) {
    squares = fma(series[t] - mean, series[t] - mean, squares);
  }
  return {mean, block_sum(squares)};
}

// In float32 this is the hardware's logarithm, within 4e-7 or three units in the last place.
DEVICE float quick_log(float x) { return __logf(x); }
DEVICE double quick_log(double x) { return log(x); }

// Shannon's entropy of `count(0)` to `count(slots - 1)`, by one warp. Where the order of the slots
// differs from run to run, the terms are added as integers.
template <bool UNORDERED, class Count> DEVICE Real warp_entropy(Count count, int slots) {
  constexpr Real STEPS = 1ull << 58;
  decltype(count(0)) total = 0;
#pragma unroll 1
  for (int slot = lane(); slot < slots; slot += 32) total += count(slot);
  const Real whole = warp_sum(total);
  const Real unit = 1 / whole;
  Real sum = 0;
  u64 steps = 0;
#pragma unroll 1
  for (int slot = lane(); slot < slots; slot += 32) {
    const Real part = count(slot), share = part * unit;
    const Real term = share > 0 && part < whole ? fabs(share * quick_log(share)) : 0;
    sum += term;
    steps += u64(term * STEPS);
  }
  return UNORDERED ? Real(warp_sum(steps)) / STEPS : warp_sum(sum);
}

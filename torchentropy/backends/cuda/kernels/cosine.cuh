// Diversity entropy's bins. A cosine is binned in float32 if a bound on its rounding error proves
// that float64 would agree. The doubtful few, near an edge or of tiny vectors, are redone.
#include "sliding.cuh"

constexpr float ROUNDING = 1.0f / (1 << 24);

DEVICE float inverse_root(float x) {
#ifdef __CUDA_ARCH__
  // Unlike rsqrtf, this is one instruction. What it flushes to zero ends up doubtful.
  float root;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
  return root;
#else
  return rsqrtf(x);
#endif
}

// On an edge, rounding decides the bin. So float64 repeats the definition's operations in order.
template <class Samples> DEVICE double dot(Samples v, int a, int b) {
  double sum = v(a) * v(b);
#pragma unroll
  for (int j = 1; j < DIMENSION; ++j) sum += v(a + j * DELAY) * v(b + j * DELAY);
  return sum;
}

// The float32 product of vector i with the one `lag` later.
template <class Samples> DEVICE float quick_dot(Samples v, int i, int lag) {
  return sliding_sum<DIMENSION>(
      i, [&](int t) { return v(t) * v(t + lag); },
      [&](float sum, int t) { return fma(v(t), v(t + lag), sum); });
}

// The bin of the first cosine of float64 samples `v(0)` onward, or -1 if a vector is zero.
template <class Samples> DEVICE int exact_bin(Samples v, int bins) {
  const double lengths = sqrt(dot(v, 0, 0) * dot(v, 1, 1));
  if (lengths == 0) return -1;
  const int bin = (dot(v, 0, 1) / lengths + 1) * (0.5 * bins);
  return min(max(bin, 0), bins - 1);
}

struct QuickBins {
  float last, slope, sensitivity, limit;

  // `error` bounds how far a sample is from the truth, beyond one rounding of its own.
  DEVICE QuickBins(int bins, float error)
      : last(bins - 1),
        slope(0.5f * bins / last),
        sensitivity(1.1f * bins * sqrt(float(DIMENSION)) * error),
        limit(0.5f - 0.5f * bins * (2 * DIMENSION + 24) * ROUNDING) {}

  // Call `found(i, bin, is_sure)` for the first RUN cosines of float32 samples `v(0)` onward. A
  // doubtful one gets the bin after the last.
  template <class Samples, class Found> DEVICE void each(Samples v, Found found) const {
    // From 2 on, floats lie STEP apart, so a sum with 2 holds a whole number of steps in its bits.
    constexpr float STEP = 1.0f / (1 << 22);
    const auto root = [&](int i) { return inverse_root(quick_dot(v, i, 0)); };
    const auto bits = [&](int i) { return unsigned(__float_as_int(root(min(i, RUN)))); };
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      // Two cosines share their middle vector, and the bound of their shortest. Compared by their
      // bits, the roots keep their order and NaN is the largest.
      const int middle = i | 1, outer = 2 * i + 1 - middle;
      const unsigned largest = max(max(bits(middle - 1), bits(middle)), bits(middle + 1));
      const float reach = fma(__int_as_float(largest), -sensitivity * STEP, limit * STEP);
      // From the centre of the first bin to that of the last, as -1 and 1 are not edges.
      const float position =
          __saturatef(fma(quick_dot(v, i, 1) * root(outer), root(middle) * slope, 0.5f));
      const float rounded = fma(position, last * STEP, 2.0f);
      const float off_centre = fabs(fma(position, last * STEP, 2 - rounded));
      const bool is_sure = off_centre < reach;
      const float slot = is_sure ? rounded : 2 + (last + 1) * STEP;
      found(i, __float_as_int(slot) - __float_as_int(2), is_sure);
    }
  }
};

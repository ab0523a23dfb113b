// Symbols and weights for the ordinal measures. Consecutive vectors share most of their
// comparisons and steps, and the compiler computes each once for a run.

constexpr int SPAN = (DIMENSION - 1) * DELAY;
constexpr bool NEEDS_SPREAD = false;

// The Lehmer code: digit j counts the later samples that are smaller than sample j.
DEVICE void encode(const Job&, const Series&, int, Cursor v, Symbol (&symbols)[RUN]) {
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    symbols[i] = 0;
#pragma unroll
    for (int j = 0; j < DIMENSION - 1; ++j) {
      int digit = 0;
#pragma unroll
      for (int k = j + 1; k < DIMENSION; ++k) digit += v(i + k * DELAY) < v(i + j * DELAY);
      symbols[i] = symbols[i] * (DIMENSION - j) + digit;
    }
  }
}

// Steps are taken before rounding, so an offset does not blur them.
DEVICE Real step(Cursor v, int i) { return v(i + DELAY) - v(i); }

#if AMPLITUDE_AWARE
DEVICE Real weigh(const Job& job, Cursor v, int i) {
  Real sizes = fabs(Real(v(i))), steps = 0;
#pragma unroll
  for (int j = 1; j < DIMENSION; ++j) {
    sizes += fabs(Real(v(i + j * DELAY)));
    steps = j == 1 ? fabs(step(v, i)) : steps + fabs(step(v, i + (j - 1) * DELAY));
  }
  return fma(Real(job.size_factor), sizes, Real(job.step_factor) * steps);
}
#elif WEIGHTED
// The variance, times the dimension. Measured from the first sample, a flat vector weighs nothing.
DEVICE Real weigh(const Job&, Cursor v, int i) {
  Real heights[DIMENSION] = {}, sum = 0, squares = 0;
#pragma unroll
  for (int j = 1; j < DIMENSION; ++j) {
    heights[j] = heights[j - 1] + step(v, i + (j - 1) * DELAY);
    sum += heights[j];
  }
  const Real mean = sum * (Real(1) / DIMENSION);
#pragma unroll
  for (int j = 0; j < DIMENSION; ++j) squares = fma(heights[j] - mean, heights[j] - mean, squares);
  return squares;
}
#endif

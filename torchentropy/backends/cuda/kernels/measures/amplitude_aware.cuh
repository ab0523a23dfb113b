// Weights for amplitude-aware permutation entropy.
#include "ordinal.cuh"
#include "sliding.cuh"
#include "weights.cuh"

DEVICE Real weigh(const Job& job, Cursor v, int i) {
  const auto size = [&](int t) { return Real(job.size_factor) * fabs(Real(v(t))); };
  const auto term = [&](int t) { return fma(Real(job.step_factor), fabs(step(v, t)), size(t)); };
  const auto add = [&](Real sum, int t) { return sum + term(t); };
  return sliding_sum<DIMENSION - 1>(i, term, add) + size(i + (DIMENSION - 1) * DELAY);
}

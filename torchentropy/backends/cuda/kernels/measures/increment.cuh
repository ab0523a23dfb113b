// Symbols for increment entropy. Quantised samples put many steps exactly between two sizes, where
// only float64 is fine enough for the definition's slack to decide.
#include "counts.cuh"

constexpr bool NEEDS_SPREAD = false;

DEVICE void encode(const Job& job, const Series& series, int, Cursor v, Symbol (&symbols)[RUN]) {
  double steps[RUN + DIMENSION - 1];
#pragma unroll
  for (int i = 0; i < RUN + DIMENSION - 1; ++i) steps[i] = v(i * DELAY + 1) - v(i * DELAY);
  const int most = job.resolution;
  const double margin = job.margin * series.unit() * power_of_two(series.doublings);
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    double sum = steps[i + 1] - steps[i], squares = sum * sum;
#pragma unroll
    for (int j = 2; j < DIMENSION; ++j) {
      const double gap = steps[i + j] - steps[i];
      sum += gap;
      squares = fma(gap, gap, squares);
    }
    const double variance = fma(sum * sum, -1.0 / DIMENSION, squares) * (1.0 / (DIMENSION - 1));
    // Steps that are equal but for rounding have no deviation.
    const double least = fma(job.slack, fabs(steps[i]), margin);
    const double gain = variance > least * least ? most * (1 + job.slack) * rsqrt(variance) : 0;
    symbols[i] = 0;
#pragma unroll
    for (int j = 0; j < DIMENSION; ++j) {
      double step = steps[i + j];
      if (DIMENSION > 2) step += fmin(fmax(step, -margin), margin);
      const int size = min(max(__double2int_rz(step * gain), -most), most);
      symbols[i] = symbols[i] * (2 * most + 1) + size + most;
    }
  }
}

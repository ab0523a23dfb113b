// What the ordinal measures share. Consecutive vectors have most of their comparisons and steps in
// common, and the compiler computes each once for a run.
#include "series.cuh"

constexpr bool NEEDS_SPREAD = false;

// 1 if a is below b, or else 0. A sign bit is added in one instruction, and a comparison in
// two. Adding zero keeps -0 from being below 0.
DEVICE int is_below(double a, double b) {
  return unsigned(__double2hiint((a + 0.0) - (b + 0.0))) >> 31;
}

// The Lehmer code: digit j counts the later samples that are smaller than sample j.
DEVICE void encode(const Job&, const Series&, int, Cursor v, Symbol (&symbols)[RUN]) {
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    symbols[i] = 0;
#pragma unroll
    for (int j = 0; j < DIMENSION - 1; ++j) {
      int digit = 0;
#pragma unroll
      for (int k = j + 1; k < DIMENSION; ++k) digit += is_below(v(i + k * DELAY), v(i + j * DELAY));
      symbols[i] = symbols[i] * (DIMENSION - j) + digit;
    }
  }
}

// Steps are taken before rounding, so an offset does not blur them.
DEVICE Real step(Cursor v, int i) { return v(i + DELAY) - v(i); }

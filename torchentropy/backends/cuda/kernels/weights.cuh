// The entropy of symbols that count by their vectors' weights.
#include "histogram.cuh"

// The measure's header defines these: the symbols of the RUN vectors from `v(0)` onward, and the
// weight of the vector from `v(i)`.
DEVICE void encode(const Job& job, const Series& series, int channel, Cursor v,
                   Symbol (&symbols)[RUN]);
DEVICE Real weigh(const Job& job, Cursor v, int i);

struct Votes {
  int histogram;
  Symbol symbols[RUN];
  Real weights[RUN];  // zero past the end of the series
};

DEVICE Votes votes_of(const Job& job, const Series& series, const Group& group, int index) {
  const Item item = item_at(job, series, group, index);
  Votes votes = {item.histogram};
  encode(job, series, item.channel, item.v, votes.symbols);
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Real weight = weigh(job, item.v, i);
    votes.weights[i] = item.v.has(i + SPAN) ? weight : 0;
  }
  return votes;
}

// Weights are in the order of their bits, and one instruction finds the largest of three integers.
DEVICE float heavier(float a, float b) {
  return __int_as_float(max(__float_as_int(a), __float_as_int(b)));
}
DEVICE double heavier(double a, double b) { return fmax(a, b); }

// Each histogram gets its own unit of weight, since one offset may be all but silent. So weights
// are needed twice. A thread keeps those of its first item, which is usually its only one.
DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  Votes votes = {};
  int index = thread();
  while (index + threads() < group.items) index += threads();
#pragma unroll 1
  for (; index >= 0 && index < group.items; index -= threads()) {
    votes = votes_of(job, series, group, index);
    Real largest = 0;
#pragma unroll
    for (int i = 0; i < RUN; ++i) largest = heavier(largest, votes.weights[i]);
    atomicMax(job.exponents + votes.histogram, exponent(largest));
  }
  __syncthreads();
#pragma unroll 1
  for (index = thread(); index < group.items; index += threads()) {
    if (index != thread()) votes = votes_of(job, series, group, index);
    const Real gain = power_of_two(job.weight_bits - job.exponents[votes.histogram]);
    add_weights(job, group, votes.histogram, votes.symbols, votes.weights, gain);
  }
}

DEVICE Real entropy(const Job& job, const Series& series) { return mean_entropy(job, series); }

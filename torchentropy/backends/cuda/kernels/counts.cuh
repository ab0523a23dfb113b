// The entropy of symbols that all count the same.
#include "histogram.cuh"

// The measure's header defines this: the symbols of the RUN vectors from `v(0)` onward, with -1 for
// a vector to leave out.
DEVICE void encode(const Job& job, const Series& series, int channel, Cursor v,
                   Symbol (&symbols)[RUN]);

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  each_item(job, series, group, [&](const Item& item) {
    Symbol symbols[RUN];
    encode(job, series, item.channel, item.v, symbols);
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (item.v.has(i + SPAN) && symbols[i] >= 0) {
        atomicAdd(job.counts + slot_of(job, group, item.histogram, symbols[i]), 1u);
      }
    }
  });
}

DEVICE Real entropy(const Job& job, const Series& series) { return mean_entropy(job, series); }

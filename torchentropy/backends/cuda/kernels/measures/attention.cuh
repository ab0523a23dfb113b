// Attention entropy. A histogram has a quarter for each kind of interval, with a slot for each
// length. No interval has the length 0, so the very first slot holds the longest that there is.
#include "histogram.cuh"

constexpr bool NEEDS_SPREAD = false;
constexpr int KINDS = 4, NONE = -1;

// An item owns the extrema that the series arrives at by one of its RUN steps, and walks on until
// it has seen the two that follow each. Maxima and minima alternate, as a plateau counts once.
DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  each_item(job, series, group, [&](const Item& item) {
    unsigned* counts = job.counts + item.histogram * group.slots;
    int arrival = NONE, latest = NONE, earlier = NONE, longest = 0;
    bool was_rising = false;
    double here = item.v(0);
#pragma unroll 1
    for (int t = 0; item.v.has(t + 1); ++t) {
      const bool owns_next = arrival != NONE && arrival < RUN;
      if (t >= RUN && !owns_next && latest == NONE && earlier == NONE) break;
      const double next = item.v(t + 1);
      if (next == here) continue;
      const bool is_rising = next > here;
      if (arrival != NONE && is_rising != was_rising) {
        const int place = (arrival + 1 + t) / 2;
        const auto count = [&](int start, int kind) {
          if (start == NONE) return;
          atomicAdd(counts + kind * (group.slots / KINDS) + place - start, 1u);
          longest = max(longest, place - start);
        };
        count(latest, is_rising);
        count(earlier, 2 + is_rising);
        earlier = latest;
        latest = owns_next ? place : NONE;
      }
      arrival = t;
      was_rising = is_rising;
      here = next;
    }
    atomicMax(counts, unsigned(longest));
  });
}

DEVICE Real entropy(const Job& job, const Series& series) {
  const int lengths = series.part_length(0);
  return mean_over_parts(job, series, KINDS * lengths, [&](int first) {
    Real sum = 0;
#pragma unroll 1
    for (int kind = 0; kind < KINDS; ++kind) {
      sum += of_counts(job, first + kind * lengths + 1, job.counts[first]);
    }
    return sum;
  });
}

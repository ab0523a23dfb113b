// Multivariate dispersion entropy. A thread joins the channels' words at one start, and counts each
// of the `job.choices` of DIMENSION letters among them.
#include "classes.cuh"
#include "histogram.cuh"

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  // The first channel's items stand for all channels'.
#pragma unroll 1
  for (int index = thread(); index < group.items / CHANNELS; index += threads()) {
    const Item first = item_at(job, series, group, index);
    if (!first.v.has(SPAN)) continue;
    int letters[CHANNELS * DIMENSION];
#pragma unroll 1
    for (int channel = 0; channel < CHANNELS; ++channel) {
      const Cursor v = item_at(job, series, group, index + channel * (group.items / CHANNELS)).v;
      const Scores score(job, series, channel);
#pragma unroll
      for (int j = 0; j < DIMENSION; ++j) {
        letters[channel * DIMENSION + j] = class_of(job, score(v(j * DELAY)));
      }
    }
#pragma unroll 1
    for (int choice = 0; choice < job.choice_count; ++choice) {
      Symbol word = 0;
#pragma unroll
      for (int j = 0; j < DIMENSION; ++j) {
        word = word * job.classes + letters[job.choices[choice * DIMENSION + j]];
      }
      atomicAdd(job.counts + slot_of(job, group, first.histogram, word), 1u);
    }
  }
}

DEVICE Real entropy(const Job& job, const Series& series) { return mean_entropy(job, series); }

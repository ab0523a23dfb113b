// Multivariate dispersion entropy. A thread joins the channels' words at one start, and counts each
// of the `job.choices` of DIMENSION letters among them.
#include "classes.cuh"
#include "histogram.cuh"

// The joined letters, as bits. An array with a varying index would not stay in registers.
struct Letters {
  static constexpr int IN_WORD = 64 / CLASS_BITS;
  static constexpr int WORDS = (CHANNELS * DIMENSION + IN_WORD - 1) / IN_WORD;
  u64 words[WORDS] = {};

  DEVICE void set(int place, u64 letter) {
#pragma unroll
    for (int k = 0; k < WORDS; ++k) {
      words[k] |= k == place / IN_WORD ? letter << place % IN_WORD * CLASS_BITS : 0;
    }
  }

  DEVICE int operator[](int place) const {
    u64 word = words[0];
#pragma unroll
    for (int k = 1; k < WORDS; ++k) word = k == place / IN_WORD ? words[k] : word;
    return word >> place % IN_WORD * CLASS_BITS & ((1 << CLASS_BITS) - 1);
  }
};

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  // The first channel's items stand for all channels'.
#pragma unroll 1
  for (int index = thread(); index < group.items / CHANNELS; index += threads()) {
    const Item first = item_at(job, series, group, index);
    if (!first.v.has(SPAN)) continue;
    Letters letters;
#pragma unroll 1
    for (int channel = 0; channel < CHANNELS; ++channel) {
      const Cursor v = item_at(job, series, group, index + channel * (group.items / CHANNELS)).v;
      const Scores score(job, series, channel);
#pragma unroll
      for (int j = 0; j < DIMENSION; ++j) {
        letters.set(channel * DIMENSION + j, class_of(job, score(v(j * DELAY))));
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

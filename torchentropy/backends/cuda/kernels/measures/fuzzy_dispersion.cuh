// Fuzzy dispersion entropy. A vector shares a weight of 1 between VOTES words: one for each choice
// of the lower or the upper class of each sample. Nothing jumps, so a `Share` may be float32.
#include "classes.cuh"
#include "histogram.cuh"

// The words that are added at once, so that their atomics overlap.
constexpr int AT_ONCE = VOTES < 8 ? VOTES : 8;

struct Membership {
  int lower;
  Share of_upper;
};

DEVICE Membership membership(const Job& job, const Scores& score, double sample) {
  const Share place = fma(Share(job.classes), normcdf(Share(score(sample))), Share(-0.5));
  // A constant would lie between the two middle classes, and must have no entropy.
  const Share within = fmin(fmax(place, Share(0)), Share(score.factor > 0 ? job.classes - 1 : 0));
  const int lower = min(int(within), job.classes - 2);
  return {lower, within - lower};
}

DEVICE void add_vector(const Job& job, const Group& group, int histogram, const Membership* of) {
  const Share whole = power_of_two(job.weight_bits);
#pragma unroll 1
  for (int first = 0; first < VOTES; first += AT_ONCE) {
    Symbol words[AT_ONCE];
    Real weights[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
      Share weight = whole;
      words[k] = 0;
#pragma unroll
      for (int j = 0; j < DIMENSION; ++j) {
        const int bit = 1 << (DIMENSION - 1 - j);
        const bool is_upper = (bit < AT_ONCE ? k : first) & bit;
        words[k] = words[k] * job.classes + of[j].lower + is_upper;
        weight *= is_upper ? of[j].of_upper : 1 - of[j].of_upper;
      }
      weights[k] = weight;
    }
    add_weights(job, group, histogram, words, weights, 1);
  }
}

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  each_item(job, series, group, [&](const Item& item) {
    const Scores score(job, series, item.channel);
    Membership of[DIMENSION];
#pragma unroll
    for (int j = 1; j < DIMENSION; ++j) of[j] = membership(job, score, item.v((j - 1) * DELAY));
#pragma unroll 1
    for (int i = 0; i < RUN && item.v.has(i + SPAN); ++i) {
#pragma unroll
      for (int j = 1; j < DIMENSION; ++j) of[j - 1] = of[j];
      of[DIMENSION - 1] = membership(job, score, item.v(i + SPAN));
      add_vector(job, group, item.histogram, of);
    }
  });
}

DEVICE Real entropy(const Job& job, const Series& series) { return mean_entropy(job, series); }

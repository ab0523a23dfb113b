// The modified hierarchy and diversity entropy. A thread takes RUN consecutive cosines of every
// node, so the whole tree stays in its registers.
#include "cosine.cuh"
#include "load.cuh"

constexpr int NODES = 1 << LEVELS;
// A spare slot takes the doubtful cosines, which is cheaper than branching around each count.
constexpr int SLOTS = BINS + 1;
constexpr int REACH = SPAN + NODES - 1;  // from a cosine's first sample of the window to its last

// A gap after each run puts the runs of a warp in different banks.
DEVICE int padded(int t) { return t + unsigned(t) / RUN; }

// Replace the first entries of a node's ancestor by those of the ancestor at the next level. The
// halving is left out, since cosines do not depend on it.
template <class T, int SIZE> DEVICE void descend(T (&u)[SIZE], int level, int node) {
  const T sign = node >> (LEVELS - 1 - level) & 1 ? -1 : 1;
#pragma unroll
  for (int t = 0; t < SIZE; ++t) {
    if (t + (1 << level) < SIZE) u[t] = fma(sign, u[t + (1 << level)], u[t]);
  }
}

DEVICE void count_exactly(const Job& job, const Scaling& scaling, int node, int start) {
  double u[REACH + 1];
#pragma unroll
  for (int t = 0; t <= REACH; ++t) u[t] = scaling(job.window[padded(start + t)]);
#pragma unroll
  for (int level = 0; level < LEVELS; ++level) descend(u, level, node);
  const int bin = exact_bin([&](int t) { return u[t]; }, BINS);
  if (bin >= 0) atomicAdd(job.counts + node * SLOTS + bin, 1u);
}

DEVICE void count_cosines(const Job& job, const Scaling& scaling) {
  const float gain = scaling.gain;
  const double shift = scaling.low + scaling.mean;
  const float coarse_shift = shift, fine_shift = shift - coarse_shift;
  // A node adds NODES samples, each rounded twice in centring and once at each level. The last of
  // those roundings is the node's own.
  const float size = float(scaling.magnitude) + fabs(fine_shift);
  const QuickBins bins(BINS, NODES * (LEVELS + 1) * ROUNDING * size + 1e-15f);
  const int cosines = job.length - REACH;

  for (int run = thread(); run * RUN < cosines; run += threads()) {
    float samples[RUN + REACH];
#pragma unroll
    for (int t = 0; t < RUN + REACH; ++t) {
      const Real sample = job.window[run * (RUN + 1) + padded(t)];
      samples[t] = NARROW ? fma(float(sample), gain, -coarse_shift) - fine_shift : scaling(sample);
    }
    const unsigned in_window = (1u << min(cosines - run * RUN, RUN)) - 1;

    // The levels commute. With the widest taps first, the fewest entries are needed.
#pragma unroll 1
    for (int elder = 0; elder < NODES / 2; ++elder) {
      float parent[RUN + REACH];
#pragma unroll
      for (int t = 0; t < RUN + REACH; ++t) parent[t] = samples[t];
#pragma unroll
      for (int level = LEVELS - 1; level > 0; --level) descend(parent, level, elder);

      unsigned doubtful = 0;
#pragma unroll
      for (int child = 0; child < 2; ++child) {
        char* counts = reinterpret_cast<char*>(job.counts + (elder + child * NODES / 2) * SLOTS);
        const auto node = [&](int t) {
          return child ? parent[t] - parent[t + 1] : parent[t] + parent[t + 1];
        };
        // These two forms take one instruction each: an offset in bytes, and marks in a float.
        float marks = 0;
        bins.each(node, [&](int i, int bin, bool is_sure) {
          atomicAdd(reinterpret_cast<unsigned*>(counts + 4u * bin), 1u);
          if (!is_sure) marks += 1 << i;
        });
        doubtful |= unsigned(marks) << child * RUN;
      }
      for (doubtful &= in_window << RUN | in_window; doubtful; doubtful &= doubtful - 1) {
        const unsigned bit = __ffs(doubtful) - 1;
        count_exactly(job, scaling, elder + bit / RUN * NODES / 2, run * RUN + bit % RUN);
      }
    }
  }
}

DEVICE void compute(const Job& job, long long window, int channel, Real* result) {
  const auto slot = [&](int t) -> Real& { return job.window[padded(t)]; };
  // Cosines that reach past the end are of NaN, so they are doubtful, and are then dropped.
  if (thread() < RUN) slot(job.length + thread()) = not_a_number();
  for (int i = thread(); i < NODES * SLOTS; i += threads()) job.counts[i] = 0;
  const Scaling scaling = load(job, window, channel, job.center, slot);
  if (scaling.finite && scaling.magnitude > 0) count_cosines(job, scaling);
  __syncthreads();

  for (int node = warp(); node < NODES; node += warps()) {
    const unsigned* counts = job.counts + node * SLOTS;
    const Real entropy = warp_entropy<false>([&](int bin) { return counts[bin]; }, BINS);
    if (lane() == 0) result[node] = scaling.finite ? entropy / Real(job.divisor) : not_a_number();
  }
}

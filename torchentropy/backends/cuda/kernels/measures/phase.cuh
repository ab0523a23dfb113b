// Phase entropy. A pair of steps adds its angle, in turns, to its sector, unless it is on an edge.
#include "histogram.cuh"

constexpr bool NEEDS_SPREAD = false;

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  const Real margin = job.margin * series.unit() * power_of_two(series.doublings);
  each_item(job, series, group, [&](const Item& item) {
    Symbol sectors[RUN];
    Real weights[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const double middle = item.v(i + DELAY);
      const Real across = middle - item.v(i), up = item.v(i + SPAN) - middle;
      const Real angle = atan2(up, across) * Real(0.15915494309189535);
      const Real turns = angle < 0 ? angle + 1 : angle, place = turns * job.symbols;
      const Real clearance = fabs(place - rint(place)) / job.symbols - Real(job.edge_width);
      const bool counts = item.v.has(i + SPAN) && clearance * fmax(fabs(across), fabs(up)) > margin;
      sectors[i] = counts ? min(int(place), job.symbols - 1) : 0;
      weights[i] = counts ? turns : 0;
    }
    add_weights(job, group, item.histogram, sectors, weights, power_of_two(job.weight_bits));
  });
}

DEVICE Real entropy(const Job& job, const Series& series) { return mean_entropy(job, series); }

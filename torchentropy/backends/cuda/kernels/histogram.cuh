// Entropies of histograms. The measure's file defines SPAN, `encode` (-1 for a vector to leave
// out) and, if WEIGHTED, `weigh`. Counts and weights are integers, which add up to the same bits in
// any order. If HASHED, there are too many symbols for a slot each, and they claim slots as they come.

constexpr u64 VACANT = ~0ull;

// Some consecutive parts of a series, each with a histogram unless the offsets are pooled.
struct Group {
  int first_part, parts, histograms, slots;
};

// Call `visit(histogram, channel, cursor)` for each run of RUN vectors. Neighbouring threads take
// neighbouring parts, whose entries lie side by side.
template <class Visit>
DEVICE void each_run(const Job& job, const Series& series, const Group& group, Visit visit) {
  const unsigned runs = (series.part_length(group.first_part) - SPAN + RUN - 1) / RUN;
  const unsigned parts = group.parts;
#pragma unroll 1
  for (unsigned item = thread(); item < job.joined * runs * parts; item += threads()) {
    const int part = item % parts, run = item / parts % runs, channel = item / parts / runs;
    const Cursor v(job, series, channel, group.first_part + part + run * RUN * series.scale);
    visit(job.pool_offsets ? 0 : part, channel, v);
  }
}

DEVICE int slot_of(const Job& job, const Group& group, int histogram, Symbol symbol) {
  const int first = histogram * group.slots;
#if HASHED
  for (unsigned tried = u64(symbol) * 0x9e3779b97f4a7c15ull >> 32;; ++tried) {
    const int slot = first + (tried & (group.slots - 1));
    const u64 owner = atomicCAS(job.owners + slot, VACANT, u64(symbol));
    if (owner == VACANT || owner == u64(symbol)) return slot;
  }
#else
  return first + symbol;
#endif
}

#if WEIGHTED
// Shared memory has no native 64-bit addition, so the upper word is kept apart and rarely touched.
DEVICE void add_weight(const Job& job, int slot, Real weight) {
  const u64 amount = NARROW ? __float2uint_rn(weight) : u64(weight);
  const unsigned before = atomicAdd(job.counts + slot, unsigned(amount));
  const unsigned carry = (before + amount) >> 32;
  if (carry) atomicAdd(job.carries + slot, carry);
}

DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  // Each histogram gets its own unit of weight: one offset may be all but silent.
  each_run(job, series, group, [&](int histogram, int, Cursor v) {
    Real largest = 0;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const Real weight = weigh(job, v, i);
      largest = fmax(largest, v.has(i + SPAN) ? weight : 0);
    }
    atomicMax(job.exponents + histogram, exponent(largest));
  });
  __syncthreads();
  each_run(job, series, group, [&](int histogram, int channel, Cursor v) {
    const Real gain = power_of_two(job.weight_bits - job.exponents[histogram]);
    Symbol symbols[RUN];
    Real weights[RUN];
    encode(job, series, channel, v, symbols);
#pragma unroll
    for (int i = 0; i < RUN; ++i) weights[i] = weigh(job, v, i) * gain;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (v.has(i + SPAN)) add_weight(job, slot_of(job, group, histogram, symbols[i]), weights[i]);
    }
  });
}

DEVICE u64 count_in(const Job& job, int slot) {
  return u64(job.carries[slot]) << 32 | job.counts[slot];
}
#else
DEVICE void tally(const Job& job, const Series& series, const Group& group) {
  each_run(job, series, group, [&](int histogram, int channel, Cursor v) {
    Symbol symbols[RUN];
    encode(job, series, channel, v, symbols);
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (v.has(i + SPAN) && symbols[i] >= 0) {
        atomicAdd(job.counts + slot_of(job, group, histogram, symbols[i]), 1u);
      }
    }
  });
}

DEVICE unsigned count_in(const Job& job, int slot) { return job.counts[slot]; }
#endif

DEVICE void clear(const Job& job, const Group& group) {
#pragma unroll 1
  for (int slot = thread(); slot < group.histograms * group.slots; slot += threads()) {
    job.counts[slot] = 0;
    if (WEIGHTED) job.carries[slot] = 0;
    if (HASHED) job.owners[slot] = VACANT;
  }
  // The least exponent keeps the gain of the weights within range.
  if (WEIGHTED && thread() < group.histograms) job.exponents[thread()] = NARROW ? -90 : -950;
}

// The mean of the parts' entropies, or one entropy of them all if the offsets are pooled.
DEVICE Real entropy(const Job& job, const Series& series) {
  const int entries = job.joined * (job.pool_offsets ? series.length : series.part_length(0));
  const int slots = HASHED ? 1 << (32 - __clz(entries + entries / 2)) : job.symbols;
  const int at_once = job.pool_offsets ? series.parts : min(job.slots / slots, 32);
  double sum = 0;
  for (int first = 0; first < series.parts; first += at_once) {
    const int parts = min(at_once, series.parts - first);
    const Group group = {first, parts, job.pool_offsets ? 1 : parts, slots};
    clear(job, group);
    __syncthreads();
    tally(job, series, group);
    __syncthreads();
    for (int histogram = warp(); histogram < group.histograms; histogram += warps()) {
      const auto count = [&](int slot) { return count_in(job, histogram * slots + slot); };
      const Real value = warp_entropy<HASHED>(count, slots);
      if (lane() == 0) job.entropies[histogram] = value;
    }
    __syncthreads();
    if (warp() == 0) sum += warp_sum(lane() < group.histograms ? job.entropies[lane()] : 0);
  }
  return Real(sum) / Real(job.divisor * (job.pool_offsets ? 1 : series.parts));
}

// Entropies of histograms. The measure's file defines SPAN, `encode` (-1 for a vector to leave
// out) and, if WEIGHTED, `weigh`. Counts and weights are integers, which add up to the same bits in
// any order. If HASHED, the symbols are too many for a slot each, and claim slots as they come.

constexpr u64 VACANT = ~0ull;

// Some consecutive parts of a series, each with a histogram unless the offsets are pooled. The work
// is cut into items of RUN vectors.
struct Group {
  int first_part;
  unsigned parts, runs;
  int items, histograms, slots;
};

struct Item {
  int histogram, channel;
  Cursor v;
};

// Neighbouring items are of neighbouring parts, whose entries lie side by side.
DEVICE Item item_at(const Job& job, const Series& series, const Group& group, unsigned index) {
  const int part = index % group.parts, run = index / group.parts % group.runs;
  const int channel = index / group.parts / group.runs;
  const int entry = group.first_part + part + run * RUN * series.scale;
  return {job.pool_offsets ? 0 : part, channel, Cursor(job, series, channel, entry)};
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

// Shared memory has no native 64-bit addition, so the upper words are kept apart. In float32 they
// are rarely touched.
DEVICE void add_votes(const Job& job, const Group& group, const Votes& votes) {
  const Real gain = power_of_two(job.weight_bits - job.exponents[votes.histogram]);
  int slots[RUN];
  u64 sums[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    sums[i] = NARROW ? __float2uint_rn(votes.weights[i] * gain) : u64(votes.weights[i] * gain);
    if (HASHED && sums[i] == 0) continue;
    slots[i] = slot_of(job, group, votes.histogram, votes.symbols[i]);
    sums[i] += atomicAdd(job.counts + slots[i], unsigned(sums[i]));
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    if (sums[i] >> 32) atomicAdd(job.carries + slots[i], unsigned(sums[i] >> 32));
  }
}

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
    for (int i = 0; i < RUN; ++i) largest = fmax(largest, votes.weights[i]);
    atomicMax(job.exponents + votes.histogram, exponent(largest));
  }
  __syncthreads();
#pragma unroll 1
  for (index = thread(); index < group.items; index += threads()) {
    if (index != thread()) votes = votes_of(job, series, group, index);
    add_votes(job, group, votes);
  }
}

DEVICE u64 count_in(const Job& job, int slot) {
  return u64(job.carries[slot]) << 32 | job.counts[slot];
}
#else
DEVICE void tally(const Job& job, const Series& series, const Group& group) {
#pragma unroll 1
  for (int index = thread(); index < group.items; index += threads()) {
    const Item item = item_at(job, series, group, index);
    Symbol symbols[RUN];
    encode(job, series, item.channel, item.v, symbols);
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (item.v.has(i + SPAN) && symbols[i] >= 0) {
        atomicAdd(job.counts + slot_of(job, group, item.histogram, symbols[i]), 1u);
      }
    }
  }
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
    const unsigned parts = min(at_once, series.parts - first);
    const unsigned runs = (series.part_length(first) - SPAN + RUN - 1) / RUN;
    const int items = job.joined * runs * parts, histograms = job.pool_offsets ? 1 : parts;
    const Group group = {first, parts, runs, items, histograms, slots};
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

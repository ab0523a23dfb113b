// Histograms of a series' parts. Counts and weights are integers, which add up to the same bits in
// any order. If HASHED, the symbols are too many for a slot each, and claim slots as they come.
//
// A vector's last sample lies SPAN entries after its first. RUN is above 1 only when DELAY is 1.
#include "series.cuh"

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
  const int start = group.first_part + part, longest = series.part_length(group.first_part);
  const int length = longest - (start + (longest - 1) * series.stride >= series.length);
  const Cursor v(job, series, channel, start + run * RUN * series.stride, length - run * RUN);
  return {job.pool_offsets ? 0 : part, channel, v};
}

template <class Visit>
DEVICE void each_item(const Job& job, const Series& series, const Group& group, Visit visit) {
#pragma unroll 1
  for (int index = thread(); index < group.items; index += threads()) {
    visit(item_at(job, series, group, index));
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

// For WIDE_COUNTS. Shared memory has no native 64-bit addition, so the upper words are kept apart.
// In float32 they are rarely touched.
template <int COUNT>
DEVICE void add_weights(const Job& job, const Group& group, int histogram,
                        const Symbol (&symbols)[COUNT], const Real (&weights)[COUNT], Real gain) {
  const int first = histogram * group.slots;
  unsigned *counts = job.counts + first, *carries = job.carries + first;
  int slots[COUNT];
  u64 amounts[COUNT];
  unsigned before[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    amounts[i] = NARROW ? __float2uint_rn(weights[i] * gain) : u64(weights[i] * gain);
    before[i] = 0;
    if (HASHED && amounts[i] == 0) continue;
    slots[i] = slot_of(job, group, histogram, symbols[i]) - first;
    before[i] = atomicAdd(counts + slots[i], unsigned(amounts[i]));
  }
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    const unsigned upper = amounts[i] >> 32;
    const bool wrapped = before[i] > ~unsigned(amounts[i]);
    if (upper || wrapped) atomicAdd(carries + slots[i], upper + wrapped);
  }
}

DEVICE void clear(const Job& job, const Group& group) {
#pragma unroll 1
  for (int slot = thread(); slot < group.histograms * group.slots; slot += threads()) {
    job.counts[slot] = 0;
    if (WIDE_COUNTS) job.carries[slot] = 0;
    if (HASHED) job.owners[slot] = VACANT;
  }
  // The least exponent keeps the gain of the weights within range.
  if (WEIGHTED && thread() < group.histograms) job.exponents[thread()] = NARROW ? -90 : -950;
}

#ifdef FORM
// Rényi's, Tsallis's or the reverse entropy of `count(0)` to `count(slots - 1)`, by one warp. The
// terms are added as integers, since the order of hashed slots differs from run to run.
template <class Count> DEVICE Real warp_power_sum(const Job& job, Count count, int slots) {
  constexpr double STEPS = 1u << 31;
  u64 whole = 0, top = 0, coarse = 0, fine = 0;
#pragma unroll 1
  for (int slot = lane(); slot < slots; slot += 32) {
    whole += count(slot);
    top = max(top, u64(count(slot)));
  }
  whole = warp_sum(whole);
  for (int apart = 16; apart > 0; apart /= 2) top = max(top, from_partner(top, apart));
#pragma unroll 1
  for (int slot = lane(); slot < slots; slot += 32) {
    if (count(slot) == 0) continue;
    // Beside the commonest symbol, no power is too high for the sum to underflow.
    const double ratio = double(count(slot)) / double(top);
    const double term = STEPS * (job.power == 2 ? ratio * ratio : exp(job.power * log(ratio)));
    coarse += u64(term);
    fine += u64((term - double(u64(term))) * STEPS);
  }
  const double sum = (double(warp_sum(coarse)) + double(warp_sum(fine)) / STEPS) / STEPS;
  const double logarithm = top ? log(sum) + job.power * log(double(top) / double(whole)) : 0;
  if (FORM == REVERSE) return fabs(exp(logarithm) - job.even_share);
  return fabs((FORM == RENYI ? logarithm : expm1(logarithm)) / (1 - job.power));
}
#endif

// The entropy of the histogram whose slots begin at `first`, by one warp. With no FORM, Shannon's.
DEVICE Real of_counts(const Job& job, int first, int slots) {
  const auto count = [&](int slot) {
    if constexpr (WIDE_COUNTS) {
      return u64(job.carries[first + slot]) << 32 | job.counts[first + slot];
    } else {
      return job.counts[first + slot];
    }
  };
#ifdef FORM
  return warp_power_sum(job, count, slots);
#else
  return warp_entropy<HASHED>(count, slots);
#endif
}

// Defined by the file that includes this one: fill the group's cleared histograms.
DEVICE void tally(const Job& job, const Series& series, const Group& group);

// The mean of the parts' entropies, or one entropy of them all if the offsets are pooled. A
// whole warp calls `reduce(first)` for the entropy of the histogram whose slots begin there.
template <class Reduce>
DEVICE Real mean_over_parts(const Job& job, const Series& series, int slots, Reduce reduce) {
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
      const Real value = reduce(histogram * slots);
      if (lane() == 0) job.entropies[histogram] = value;
    }
    __syncthreads();
    if (warp() == 0) sum += warp_sum(lane() < group.histograms ? job.entropies[lane()] : 0);
  }
  return Real(sum) / Real(job.divisor * (job.pool_offsets ? 1 : series.parts));
}

DEVICE Real mean_entropy(const Job& job, const Series& series) {
  const int entries = job.joined * (job.pool_offsets ? series.length : series.part_length(0));
  const int slots = HASHED ? 1 << (32 - __clz(VOTES * entries + VOTES * entries / 2)) : job.symbols;
  return mean_over_parts(job, series, slots, [&](int at) { return of_counts(job, at, slots); });
}

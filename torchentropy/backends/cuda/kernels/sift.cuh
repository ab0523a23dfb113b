// One sifting pass: h loses the mean of its two envelopes, which are solved side by side.

// A knot's equation, with a unit diagonal, and later its piece of the spline.
struct __align__(16) Knot {
  Real lower, upper, right, value;
};
struct __align__(16) Piece {
  Real cubic, square, linear, value;
};

DEVICE float quotient(float a, float b) { return __fdividef(a, b); }
DEVICE double quotient(double a, double b) { return a / b; }

// The upper envelope's knots come first, and then the lower one's.
struct Counts {
  int upper, lower;
};

// A thread's own stretch of h. Stretches are odd in length, which avoids bank conflicts.
struct Stretch {
  int begin, end;
};

// Call `visit(t, h[t], is_upper_knot, is_lower_knot)` along a stretch. The ends are knots of both.
template <class Visit> DEVICE void each_sample(const Job& job, Stretch own, Visit visit) {
  if (own.begin >= own.end) return;
  const int last = job.length - 1;
  Real before = job.sifted[max(own.begin - 1, 0)], here = job.sifted[own.begin];
#pragma unroll 1
  for (int t = own.begin; t < own.end; ++t) {
    const Real after = job.sifted[min(t + 1, last)];
    const bool is_end = (t == 0) | (t == last);
    visit(t, here, is_end | (here >= fmax(before, after)), is_end | (here <= fmin(before, after)));
    before = here;
    here = after;
  }
}

DEVICE u64 running_sum(u64 value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const u64 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

// Count the knots before each thread's stretch, and in all.
DEVICE void count_knots(const Job& job, Stretch own, Counts& before, Counts& total) {
  unsigned upper = 0, lower = 0;
  each_sample(job, own, [&](int, Real, bool is_upper, bool is_lower) {
    upper += is_upper;
    lower += is_lower;
  });
  u64* partial = reinterpret_cast<u64*>(shared);
  const u64 both = u64(lower) << 32 | upper, in_warp = running_sum(both);
  if (lane() == 31) partial[warp()] = in_warp;
  __syncthreads();
  const u64 of_warp = lane() < warps() ? partial[lane()] : 0, to_warp = running_sum(of_warp);
  const u64 earlier = __shfl_sync(ALL_LANES, to_warp - of_warp, warp()) + in_warp - both;
  const u64 all = __shfl_sync(ALL_LANES, to_warp, 31);
  before = {int(unsigned(earlier)), int(earlier >> 32)};
  total = {int(unsigned(all)), int(all >> 32)};
}

// The knots of one envelope, from `first` to `last`.
struct Envelope {
  const int* times;
  int first, last;

  DEVICE Envelope(const int* times, Counts total, int k)
      : times(times),
        first(k < total.upper ? 0 : total.upper),
        last(total.upper - 1 + (k < total.upper ? 0 : total.lower)) {}

  DEVICE bool is_end(int k) const { return (k == first) | (k == last); }
  DEVICE bool has_two_inside() const { return last - first >= 3; }
  DEVICE int inward(int end) const { return end == first ? 1 : -1; }

  // The line through `at` of the two inner knots nearest to an end, at that end.
  template <class At> DEVICE Real line_to(int end, At at) const {
    const int near = end + inward(end), far = near + inward(end);
    const Real ratio = quotient(Real(times[end] - times[near]), Real(times[near] - times[far]));
    return fma(at(near) - at(far), ratio, at(near));
  }

  // Wu and Huang's rule: an end lies no further in than the line through the nearest extrema.
  DEVICE Real value(const Knot* knots, int k) const {
    const Real own = knots[k].value;
    if (!is_end(k) || !has_two_inside()) return own;
    const Real line = line_to(k, [&](int inner) { return knots[inner].value; });
    return first == 0 ? fmax(own, line) : fmin(own, line);
  }

  // Not-a-knot ends are folded into the outermost equations, which keeps the system tridiagonal.
  DEVICE Knot equation(const Knot* knots, int k) const {
    const Real here = value(knots, k);
    if (is_end(k)) return {0, 0, 0, here};
    const Real before = times[k] - times[k - 1], after = times[k + 1] - times[k];
    const Real turn = quotient(value(knots, k + 1) - here, after) -
                      quotient(here - value(knots, k - 1), before);
    const Real half_inverse = quotient(Real(0.5), before + after), right = 6 * turn * half_inverse;
    if (!has_two_inside()) return {0, 0, right * (Real(2) / 3), here};
    if (k != first + 1 && k != last - 1) {
      return {before * half_inverse, after * half_inverse, right, here};
    }
    const bool is_first = k == first + 1;
    const Real outer = is_first ? before : after, inner = is_first ? after : before;
    const Real inverse = quotient(Real(1), outer + 2 * inner), link = (inner - outer) * inverse;
    return {is_first ? 0 : link, is_first ? link : 0, 2 * right * inner * inverse, here};
  }

  DEVICE Real bend(const Knot* solved, int k) const {
    if (!is_end(k)) return solved[k].right;
    if (!has_two_inside()) return solved[k + inward(k)].right;
    return line_to(k, [&](int inner) { return solved[inner].right; });
  }

  DEVICE Piece piece(const Knot* solved, int k) const {
    const Real here = solved[k].value;
    if (k == last) return {0, 0, 0, here};
    const Real width = times[k + 1] - times[k], inverse = quotient(Real(1), width);
    const Real left = bend(solved, k), right = bend(solved, k + 1), sixth = Real(1) / 6;
    const Real linear = (solved[k + 1].value - here) * inverse - width * (2 * left + right) * sixth;
    return {(right - left) * inverse * sixth, left / 2, linear, here};
  }
};

// One step of parallel cyclic reduction. An equation's link past its envelope's ends is zero.
DEVICE Knot reduce(const Knot* knots, int count, int k, int reach) {
  const Knot own = knots[k], above = knots[max(k - reach, 0)];
  const Knot below = knots[min(k + reach, count - 1)];
  const Real diagonal = fma(-own.upper, below.lower, fma(-own.lower, above.upper, Real(1)));
  const Real right = fma(-own.upper, below.right, fma(-own.lower, above.right, own.right));
  const Real inverse = quotient(Real(1), diagonal);
  return {-own.lower * above.lower * inverse, -own.upper * below.upper * inverse, right * inverse,
          own.value};
}

// `room` has space for two equations and a time for each knot.
DEVICE void subtract_envelopes(const Job& job, Stretch own, Counts before, Counts total, void* room) {
  const int count = total.upper + total.lower;
  Knot *current = static_cast<Knot*>(room), *spare = current + count;
  int* times = reinterpret_cast<int*>(spare + count);

  int upper = before.upper, lower = total.upper + before.lower;
  each_sample(job, own, [&](int t, Real value, bool is_upper, bool is_lower) {
    if (is_upper) times[upper] = t, spare[upper++].value = value;
    if (is_lower) times[lower] = t, spare[lower++].value = value;
  });
  __syncthreads();
#pragma unroll 1
  for (int k = thread(); k < count; k += threads()) {
    current[k] = Envelope(times, total, k).equation(spare, k);
  }
  __syncthreads();

  // The links shrink at least as fast as 2^-(2^steps), so a few steps reach the rounding.
  const int furthest = min(max(total.upper, total.lower) - 2, NARROW ? 32 : 64);
#pragma unroll 1
  for (int reach = 1; reach < furthest; reach *= 2) {
#pragma unroll 1
    for (int k = thread(); k < count; k += threads()) spare[k] = reduce(current, count, k, reach);
    Knot* reduced = spare;
    spare = current;
    current = reduced;
    __syncthreads();
  }
  Piece* pieces = reinterpret_cast<Piece*>(spare);
#pragma unroll 1
  for (int k = thread(); k < count; k += threads()) {
    pieces[k] = Envelope(times, total, k).piece(current, k);
  }
  __syncthreads();

  const auto height = [&](int& k, int t) {
    k += times[k + 1] == t;
    const Piece piece = pieces[k];
    const Real elapsed = t - times[k];
    return fma(fma(fma(piece.cubic, elapsed, piece.square), elapsed, piece.linear), elapsed,
               piece.value);
  };
  upper = before.upper - 1, lower = total.upper + before.lower - 1;
#pragma unroll 1
  for (int t = own.begin; t < own.end; ++t) {
    job.sifted[t] = fma(Real(-0.5), height(upper, t) + height(lower, t), job.sifted[t]);
  }
  __syncthreads();
}

DEVICE void sift(const Job& job) {
  const Stretch own = {thread() * job.stretch, min((thread() + 1) * job.stretch, job.length)};
  Counts before, total;
  count_knots(job, own, before, total);
  // Only plateaus and long series overflow. Two calls let the compiler see which memory each uses.
  if (total.upper + total.lower <= job.knots_on_chip) {
    subtract_envelopes(job, own, before, total, job.knots);
  } else {
    subtract_envelopes(job, own, before, total, job.overflow);
  }
}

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

// A thread takes STRETCH consecutive samples at a time, an odd number that avoids bank conflicts.
// Bit i of a mask is set if sample i of the stretch is a knot.
struct __align__(16) Stretch {
  unsigned upper_mask, lower_mask;
  Counts before;
};

DEVICE Stretch* stretches(const Job& job) { return reinterpret_cast<Stretch*>(job.stretches); }

// Both ends are knots of both envelopes. What lies past the end is padding, and is masked out.
DEVICE Stretch find_knots(const Job& job, int begin) {
  if (begin >= job.length) return {};
  const Real* h = job.sifted + begin;
  unsigned upper = 0, lower = 0;
#pragma unroll
  for (int i = 0; i < STRETCH; ++i) {
    const Real before = h[i ? i - 1 : -min(begin, 1)], after = h[i + 1];
    if (h[i] >= before && h[i] >= after) upper |= 1u << i;
    if (h[i] <= before && h[i] <= after) lower |= 1u << i;
  }
  const unsigned last = 1u << min(job.length - 1 - begin, STRETCH);
  const unsigned ends = last | (begin == 0), inside = (2 * last - 1) & ((1u << STRETCH) - 1);
  return {(upper | ends) & inside, (lower | ends) & inside};
}

DEVICE unsigned running_sum(unsigned value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

// Fill `job.stretches`, and count the knots. Within a round, both counts share one word.
DEVICE Counts mark_knots(const Job& job) {
  unsigned* partial = reinterpret_cast<unsigned*>(shared);
  Counts total = {0, 0};
#pragma unroll 1
  for (int first = 0; first < job.stretch_count; first += threads()) {
    Stretch own = find_knots(job, (first + thread()) * STRETCH);
    const unsigned both = __popc(own.lower_mask) << 16 | __popc(own.upper_mask);
    const unsigned in_warp = running_sum(both);
    if (first) __syncthreads();
    if (lane() == 31) partial[warp()] = in_warp;
    __syncthreads();
    const unsigned of_warp = lane() < warps() ? partial[lane()] : 0, to_warp = running_sum(of_warp);
    const unsigned before = __shfl_sync(ALL_LANES, to_warp - of_warp, warp()) + in_warp - both;
    const unsigned all = __shfl_sync(ALL_LANES, to_warp, 31);
    own.before = {total.upper + int(before & 0xffff), total.lower + int(before >> 16)};
    total = {total.upper + int(all & 0xffff), total.lower + int(all >> 16)};
    if (first + thread() < job.stretch_count) stretches(job)[first + thread()] = own;
  }
  return total;
}

// Call `visit(begin, stretch)` for the stretches that this thread marked.
template <class Visit> DEVICE void each_stretch(const Job& job, Visit visit) {
#pragma unroll 1
  for (int i = thread(); i < job.stretch_count; i += threads()) {
    visit(i * STRETCH, stretches(job)[i]);
  }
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

// An envelope's heights along a stretch, one for each call.
struct Walk {
  const Piece* next;
  Piece piece;
  Real elapsed;

  // `first_knot` is the first that lies in the stretch or beyond it.
  DEVICE Walk(const Piece* pieces, const int* times, int first_knot, int begin)
      : next(pieces + first_knot),
        piece(pieces[max(first_knot - 1, 0)]),
        elapsed(begin - 1 - times[max(first_knot - 1, 0)]) {}

  DEVICE Real operator()(bool is_knot) {
    if (is_knot) piece = *next++;
    elapsed = is_knot ? 0 : elapsed + 1;
    const Real slope = fma(fma(piece.cubic, elapsed, piece.square), elapsed, piece.linear);
    return fma(slope, elapsed, piece.value);
  }
};

// `room` has space for two equations and a time for each knot.
DEVICE void subtract_envelopes(const Job& job, Counts total, void* room) {
  const int count = total.upper + total.lower;
  Knot *current = static_cast<Knot*>(room), *spare = current + count;
  int* times = reinterpret_cast<int*>(spare + count);

  each_stretch(job, [&](int begin, Stretch own) {
    const auto list = [&](unsigned mask, int k) {
#pragma unroll 1
      for (; mask; mask &= mask - 1, ++k) {
        const int t = begin + __ffs(mask) - 1;
        spare[k].value = job.sifted[t];
        times[k] = t;
      }
    };
    list(own.upper_mask, own.before.upper);
    list(own.lower_mask, own.before.lower + total.upper);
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

  each_stretch(job, [&](int begin, Stretch own) {
    Walk upper(pieces, times, own.before.upper, begin);
    Walk lower(pieces, times, own.before.lower + total.upper, begin);
    Real* h = job.sifted + begin;
#pragma unroll
    for (int i = 0; i < STRETCH; ++i) {
      h[i] = fma(Real(-0.5), upper(own.upper_mask >> i & 1) + lower(own.lower_mask >> i & 1), h[i]);
    }
  });
  __syncthreads();
}

DEVICE void sift(const Job& job) {
  const Counts total = mark_knots(job);
  // Only plateaus and long series overflow. Two calls let the compiler see which memory each uses.
  if (total.upper + total.lower <= job.knots_on_chip) {
    subtract_envelopes(job, total, job.knots);
  } else {
    subtract_envelopes(job, total, job.overflow);
  }
}

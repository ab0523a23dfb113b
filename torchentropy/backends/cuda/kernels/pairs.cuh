// Sample, fuzzy, multivariate sample and approximate entropy. A thread holds one template in
// registers and passes over the others, in the precision of the input.

constexpr bool NEEDS_SPREAD = true;
constexpr int SHORT = CHANNELS * DIMENSION, LONG = SHORT + 1;

template <class T> struct Matches {
  T shorter, longer;
  DEVICE Matches operator+(Matches other) const {
    return {shorter + other.shorter, longer + other.longer};
  }
};

template <class T> DEVICE Matches<T> from_partner(Matches<T> value, int distance) {
  return {from_partner(value.shorter, distance), from_partner(value.longer, distance)};
}

// Copy a part to `job.staged`, in units that bring the radius near 1, and return that radius. Each
// channel is measured from its own origin, so that an offset costs no precision.
DEVICE Real stage(const Job& job, const Series& series, int part, int length) {
  double radius = job.reach;
  for (int channel = 0; channel < CHANNELS; ++channel) {
    const Cursor v(job, series, channel, part);
    const double spread = job.spreads[channel] * series.unit(), first = v(0);
    double factor = spread > 0 ? 1 / spread : 0;
    if (job.absolute) {
      // Undo the channel's gain, exactly. The view left out its divisions, so the radius grows.
      factor = unit_gain(job.reach) / job.gains[channel];
      radius = job.reach * unit_gain(job.reach) * series.unit() * (1 << job.levels);
    } else if (CHANNELS == 1 && spread > 0) {
      // An exact factor keeps a distance that equals the radius equal to it.
      factor = unit_gain(radius * spread);
      radius *= spread * factor;
    }
    for (int t = thread(); t < length; t += threads()) {
      job.staged[channel * length + t] = (v(t) - first) * factor;
    }
    if (thread() == 0) job.origins[channel] = first * factor;
  }
  __syncthreads();
  return radius;
}

#if APPROXIMATE
DEVICE double mean_log_share(const Job& job, int length, int dimension, Real radius) {
  const int templates = length - (dimension - 1) * DELAY;
  double sum = 0;
  for (int i = thread(); i < templates; i += threads()) {
    Real own[LONG];
#pragma unroll
    for (int k = 0; k < LONG; ++k) own[k] = k < dimension ? job.staged[i + k * DELAY] : 0;
    int matches = 0;
#pragma unroll 8
    for (int j = 0; j < templates; ++j) {
      bool close = true;
#pragma unroll
      for (int k = 0; k < dimension; ++k) {
        close &= fabs(own[k] - job.staged[j + k * DELAY]) <= radius;
      }
      matches += close;
    }
    sum += log(Real(matches) / Real(templates));
  }
  return block_sum(sum) / templates;
}

DEVICE Real entropy(const Job& job, const Series& series) {
  double sum = 0;
  for (int part = 0; part < series.parts; ++part) {
    const int length = series.part_length(part);
    const Real radius = stage(job, series, part, length);
    sum += mean_log_share(job, length, SHORT, radius);
    sum -= mean_log_share(job, length, LONG, radius);
  }
  return sum / series.parts;
}
#else

// Where sample k of a template comes from, if the `extended` channel's block has one more sample.
DEVICE int channel_of(int k, int extended) {
  return k > (extended + 1) * DIMENSION ? (k - 1) / DIMENSION : min(k / DIMENSION, extended);
}

DEVICE int place(int k, int extended, int length) {
  const int channel = channel_of(k, extended);
  return channel * length + (k - channel * DIMENSION - (channel > extended)) * DELAY;
}

// Sum `compare(gaps)` over the pairs of longer templates, with each channel extended in turn. With
// the last one extended, the first SHORT samples are the shorter template.
template <class T, class Compare>
DEVICE Matches<double> sum_over_pairs(const Job& job, int length, Compare compare) {
  const int starts = length - DIMENSION * DELAY;
  Matches<double> sum = {0, 0};
  for (int item = thread(); item < CHANNELS * starts; item += threads()) {
    const int extended = CHANNELS == 1 ? 0 : item / starts, i = item - extended * starts;
    for (int other = extended; other < CHANNELS; ++other) {
      Real own[LONG];
#pragma unroll
      for (int k = 0; k < LONG; ++k) {
        const Real shift = job.origins[channel_of(k, extended)] - job.origins[channel_of(k, other)];
        own[k] = job.staged[i + place(k, extended, length)] + shift;
      }
      Matches<T> found = {0, 0};
#pragma unroll 4
      for (int j = other == extended ? i + 1 : 0; j < starts; ++j) {
        Real gaps[LONG];
#pragma unroll
        for (int k = 0; k < LONG; ++k) gaps[k] = own[k] - job.staged[j + place(k, other, length)];
        found = found + compare(gaps);
      }
      if (extended == CHANNELS - 1) sum.shorter += found.shorter;
      sum.longer += found.longer;
    }
  }
  return block_sum(sum);
}

#if FUZZY
DEVICE float decay(float x) { return __expf(-x); }
DEVICE double decay(double x) { return exp(-x); }

template <class T, int SIZE> DEVICE T similarity(const Real (&gaps)[LONG], Real inverse_radius) {
  Real sum = gaps[0], low = gaps[0], high = gaps[0];
#pragma unroll
  for (int k = 1; k < SIZE; ++k) {
    sum += gaps[k];
    low = fmin(low, gaps[k]);
    high = fmax(high, gaps[k]);
  }
  const Real mean = sum * (Real(1) / SIZE);
  const T distance = fmax(high - mean, mean - low) * inverse_radius;
  return decay(distance * distance);
}

template <class T> DEVICE Matches<double> similarities(const Job& job, int length, Real radius) {
  const Real inverse = 1 / radius;
  return sum_over_pairs<T>(job, length, [&](const Real(&gaps)[LONG]) {
    return Matches<T>{similarity<T, SHORT>(gaps, inverse), similarity<T, LONG>(gaps, inverse)};
  });
}

DEVICE Matches<double> matches(const Job& job, int length, Real radius) {
  const Matches<double> found = similarities<Real>(job, length, radius);
  // If no two templates are alike, the similarities underflow in float32 long before float64.
  const bool underflows = NARROW && fmin(found.shorter, found.longer) < 1e-20;
  return underflows ? similarities<double>(job, length, radius) : found;
}
#else
DEVICE Matches<double> matches(const Job& job, int length, Real radius) {
  return sum_over_pairs<int>(job, length, [&](const Real(&gaps)[LONG]) {
    bool close = true;
#pragma unroll
    for (int k = 0; k < SHORT; ++k) close &= fabs(gaps[k]) <= radius;
    return Matches<int>{close, close & (fabs(gaps[SHORT]) <= radius)};
  });
}
#endif

DEVICE Real entropy(const Job& job, const Series& series) {
  Matches<double> found = {0, 0}, pairs = {0, 0};
  double sum = 0;
  for (int part = 0; part < series.parts; ++part) {
    const int length = series.part_length(part);
    const double starts = length - DIMENSION * DELAY, all = CHANNELS * starts;
    found = found + matches(job, length, stage(job, series, part, length));
    pairs = pairs + Matches<double>{starts * (starts - 1), all * (all - 1)};
    if (job.pool_offsets && part + 1 < series.parts) continue;
    if (thread() == 0) {
      const double ratio = log(found.shorter) - log(found.longer * (pairs.shorter / pairs.longer));
      sum += found.shorter > 0 ? ratio : not_a_number();
    }
    found = pairs = {0, 0};
  }
  return job.pool_offsets ? sum : sum / series.parts;
}
#endif

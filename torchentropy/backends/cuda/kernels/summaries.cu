// Spectra and time statistics of each channel of a window. All is float64, since the rounding of a
// float32 transform would show in the logarithm of any band far below the strongest.
#include "load.cuh"
#include "segment_fourier.cuh"

// A row of `job.summaries`. Those with the same segments are adjacent, and share the transforms
// of the first, which has the most bins.
struct Summary {
  int kind, columns, segment, hop, reach, bins, first_column;
};

// A gap after every 64 samples puts neighbouring segments in different banks.
DEVICE double& sample_at(const Job& job, unsigned t) { return job.window[t + t / 64]; }

// What is known of a channel once `job.window` holds it at a mean of 0.
struct Channel {
  double peak, variance;
  double level;  // the logarithm of the RMS, in the samples' own units
};

DEVICE Channel centre(const Job& job, const Scaling& scaling) {
  double squares = 0;
#pragma unroll 4
  for (int t = thread(); t < job.length; t += threads()) {
    const double x = sample_at(job, t) = scaling(sample_at(job, t));
    squares = fma(x, x, squares);
  }
  const double variance = block_sum(squares) / job.length;
  const double level = 0.5 * log(variance) - log(scaling.gain);
  return {scaling.magnitude, variance, variance > 0 ? level : SILENT_LEVEL};
}

DEVICE void time_statistics(const Job& job, const Channel& channel, Real* result) {
  double thirds = 0, fourths = 0, sizes = 0;
#pragma unroll 4
  for (int t = thread(); t < job.length; t += threads()) {
    const double x = sample_at(job, t), square = x * x;
    thirds = fma(square, x, thirds);
    fourths = fma(square, square, fourths);
    sizes += fabs(x);
  }
  thirds = block_sum(thirds);
  fourths = block_sum(fourths);
  sizes = block_sum(sizes);
  // A thread for each column, so that the logarithms are taken together.
  const int column = thread();
  if (column >= 5) return;
  const double rms = sqrt(channel.variance), squares = channel.variance * job.length;
  double value = thirds / (squares * rms);
  if (column == 2) value = fourths / (squares * channel.variance);
  if (column == 3) value = channel.peak / rms;
  if (column == 4) value = rms * job.length / sizes;
  if (column >= 2) value = log(value);
  if (rms == 0) value = 0;
  result[column] = column == 0 ? channel.level : value;
}

// Fill `job.mean_logs` and `job.log_means`, over the Hann-tapered segments' powers in each bin.
// Those of white noise have a mean of 1.
template <int SEGMENT>
DEVICE void measure_powers(const Job& job, const Channel& channel, const Summary& summary) {
  using Batch = Segments<SEGMENT>;
  const int total = (job.length - SEGMENT) / summary.hop + 1;
  // The taper and the transform each leave out a halving.
  const double unit = channel.variance > 0 ? 1 / (16 * (SEGMENT * 3 / 8) * channel.variance) : 0;
  for (int first = 0; first < total; first += Batch::BATCH) {
    const Batch batch = {job, min(total - first, Batch::BATCH)};
    batch.transform([&](int segment, int place) {
      // A hop is even, so no gap parts the two samples of a point.
      const double* x = &sample_at(job, (first + segment) * summary.hop + 2 * place);
      return Point{fma(-twiddle<SEGMENT>(job, 2 * place).real, x[0], x[0]),
                   fma(-twiddle<SEGMENT>(job, 2 * place + 1).real, x[1], x[1])};
    });
#pragma unroll 1
    for (int place = thread(); place <= Batch::POINTS; place += threads()) {
      const int bin = Batch::bin_at(place);
      if (bin >= summary.bins) continue;
      // A batch is so small that the product stays within float64, and takes one logarithm.
      double product = 1, sum = first ? job.log_means[bin] : 0;
      batch.each_power(bin, [&](double found) {
        const double power = fma(found, unit, POWER_FLOOR);
        product *= power;
        sum += power;
      });
      const double logs = (first ? job.mean_logs[bin] : 0) + log(product);
      const bool is_last = first + batch.count == total;
      job.mean_logs[bin] = is_last ? logs / total : logs;
      job.log_means[bin] = is_last ? log(sum / total) : sum;
    }
    __syncthreads();
  }
}

// SEGMENTS has a bit for each length of segment that is compiled.
template <int SEGMENT = LONGEST_SEGMENT>
DEVICE void measure_powers_of_any(const Job& job, const Channel& channel, const Summary& summary) {
  if constexpr ((SEGMENTS & SEGMENT) != 0) {
    if (summary.segment == SEGMENT) measure_powers<SEGMENT>(job, channel, summary);
  }
  if constexpr (SEGMENTS % SEGMENT != 0) measure_powers_of_any<SEGMENT / 2>(job, channel, summary);
}

// A bin's mean logarithm, less the mean of those around it with weights that form a triangle.
DEVICE double ripple(const Job& job, const Summary& summary, int bin) {
  const double own = job.mean_logs[bin], height = summary.reach + 1;
  double sum = 0;
#pragma unroll 1
  for (int apart = 1; apart <= summary.reach; ++apart) {
    const double below = job.mean_logs[max(bin - apart, 0)];
    const double above = job.mean_logs[min(bin + apart, summary.bins - 1)];
    sum = fma(height - apart, (own - below) + (own - above), sum);
  }
  return sum / (height * height);
}

DEVICE double band_level(const Job& job, const Channel& channel, const Summary& summary, int band) {
  double sum = 0;
#pragma unroll 1
  for (int j = 1; j <= summary.reach; ++j) sum += job.mean_logs[band * summary.reach + j];
  return (sum / summary.reach + 2 * channel.level) * DECIBELS;
}

// This ends on a barrier.
DEVICE void describe_bins(const Job& job, const Channel& channel, const Summary& summary,
                          Real* result) {
  static_assert(SUMMARY_KINDS == 6, "each kind of summary needs its own case here");
  double centre = 0;
  if (summary.kind == SHAPE) centre = moments(job.mean_logs, summary.bins).mean;
#pragma unroll 1
  for (int k = thread(); k < summary.columns; k += threads()) {
    if (summary.kind == SPECTRUM) result[k] = job.log_means[k] + 2 * channel.level;
    if (summary.kind == SHAPE) result[k] = job.mean_logs[k] - centre;
    if (summary.kind == BURSTINESS) result[k] = job.log_means[k] - job.mean_logs[k];
    if (summary.kind == RIPPLE) result[k] = ripple(job, summary, k);
    if (summary.kind == BAND_LEVELS) result[k] = band_level(job, channel, summary, k);
  }
  __syncthreads();
}

DEVICE void compute(const Job& job, long long window, int, Real* result) {
  const Summary* summaries = reinterpret_cast<const Summary*>(job.summaries);
  for (int index = 0; index < job.joined; ++index) {
    const auto slot = [&](int t) -> double& { return sample_at(job, t); };
    const Scaling scaling = load(job, window, index, true, slot);
    if (!scaling.finite) {
      // The whole row is spoilt, with the columns of the kernels that ran before this one.
      Real* row = result - job.first_column;
      for (int k = thread(); k < job.row_width; k += threads()) row[k] = not_a_number();
      return;
    }
    const Channel channel = centre(job, scaling);
    Summary measured = {};
#pragma unroll 1
    for (int row = 0; row < job.summary_count; ++row) {
      const Summary summary = summaries[row];
      Real* own = result + (long long)summary.first_column * job.joined + index * summary.columns;
      if (summary.kind == TIME) {
        time_statistics(job, channel, own);
        continue;
      }
      if (summary.segment != measured.segment || summary.hop != measured.hop) {
        measure_powers_of_any(job, channel, summary);
        measured = summary;
      }
      describe_bins(job, channel, summary, own);
    }
  }
}

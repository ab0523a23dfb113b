// The one read of a series from global memory, and its scaling and centring.

// Maps a sample to (-2, 2) as the torch back end does, without making or breaking a tie.
struct Scaling {
  bool finite;
  double gain, low, mean;
  double magnitude;  // of the largest sample after scaling
  DEVICE double operator()(double sample) const { return fma(sample, gain, -low) - mean; }
};

// Copy a series to `slot(t)`, from where every thread may read it afterwards.
template <class Slot>
DEVICE Scaling load(const Job& job, long long window, int channel, bool center, Slot slot) {
  const Real* samples = job.samples + window * job.window_stride + channel * job.channel_stride;
  Extent extent = {infinity(), -infinity()};
#pragma unroll 4
  for (int t = thread(); t < job.length; t += threads()) {
    const Real sample = __ldg(samples + t * job.time_stride);
    slot(t) = sample;
    // NaN becomes infinity, which the extent keeps.
    extent = extent + Extent{sample, fmin(sample, infinity())};
  }
  extent = block_sum(extent);

  const double peak = fmax(fabs(extent.low), fabs(extent.high));
  // Where the samples are kept in float32, the gain is to be a float32 too.
  const double gain = unit_gain(sizeof(slot(0)) == sizeof(float) ? fmax(peak, 1e-37) : peak);
  const bool finite = peak < infinity();
  if (!center || !finite) return {finite, gain, 0, 0, peak * gain};

  const double low = extent.low * gain, range = extent.high * gain - low;
  double sum = 0;
#pragma unroll 4
  for (int t = thread(); t < job.length; t += threads()) sum += fma(double(slot(t)), gain, -low);
  const int bits = MEAN_BITS - exponent(range);
  const double mean = rint(block_sum(sum) / job.length * power_of_two(bits)) * power_of_two(-bits);
  return {true, gain, low, mean, fmax(mean, range - mean)};
}

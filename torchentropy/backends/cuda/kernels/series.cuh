// What a view hands to a measure. It is float64 for any input, because rounded sums would break
// ties differently from the definition. That costs one addition for each derived sample.

// Part o of a series is every stride-th entry from entry o. For block means, the entries are the
// sums from every start, so that part o is the coarse series from offset o.
struct Series {
  // Which array of `job.derived` holds the entries, or -1 for `job.window`. With a pointer instead,
  // the compiler would lose track of what is in shared memory.
  int array;
  int length, stride = 1, parts = 1;
  // An entry is `divisor` times 2^`doublings` too large, for the window as it was loaded.
  double divisor = 1;
  int doublings = 0;

  DEVICE double* entries(const Job& job, int channel) const {
    double* derived = job.derived + (long long)array * job.joined * job.length;
    return (array < 0 ? job.window : derived) + channel * job.length;
  }

  DEVICE int part_length(int part) const { return (length - part + stride - 1) / stride; }

  // Sums of float32 samples are exact, and stand in for the means, which are this much smaller.
  DEVICE double unit() const { return NARROW ? divisor : 1; }

  // The mean and the deviation that a measure is to use, in the units of a cursor's values.
  DEVICE double mean(const Job& job, int channel) const {
    return job.means[channel] * (job.own_spread ? 1 : unit());
  }
  DEVICE double spread(const Job& job, int channel) const {
    return job.spreads[channel] * (job.own_spread ? 1 : unit());
  }
};

// One channel of a part, from some entry onward. Reads up to RUN + SPAN + DELAY entries past the
// end stay within the buffers, and give any bits at all.
struct Cursor {
  const double* first;
  int stride, count;
  double divisor;

  DEVICE Cursor(const Job& job, const Series& series, int channel, int entry, int count)
      : first(series.entries(job, channel) + entry),
        stride(series.stride),
        count(count),
        divisor(series.divisor) {}

  DEVICE Cursor(const Job& job, const Series& series, int channel, int entry)
      : Cursor(job, series, channel, entry, series.part_length(entry)) {}

  DEVICE bool has(int i) const { return i < count; }

  DEVICE double entry(int i) const { return first[i * stride]; }
  DEVICE double divided(int i) const { return entry(i) / divisor; }
  DEVICE double operator()(int i) const { return NARROW ? entry(i) : divided(i); }
};

// What a view hands to a measure. It is float64 for any input, because rounded sums would break
// ties differently from the definition. That costs one addition for each derived sample.

// The sums over `scale` samples from every start. Part o, the coarse series from offset o, is every
// scale-th entry from entry o. A node of a hierarchy has a scale of 1.
struct Series {
  // Which array of `job.derived` holds the sums, or -1 for `job.window`. With a pointer instead,
  // the compiler would lose track of what is in shared memory.
  int array;
  int length, scale, parts;

  DEVICE double* sums(const Job& job, int channel) const {
    double* derived = job.derived + (long long)array * job.joined * job.length;
    return (array < 0 ? job.window : derived) + channel * job.length;
  }

  // Sums of float32 samples are exact, and stand in for the means, which are this much smaller.
  DEVICE double unit() const { return NARROW ? scale : 1; }
  DEVICE int part_length(int part) const { return (length - part + scale - 1) / scale; }
};

// One channel of a part, from some entry onward. Reads past the end give a value to be ignored.
struct Cursor {
  const double* first;
  int scale, last;

  DEVICE Cursor(const Job& job, const Series& series, int channel, int entry)
      : first(series.sums(job, channel) + entry),
        scale(series.scale),
        last(series.length - 1 - entry) {}

  DEVICE bool has(int i) const { return i * scale <= last; }

  DEVICE double sum(int i) const { return first[min(i * scale, last)]; }
  DEVICE double mean(int i) const { return sum(i) / scale; }
  DEVICE double operator()(int i) const { return NARROW ? sum(i) : mean(i); }
};

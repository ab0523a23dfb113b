// Float64 Fourier transforms of a batch of real segments, whose length is a power of two.
//
// A segment is taken as half as many complex points. Neighbouring threads take the same points of
// neighbouring segments, so they share their twiddles and never meet in a bank. A thread transforms
// up to 16 points in its registers, so 512 samples pass through memory only twice.
#include "complex.cuh"

using Point = ComplexOf<double>;

template <int SIZE> DEVICE int reversed(int index) {
  int mirror = 0;
#pragma unroll
  for (int bit = 1; bit < SIZE; bit *= 2) mirror = 2 * mirror + ((index & bit) != 0);
  return mirror;
}

// exp(-2πi `steps` / PERIOD), from a table with one turn for the longest segment.
template <int PERIOD> DEVICE Point twiddle(const Job& job, int steps) {
  return reinterpret_cast<const Point*>(job.turns)[steps * (LONGEST_SEGMENT / PERIOD)];
}

// z times exp(-2πi `steps` / 16), for fewer than 8 steps that the compiler knows.
DEVICE Point turned_back(Point z, int steps) {
  constexpr double COSINES[] = {1, 0.92387953251128676, 0.70710678118654752, 0.38268343236508977};
  if (steps >= 4) z = {z.imaginary, -z.real};
  return steps % 4 ? z * Point{COSINES[steps % 4], -COSINES[4 - steps % 4]} : z;
}

// The frequencies come out with the bits of their numbers reversed.
template <int RADIX, int HALF = RADIX / 2> DEVICE void transform_in_registers(Point (&u)[RADIX]) {
#pragma unroll
  for (int pair = 0; pair < RADIX / 2; ++pair) {
    const int j = pair % HALF, a = 2 * pair - j;
    const Point sum = u[a] + u[a + HALF], difference = u[a] - u[a + HALF];
    u[a] = sum;
    u[a + HALF] = turned_back(difference, j * 8 / HALF);
  }
  if constexpr (HALF > 1) transform_in_registers<RADIX, HALF / 2>(u);
}

template <int SEGMENT> struct Segments {
  static constexpr int POINTS = SEGMENT / 2;
  static constexpr int FIT = POINTS < BATCH_POINTS ? BATCH_POINTS / POINTS : 1;
  static constexpr int BATCH = FIT < MOST_SEGMENTS ? FIT : MOST_SEGMENTS;
  // An odd pitch also keeps apart the threads that take neighbouring points of one segment.
  static constexpr int PITCH = BATCH | 1;

  const Job& job;
  int count;

  DEVICE Point& at(int segment, int place) const {
    return reinterpret_cast<Point*>(job.points)[place * PITCH + segment];
  }

  // Transform the points `read(segment, place)`, in stretches of SPAN. This ends on a barrier.
  template <int SPAN = POINTS, class Read> DEVICE void transform(Read read) const {
    constexpr int RADIX = SPAN == 32 || SPAN == 64 ? 8 : SPAN < 16 ? SPAN : 16;
    constexpr int APART = SPAN / RADIX;
#pragma unroll 1
    for (unsigned item = thread(); item < BATCH * POINTS / RADIX; item += threads()) {
      const int segment = item % BATCH, j = item / BATCH % APART;
      const int first = item / BATCH / APART * SPAN + j;
      if (segment >= count) continue;
      Point u[RADIX];
#pragma unroll
      for (int r = 0; r < RADIX; ++r) u[r] = read(segment, first + r * APART);
      transform_in_registers(u);
#pragma unroll
      for (int r = 0; r < RADIX; ++r) {
        if (APART > 1 && r > 0) u[r] = u[r] * twiddle<SPAN>(job, j * reversed<RADIX>(r));
        at(segment, first + r * APART) = u[r];
      }
    }
    __syncthreads();
    if constexpr (APART > 1) {
      transform<APART>([&](int segment, int place) { return at(segment, place); });
    }
  }

  // The bin that a place holds, and the other way round. The place after the last stands for the
  // bin at half the rate.
  DEVICE static int bin_at(int place) {
    return place < POINTS ? __brev(place) / (0x100000000 / POINTS) : POINTS;
  }

  // Call `found(power)` with four times the power of a bin, for each transformed segment in order.
  template <class Found> DEVICE void each_power(int bin, Found found) const {
    const int own = bin_at(bin % POINTS), mirror = bin_at((POINTS - bin) % POINTS);
    const Point turn = twiddle<SEGMENT>(job, bin);
#pragma unroll 4
    for (int segment = 0; segment < count; ++segment) {
      const Point a = at(segment, own), b = at(segment, mirror);
      const Point even = {a.real + b.real, a.imaginary - b.imaginary};
      const Point odd = {a.imaginary + b.imaginary, b.real - a.real};
      const Point z = even + odd * turn;
      found(fma(z.real, z.real, z.imaginary * z.imaginary));
    }
  }
};

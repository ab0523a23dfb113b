// Fourier transforms in place, of several arrays at once that lie end to end. Their size is a power
// of two. Each function ends on a barrier.
#include "complex.cuh"

using Complex = ComplexOf<Real>;

DEVICE Complex turned(Real half_turns) {
  Complex z;
  sincospi(half_turns, &z.imaginary, &z.real);
  return z;
}

// Call `butterfly(a, b, twiddle)` for the pairs that lie `half` apart.
template <class Butterfly>
DEVICE void fourier_pass(Complex* z, int count, int half, Real sign, Butterfly butterfly) {
  // Once `half` divides the number of threads, a thread's pairs all have one twiddle.
  int known = 0;
  Complex twiddle = {1, 0};
  const Real step = sign / half;
#pragma unroll 1
  for (int pair = thread(); pair < count / 2; pair += threads()) {
    const int j = pair & (half - 1);
    if (j != known) twiddle = turned(j * step);
    known = j;
    butterfly(z[2 * pair - j], z[2 * pair - j + half], twiddle);
  }
  __syncthreads();
}

// The frequencies come out with the bits of their numbers reversed.
DEVICE void transform(Complex* z, int arrays, int size) {
#pragma unroll 1
  for (int half = size / 2; half > 0; half /= 2) {
    fourier_pass(z, arrays * size, half, -1, [](Complex& a, Complex& b, Complex twiddle) {
      const Complex sum = a + b, difference = a - b;
      a = sum;
      b = difference * twiddle;
    });
  }
}

// Undo `transform`, but for a factor of `size`.
DEVICE void transform_back(Complex* z, int arrays, int size) {
#pragma unroll 1
  for (int half = 1; half < size; half *= 2) {
    fourier_pass(z, arrays * size, half, 1, [](Complex& a, Complex& b, Complex twiddle) {
      const Complex first = a, second = b * twiddle;
      a = first + second;
      b = first - second;
    });
  }
}

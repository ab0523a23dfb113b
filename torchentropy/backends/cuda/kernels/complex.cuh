// Complex numbers, aligned so that one instruction reads one.

template <class T> struct __align__(2 * sizeof(T)) ComplexOf {
  T real, imaginary;

  DEVICE ComplexOf operator+(ComplexOf z) const { return {real + z.real, imaginary + z.imaginary}; }
  DEVICE ComplexOf operator-(ComplexOf z) const { return {real - z.real, imaginary - z.imaginary}; }
  DEVICE ComplexOf operator*(ComplexOf z) const {
    return {fma(real, z.real, -imaginary * z.imaginary),
            fma(real, z.imaginary, imaginary * z.real)};
  }
};

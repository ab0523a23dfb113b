import numpy as np
from numba import njit

from torchentropy.compiled.jit import drop_unused_arguments, never_inline, routine


def test_a_kernel_never_calls_the_shortened_routine_of_another():
    @routine
    def fill(unused, values, value):
        never_inline()
        values[0] = value

    @njit(_nrt=False)
    def shortened(values):
        drop_unused_arguments()
        fill(values, values, 1.0)

    @njit(_nrt=False)
    def plain(unused, values):
        fill(unused, values, 2.0)

    first, unused, second = np.zeros((3, 1))
    shortened(first)
    plain(unused, second)
    assert (first[0], unused[0], second[0]) == (1, 0, 2)

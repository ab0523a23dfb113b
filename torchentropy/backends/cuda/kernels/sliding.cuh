// Sums over the consecutive vectors of a run, which have most of their terms in common.

// The sum of TERMS terms that lie DELAY apart, from term i onward. `term(t)` gives one, and
// `add(sum, t)` adds one. Three neighbours begin with the terms that they share, so the compiler
// adds those once. Nothing is subtracted, so the error is that of a plain sum.
template <int TERMS, class Term, class Add> DEVICE auto sliding_sum(int i, Term term, Add add) {
  constexpr int SHARERS = RUN == 1 ? 1 : TERMS < 3 ? TERMS : 3;
  const int own = SHARERS - 1 - i % SHARERS;
  auto sum = term(i + own * DELAY);
#pragma unroll
  for (int j = 1; j < TERMS; ++j) {
    const int shared_terms = TERMS - SHARERS + 1;
    const bool is_earlier = j >= shared_terms && j < shared_terms + own;
    const int place = j < shared_terms ? own + j : is_earlier ? own - 1 - (j - shared_terms) : j;
    sum = add(sum, i + place * DELAY);
  }
  return sum;
}

"""The definitions as plain loops in float64, sharing no code with the package."""

import math
from collections import Counter
from copy import copy
from fractions import Fraction
from itertools import combinations, groupby, pairwise, product
from statistics import pvariance

import numpy as np
import pywt
import scipy.signal
from scipy.interpolate import CubicSpline
from scipy.stats import norm

import torchentropy as te


def vectors(x, dimension, delay):
    span = (dimension - 1) * delay
    return [x[t : t + span + 1 : delay] for t in range(len(x) - span)]


def shannon(histogram):
    whole = sum(histogram.values())
    return -sum(w / whole * math.log(w / whole) for w in histogram.values() if w > 0)


def diversity_histogram(x, measure, reference):
    embedded = vectors(x.tolist(), measure.dimension, measure.delay)
    histogram = Counter()
    for t in range(len(embedded) - 1):
        u, v = embedded[t], embedded[t + 1]
        squares = sum(a * a for a in u) * sum(b * b for b in v)
        if squares > 0:
            cosine = max(-1, sum(a * b for a, b in zip(u, v, strict=True)) / math.sqrt(squares))
            histogram[min(math.floor((cosine + 1) * measure.bins / 2), measure.bins - 1)] += 1
    return histogram


def ordinal_histogram(x, measure, reference):
    m = measure.dimension
    histogram = Counter()
    for v in vectors(x.tolist(), m, measure.delay):
        weight = 1
        if isinstance(measure, te.WeightedPermutation):
            weight = sum((a - sum(v) / m) ** 2 for a in v) / m
        if isinstance(measure, te.AmplitudeAware):
            share = measure.amplitude_weight
            steps = sum(abs(v[j + 1] - v[j]) for j in range(m - 1))
            weight = share / m * sum(map(abs, v)) + (1 - share) / (m - 1) * steps
        histogram[tuple(sorted(range(m), key=v.__getitem__))] += weight
    return histogram


def dispersion_words(x, measure, reference):
    shares = norm.cdf((x - reference.mean()) / (reference.std() or 1))
    letters = [min(math.floor(measure.classes * p), measure.classes - 1) for p in shares]
    return vectors(letters, measure.dimension, measure.delay)


def dispersion_histogram(x, measure, reference):
    return Counter(map(tuple, dispersion_words(x, measure, reference)))


def fluctuation_histogram(x, measure, reference):
    words = dispersion_words(x, measure, reference)
    return Counter(tuple(b - a for a, b in pairwise(word)) for word in words)


def fuzzy_dispersion_histogram(x, measure, reference):
    c = measure.classes

    def memberships(z):
        if not 1 < z < c:
            return [(1 if z <= 1 else c, 1)]
        return [(k, 1 - abs(z - k)) for k in range(1, c + 1) if abs(z - k) < 1]

    places = np.ones(len(x))
    if reference.std() > 0:
        places = c * norm.cdf((x - reference.mean()) / reference.std()) + 0.5
    histogram = Counter()
    for v in vectors([memberships(z) for z in places], measure.dimension, measure.delay):
        for choice in product(*v):
            histogram[tuple(k for k, _ in choice)] += math.prod(share for _, share in choice)
    return histogram


def slope_histogram(x, measure, reference):
    flat, gentle = (threshold * reference.std() for threshold in measure.thresholds)

    def kind(step):
        if abs(step) <= flat:
            return "flat"
        return "up" if step > 0 else "down", "gentle" if abs(step) <= gentle else "steep"

    embedded = vectors(x.tolist(), measure.dimension, measure.delay)
    return Counter(tuple(kind(b - a) for a, b in pairwise(v)) for v in embedded)


def plainest_fraction(sample):
    """A block mean of integers, as it was before rounding. Any other sample stays as it is."""
    guess = Fraction(sample).limit_denominator(100)
    return guess if float(guess) == sample else Fraction(sample)


def with_margin(measure, x, view):
    """Give the measure the manual's margin for float32 samples: 2.5 last places of their peak."""
    averages = isinstance(view, te.Whole | te.Hierarchical | te.Multiscale | te.TimeShift)
    is_plain = getattr(view, "each", te.Whole()) == te.Whole()
    if x.dtype != np.float32 or not (
        averages and is_plain and getattr(view, "moment", "mean") == "mean"
    ):
        return measure
    measure = copy(measure)
    vars(measure)["oracle_margin"] = 2.5 * float(np.spacing(np.abs(x).max()))
    return measure


def increment_histogram(x, measure, reference):
    """Whole numbers are exact, so ties in integer samples fall as the definition has them."""
    m, most = measure.dimension, measure.resolution
    samples = [plainest_fraction(sample) for sample in x.tolist()]
    unit = math.lcm(*(sample.denominator for sample in samples))
    steps = [int((b - a) * unit) for a, b in pairwise(samples)]
    histogram, margin = Counter(), Fraction(getattr(measure, "oracle_margin", 0)) * unit
    least = math.floor(m * (m - 1) * margin**2)
    for word in vectors(steps, m, measure.delay):
        scatter = sum((a - b) ** 2 for a, b in combinations(word, 2))  # m (m - 1) s²
        scatter = scatter if scatter > least else 0
        if m > 2:
            word = [v + min(max(v, -margin), margin) for v in word]
        sizes = [scatter and math.isqrt((most * v) ** 2 * m * (m - 1) // scatter) for v in word]
        signed = [min(most, q) * (1 if v > 0 else -1) for v, q in zip(word, sizes, strict=True)]
        histogram[tuple(signed)] += 1
    return histogram


def phase_histogram(x, measure, reference):
    """A point within the margin of a sector's edge is on it, and is left out."""
    histogram, width = Counter(), math.tau / measure.sectors
    margin = getattr(measure, "oracle_margin", 0) * math.pi / 5
    for a, b, c in vectors(x.tolist(), 3, measure.delay):
        angle, size = math.atan2(c - b, b - a) % math.tau, max(abs(b - a), abs(c - b))
        if (abs(math.remainder(angle, width)) - 1e-9) * size > margin:
            histogram[int(angle / width)] += angle
    return histogram


def multivariate_dispersion_histogram(part, measure, reference):
    words = [dispersion_words(x, measure, whole) for x, whole in zip(part, reference, strict=True)]
    joined = ([letter for word in start for letter in word] for start in zip(*words, strict=True))
    return Counter(word for letters in joined for word in combinations(letters, measure.dimension))


def of_shares(histogram, measure, symbols):
    """The measure's entropy, and the largest that it can be."""
    whole, q = sum(histogram.values()), measure.order
    shares = [weight / whole for weight in histogram.values() if weight > 0] or [1]
    if measure.entropy == "reverse":
        absent = (symbols - len(shares)) / symbols**2
        return sum((p - 1 / symbols) ** 2 for p in shares) + absent, 1 - 1 / symbols
    if measure.entropy == "shannon" or q == 1:
        return shannon(histogram), math.log(symbols)
    if measure.entropy == "renyi":
        return math.log(sum(p**q for p in shares)) / (1 - q), math.log(symbols)
    return (1 - sum(p**q for p in shares)) / (q - 1), (1 - symbols ** (1 - q)) / (q - 1)


def histogram_entropy(parts, measure, reference):
    m = measure.dimension
    if isinstance(measure, te.Phase):
        tally, symbols = phase_histogram, measure.sectors
    elif isinstance(measure, te.Diversity):
        tally, symbols = diversity_histogram, measure.bins
    elif isinstance(measure, te.FluctuationDispersion):
        tally, symbols = fluctuation_histogram, (2 * measure.classes - 1) ** (m - 1)
    elif isinstance(measure, te.FuzzyDispersion):
        tally, symbols = fuzzy_dispersion_histogram, measure.classes**m
    elif isinstance(measure, te.Dispersion):
        tally, symbols = dispersion_histogram, measure.classes**m
    elif isinstance(measure, te.Slope):
        tally, symbols = slope_histogram, 5 ** (m - 1)
    elif isinstance(measure, te.Increment):
        tally, symbols = increment_histogram, (2 * measure.resolution + 1) ** m
    else:
        tally, symbols = ordinal_histogram, math.factorial(m)
    histogram = Counter()
    for part in parts:
        if isinstance(measure, te.MultivariateDispersion):
            histogram.update(multivariate_dispersion_histogram(part, measure, reference))
            continue
        for x, whole in zip(part, reference, strict=True):
            histogram.update(tally(x, measure, whole))
    value, largest = of_shares(histogram, measure, symbols)
    return value / largest if measure.normalize else value


def lempel_ziv_complexity(parts, measure, reference):
    ((x,),) = parts
    bits = "".join("1" if above else "0" for above in x > np.median(x))
    phrases = start = 0
    for stop in range(1, len(bits) + 1):
        if stop == len(bits) or bits[start:stop] not in bits[: stop - 1]:
            phrases, start = phrases + 1, stop
    return phrases * math.log2(len(x)) / len(x) if np.ptp(x) else 0


def cross_sample_entropy(parts, measure, reference):
    radius, short, long = measure.radius or measure.tolerance, 0, 0
    mean, deviation = reference.mean(1, keepdims=True), reference.std(1, keepdims=True)
    for part in parts:
        pair = part if measure.radius else (part - mean) / deviation
        left, right = (np.array(vectors(x, measure.dimension + 1, measure.delay)) for x in pair)
        for template in left:
            near = np.abs(right - template) <= radius
            short, long = short + near[:, :-1].all(1).sum(), long + near.all(1).sum()
    return log_ratio(short, long)


def bubble_entropy(parts, measure, reference):
    def renyi(m):
        embedded = [v for (x,) in parts for v in vectors(x.tolist(), m, measure.delay)]
        swaps = Counter(sum(a > b for a, b in combinations(v, 2)) for v in embedded)
        return -math.log(sum((count / len(embedded)) ** 2 for count in swaps.values()))

    m = measure.dimension
    return (renyi(m + 1) - renyi(m)) / math.log((m + 1) / (m - 1))


def extrema(x):
    """The place of each one, and whether it is a maximum."""
    runs = [(level, list(run)) for level, run in groupby(range(len(x)), x.__getitem__)]
    for (before, _), (level, run), (after, _) in zip(runs, runs[1:], runs[2:], strict=False):
        if (before < level) == (after < level):
            yield (run[0] + run[-1]) // 2, before < level


def attention_entropy(parts, measure, reference):
    kinds = {kind: Counter() for kind in product([True, False], repeat=2)}
    for (x,) in parts:
        found = list(extrema(x.tolist()))
        for gap in (1, 2):
            for (start, first), (end, second) in zip(found, found[gap:], strict=False):
                kinds[first, second][end - start] += 1
    return sum(map(shannon, kinds.values())) / 4


def spectral_entropy(parts, measure, reference):
    length = min(len(x) for (x,) in parts)
    powers = Counter()
    for (x,) in parts:
        for k, amplitude in enumerate(np.fft.fft(x[:length] - x[0]).tolist()):
            powers[min(k, length - k)] += abs(amplitude) ** 2 if k else 0
    return shannon(powers) / (math.log(len(powers)) if measure.normalize else 1)


def distances(templates):
    """For each template, its distances to the later ones."""
    templates = np.array(templates)
    return (np.abs(templates[i + 1 :] - row).max(1) for i, row in enumerate(templates[:-1]))


def matches(templates, radius):
    return sum(int((row <= radius).sum()) for row in distances(templates))


def fuzzy_matches(templates, radius):
    centred = [v - v.mean() for v in templates]
    return sum(np.exp(-((row / radius) ** 2)).sum() for row in distances(centred))


def log_ratio(short, long):
    if short == 0:
        return math.nan
    return math.log(short) - math.log(long) if long else math.inf


def sample_entropy(parts, measure, reference):
    count = fuzzy_matches if isinstance(measure, te.Fuzzy) else matches
    radius = measure.radius or measure.tolerance * reference[0].std()
    short = long = 0
    for (x,) in parts:
        templates = vectors(x, measure.dimension + 1, measure.delay)
        short += count([v[:-1] for v in templates], radius)
        long += count(templates, radius)
    return log_ratio(short, long)


def approximate_entropy(parts, measure, reference):
    radius = measure.radius or measure.tolerance * reference[0].std()

    def phi(dimension):
        templates = np.array(vectors(parts[0][0], dimension, measure.delay))
        shares = [np.mean(np.abs(templates - v).max(1) <= radius) for v in templates]
        return np.mean(np.log(shares))

    return phi(measure.dimension) - phi(measure.dimension + 1)


def multivariate_sample_entropy(parts, measure, reference):
    m = measure.dimension
    short = long = short_pairs = long_pairs = 0
    for part in parts:
        scaled = part if measure.radius else part / reference.std(axis=1, keepdims=True)
        starts = list(zip(*(vectors(x, m + 1, measure.delay) for x in scaled), strict=True))
        joined = [np.concatenate([v[:m] for v in start]) for start in starts]
        union = [
            np.concatenate([v[: m + (c == extended)] for c, v in enumerate(start)])
            for extended in range(len(part))
            for start in starts
        ]
        short += matches(joined, measure.radius or measure.tolerance)
        long += matches(union, measure.radius or measure.tolerance)
        short_pairs += math.comb(len(joined), 2)
        long_pairs += math.comb(len(union), 2)
    return log_ratio(short / short_pairs, long / long_pairs)


def entropy(parts, measure, reference):
    if isinstance(measure, te.LempelZiv):
        return lempel_ziv_complexity(parts, measure, reference)
    if isinstance(measure, te.CrossSample):
        return cross_sample_entropy(parts, measure, reference)
    if isinstance(measure, te.Bubble):
        return bubble_entropy(parts, measure, reference)
    if isinstance(measure, te.Attention):
        return attention_entropy(parts, measure, reference)
    if isinstance(measure, te.PowerSpectral):
        return spectral_entropy(parts, measure, reference)
    if isinstance(measure, te.MultivariateSample):
        return multivariate_sample_entropy(parts, measure, reference)
    if isinstance(measure, te.Approximate):
        return approximate_entropy(parts, measure, reference)
    if isinstance(measure, te.Sample):
        return sample_entropy(parts, measure, reference)
    return histogram_entropy(parts, measure, reference)


def nodes(x, levels, decimate):
    tree = [x]
    for level in range(levels):
        children = []
        for u in tree:
            if decimate:
                pairs = [(2 * j, 2 * j + 1) for j in range(u.shape[1] // 2)]
            else:
                pairs = [(j, j + 2**level) for j in range(u.shape[1] - 2**level)]
            left, right = (u[:, list(side)] for side in zip(*pairs, strict=True))
            children += [(left + right) / 2, (left - right) / 2]
        tree = children
    return tree


def block_means(x, scale, offset):
    starts = range(offset, x.shape[1] - scale + 1, scale)
    return np.array([[math.fsum(row[t : t + scale]) / scale for t in starts] for row in x])


def block_variances(x, scale):
    starts = range(0, x.shape[1] - scale + 1, scale)
    return np.array([[pvariance(row[t : t + scale]) for t in starts] for row in x.tolist()])


def variational_modes(x, count, alpha):
    """On the complex spectrum of the mirrored series, as the paper has it."""
    half = len(x) // 2
    spectrum = np.fft.rfft(np.pad(x, (half, len(x) - half), "symmetric"))
    frequencies = np.fft.rfftfreq(2 * len(x))
    modes, centres = np.zeros((count, len(spectrum)), complex), np.arange(count) / (2 * count)
    for done in range(500):
        before = modes.copy()
        for k in range(count):
            others = modes.sum(0) - modes[k]
            modes[k] = (spectrum - others) / (1 + alpha * (frequencies - centres[k]) ** 2)
            centres[k] = np.average(frequencies, weights=abs(modes[k]) ** 2)
        if done and ((abs(modes - before) ** 2).sum(1) / (abs(before) ** 2).sum(1)).sum() < 1e-7:
            break
    return np.fft.irfft(modes[np.argsort(-centres)])[:, half : half + len(x)]


def decomposed(x, view):
    """The series into which a view with an `each` splits one channel."""
    if isinstance(view, te.Hierarchical):
        return np.concatenate(nodes(x[None], view.levels, view.decimate))
    if isinstance(view, te.Modes):
        return upemd(x, view.count + 1, view.sifts, view.phases, view.amplitude)[:-1]
    if isinstance(view, te.WaveletPacket):
        tree = pywt.WaveletPacket(x, view.wavelet, "periodization", view.levels)
        return np.array([node.data for node in tree.get_level(view.levels, "freq")])
    if isinstance(view, te.VariationalModes):
        return variational_modes(x, view.count, view.alpha)
    return abs(scipy.signal.hilbert(x - x.mean()))[None]


def moment_entropy(x, view, scale, measure):
    moment = {
        "variance": np.var,
        "std": np.std,
        "rms": lambda block: np.sqrt(np.mean(block**2)),
        "skewness": lambda block: np.mean((block - block.mean()) ** 3) / block.std() ** 3,
    }[view.moment]
    parts = []
    for offset in range(1 if type(view) is te.Multiscale else scale):
        starts = range(offset, x.shape[1] - scale + 1, scale)
        parts.append(np.array([[moment(series[t : t + scale]) for t in starts] for series in x]))
    if isinstance(view, te.RefinedComposite):
        return entropy(parts, measure, np.hstack(parts))
    return np.mean([entropy([part], measure, part) for part in parts])


def view_entropies(x, view, measure):
    """The view's outputs for one (channels, time) group."""
    if isinstance(view, te.Whole):
        return [entropy([x], measure, x)]
    if hasattr(view, "each"):
        split = np.stack([decomposed(channel, view) for channel in x], axis=1)
        return [value for series in split for value in view_entropies(series, view.each, measure)]
    if getattr(view, "moment", "mean") != "mean":
        return [moment_entropy(x, view, scale, measure) for scale in view.scales]
    if isinstance(view, te.TimeShift) and view.refined:
        return [entropy([x[:, o::s] for o in range(s)], measure, x) for s in view.scales]
    if isinstance(view, te.BlockVariance):
        derived = (block_variances(x, scale) for scale in view.scales)
        return [entropy([series], measure, series) for series in derived]
    if isinstance(view, te.TimeShift):
        return [np.mean([entropy([x[:, o::s]], measure, x) for o in range(s)]) for s in view.scales]
    values = []
    for scale in view.scales:
        offsets = range(1 if type(view) is te.Multiscale else scale)
        parts = [block_means(x, scale, offset) for offset in offsets]
        if isinstance(view, te.Composite):
            values.append(np.mean([entropy([part], measure, x) for part in parts]))
        else:
            values.append(entropy(parts, measure, x))
    return values


def features(windows, view, measure, center=False):
    """(windows, channels, time) to (windows, features)."""
    rows = []
    for window in np.asarray(windows):
        rows.append([])
        for group in [window] if measure.multivariate else window[:, None]:
            x = group.astype(np.float64)
            x = x - x.mean(axis=1, keepdims=True) if center else x
            rows[-1] += view_entropies(x, view, with_margin(measure, group, view))
    return np.array(rows)


def envelope(h):
    last = len(h) - 1
    peaks = [t for t in range(1, last) if h[t - 1] <= h[t] >= h[t + 1]]
    first_value, last_value = h[0], h[last]
    if len(peaks) >= 2:
        (a, b), (c, d) = peaks[:2], peaks[-2:]
        first_value = max(first_value, h[a] + (h[b] - h[a]) * (0 - a) / (b - a))
        last_value = max(last_value, h[d] + (h[d] - h[c]) * (last - d) / (d - c))
    spline = CubicSpline([0, *peaks, last], [first_value, *h[peaks], last_value])
    return spline(np.arange(len(h)))


def upemd(x, rows=11, sifts=10, phases=8, amplitude=0.2):
    remainder = np.asarray(x, dtype=np.float64)
    time = np.arange(len(x))
    modes = []
    for k in range(1, min(rows, math.floor(math.log2(len(x))))):
        count, size = min(phases, 2**k), amplitude * remainder.std(ddof=1)
        sifted = []
        for phase in range(count):
            mask = size * np.cos(2 * np.pi * (time / 2**k + phase / count))
            h = remainder + mask
            for _ in range(sifts):
                h = h - (envelope(h) - envelope(-h)) / 2
            sifted.append(h - mask)
        modes.append(np.mean(sifted, axis=0))
        remainder = remainder - modes[-1]
    return np.array([*modes, remainder])


def reconstruction(x, keep=4, **settings):
    modes = upemd(x, **settings)[:-1]
    scores = [np.corrcoef(mode, x)[0, 1] for mode in modes]
    return modes[np.argsort(scores)[-keep:]].sum(axis=0)

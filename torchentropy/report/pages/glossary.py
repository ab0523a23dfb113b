"""What the pages' terms mean."""

from collections.abc import Iterable, Mapping

from torchentropy.report.sections import TextTable

_SHAPES = "Kurtosis, crest factor, shape factor"
_MEANINGS = {
    "Window": "A short piece of a recording. Each window gets its own features.",
    "Feature": "A number that describes a window, such as the entropy of one frequency band. Its "
    "name has the method, the channel and the band.",
    "Preset": "A named set of features. For example, mhde is the diversity entropy of eight nodes.",
    "Flagged": "A window in which the sensor was dead or clipped, or samples are missing.",
    "Entropy": "How irregular a signal is. Noise has much, and a steady tone has little. Most "
    "measures of it ignore the level.",
    "Level": "How strong the vibration is: its RMS in decibels (dB) against 1 in the file's units. "
    "6 dB more is twice the amplitude, and 20 dB is ten times.",
    "Node, scale": "A node is a signal filtered to one frequency band. At scale 4, every 4 samples "
    "are averaged, which leaves the lower frequencies.",
    "Scatter": "The standard deviation: how much a value varies when nothing happens.",
    "Class": "A named state, such as normal or a kind of fault.",
    "Recipe": "A preset, which names the features, and a head, the classifier that chooses a class "
    "from them, as in mhde + forest.",
    "Held out": "Kept from training, and used only to test. A fold is one such test.",
    "Accuracy": "The share of held-out windows that got their own class. A recording gets the "
    "class that most of its windows got.",
    "Recall": "The share of a class's windows that got that class. The mean over the classes "
    "cannot be inflated by a large one.",
    "Precision, F1": "Precision is the share of the windows that got a class and are of it. F1 is "
    "the harmonic mean of precision and recall.",
    "Spectrum baseline": "A plain spectrum with a linear classifier, tested in the same way. "
    "Entropy earns its place only by doing as well.",
    "Unknown": "The recording's level or shape fits no trained class, or a part of it differs from "
    "the rest. It may be a new fault. The nearest class is then no diagnosis.",
    "Shape": "A recording's features apart from its level, such as the form of its spectrum. A "
    "sensor's gain changes the level, and not the shape.",
    "Votes": "How many of a recording's windows chose its class. It is no probability.",
    _SHAPES: "Measures of how spiky a signal is. Impacts raise them.",
    "Gap": "A recipe's accuracy less the best one's, in percentage points, with its 95% interval.",
    "Features (s), head (s)": "The seconds to compute all features, and to fit and test the head. "
    "‡ ran without a compiled kernel, so it times the code and not the method.",
    "SNR": "The signal-to-noise ratio. At 0 dB the added noise has as much power as the signal, "
    "and at 10 dB a tenth of it.",
    "Baseline": "The recordings that are taken to show the machine healthy.",
    "Trend": "How far a recording's spectrum lies above the most similar one of the baseline, in "
    "dB, as a mean over 17 bands of the worst channel. 6 dB is twice the amplitude.",
    "Velocity, peak": "The rise in dB, over the baseline's highest, of the RMS velocity from 10 to "
    "1,000 Hz and of the height of impacts. The zone is that velocity's in ISO 20816-3.",
    "Velocity spectrum": "The RMS velocity at each frequency, up to the last line with a tenth of "
    "the highest, beside the highest of a few baseline recordings. 1× is the shaft's speed. Shapes "
    "mark where a bearing's faults would put lines.",
    "Watch": "The trend is above what the baseline's own scatter explains, velocity or peak is up "
    "6 dB, the zone is C, a bearing fault is named twice in a row, or a sensor clips.",
    "Alarm": "The trend passed the alarm line, velocity or peak rose by 10 dB, or the zone was D, "
    "and not all are back under the watch line.",
    "Entropy trend": "How far the signal's irregularity (ImvMAAPE) has moved. A sensor's gain has "
    "no effect on it, so a trend that rises without it may be the sensor's. It raises no alarm.",
    "Bearing analysis": "The part whose rate of impacts shows in the vibration, as lines at that "
    "rate in Hz. The numbers after outer, inner and ball are scores, of which noise gets about "
    "1.3.",
    "Stopped": "Every channel is far quieter than the baseline. That does not clear an alarm.",
    "Error": "The file, a sensor or the baseline does not allow a judgement.",
    "Envelope spectrum": "How often the vibration in one band swells. A damaged part strikes at "
    "its own rate, which shows as lines at that rate and at its multiples, the harmonics.",
    "Order": "The impacts in one turn of the shaft, which follow from the bearing's geometry. "
    "Catalogues call the races' orders BPFO and BPFI. A ball's is twice their BSF.",
    "Slip": "Rolling parts stray from their order, so lines are found up to 1.5% from where they "
    "are expected, or 4.5% below on the outer race. An error in the speed adds to that.",
    "Race": "A ring on which the balls roll. The cage keeps the balls apart.",
    "Whitened": "With every frequency made equally strong first, which removes steady tones.",
    "Score": "The height of a fault's lines. Noise gives about 1.3, and from {suspect} a fault is "
    "suspect. A name takes about {named} and a clear lead over the other faults.",
    "Suspect": "Lines show, but they are weak or could have another cause, as its verdict says.",
    "None": "No evidence, which does not mean healthy. Spread-out wear, many ball faults and "
    "recordings of under {turns} turns often show no lines.",
}
OF_FEATURES = (
    "Window",
    "Level",
    "Feature",
    "Entropy",
    "Node, scale",
    "Preset",
    "Scatter",
    "Flagged",
)
OF_MODELS = ("Class", "Recipe")
OF_EVALUATIONS = (
    *OF_MODELS,
    "Held out",
    "Accuracy",
    "Recall",
    "Precision, F1",
    "Spectrum baseline",
)
OF_VERDICTS = ("Class", "Unknown", "Votes", "Window", "Level", "Shape", "Entropy", _SHAPES)
OF_COMPARISONS = (
    "Window",
    "Recipe",
    "Held out",
    "Accuracy",
    "Recall",
    "Precision, F1",
    "Gap",
    "SNR",
    "Features (s), head (s)",
)
OF_FLEETS = (
    "Baseline",
    "Trend",
    "Velocity, peak",
    "Velocity spectrum",
    "Watch",
    "Alarm",
    "Entropy trend",
    "Bearing analysis",
    "Envelope spectrum",
    "Stopped",
    "Error",
)
OF_BEARINGS = ("Envelope spectrum", "Order", "Slip", "Race", "Whitened", "Score", "Suspect", "None")


def terms_table(terms: Iterable[str], thresholds: Mapping[str, float] | None = None) -> TextTable:
    """List terms with their meanings, in which `thresholds` fill the names in braces."""
    rows = [(term, _MEANINGS[term].format_map(thresholds or {})) for term in dict.fromkeys(terms)]
    return TextTable("Terms", rows)

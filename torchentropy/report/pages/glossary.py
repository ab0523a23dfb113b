"""What the pages' terms mean."""

from torchentropy.report.tables import TextTable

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
    "Recipe": "A preset and the classifier that chooses a class from its features, as in "
    "mhde + forest.",
    "Held out": "Kept from training, and used only to test. A fold is one such test.",
    "Accuracy": "The share of held-out windows that got their own class. A recording gets the "
    "class that most of its windows got.",
    "Recall": "The same for one class. Their mean cannot be inflated by a large class.",
    "Spectrum baseline": "A plain spectrum with a linear classifier, tested in the same way. "
    "Entropy earns its place only by doing as well.",
    "Unknown": "The recording's level or shape fits no trained class, or a part of it differs from "
    "the rest. It may be a new fault. The nearest class is then no diagnosis.",
    "Votes": "How many of a recording's windows chose its class. It is no probability.",
    _SHAPES: "Measures of how spiky a signal is. Impacts raise them.",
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
OF_EVALUATIONS = (*OF_MODELS, "Held out", "Accuracy", "Recall", "Spectrum baseline")
OF_VERDICTS = ("Class", "Unknown", "Votes", "Window", "Level", "Entropy", _SHAPES)


def terms_table(*names: str) -> TextTable:
    """These terms with their meanings."""
    return TextTable("Terms", [(name, _MEANINGS[name]) for name in dict.fromkeys(names)])

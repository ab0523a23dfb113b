"""Reading pages and TensorBoard runs back, and tables whose levels and features are known."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from tests.archive.archives import noise, settings
from torchentropy.archive import FeatureTable, Record
from torchentropy.archive.table import describe_rows


class Html(HTMLParser):
    """The tags, the text and the links that a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def figures(self):
        """The texts in each figure."""
        images = (b64decode(link.partition(",")[2]) for link in self.links if link[0] != "#")
        return [set(ElementTree.fromstring(svg).itertext()) for svg in images]


def read_page(path):
    return Html(path.read_text(encoding="utf-8"))


def opening(path):
    """What stands between the title and the links to the sections."""
    html = path.read_text(encoding="utf-8").partition("</h1>")[2].partition("<nav>")[0]
    return "".join(Html(html).texts).strip()


def read_run(folder):
    """With as many steps of a scalar as TensorBoard keeps."""
    return EventAccumulator(str(folder), {"scalars": 1000}).Reload()


def shown_text(events, title):
    """The texts whose tags have this title, as TensorBoard renders them."""
    tags = [tag for tag in events.Tags()["tensors"] if tag.partition(" ")[2].startswith(title)]
    texts = (events.Tensors(tag)[0].tensor_proto.string_val[0] for tag in tags)
    return Html("".join(map(markdown_to_safe_html, texts)))


def steady(recordings, windows=1, seed=0, name="/rig/{:05}.wav", label=lambda number: None):
    """A table of MHDE's shape with no files. Its levels scatter by 0.3 dB, its features by 1."""
    records = [
        Record(path, path, label(at), {}, ("x",), 1000.0, 1000.0, windows, {}, (path,), "")
        for at, path in enumerate(map(name.format, range(1, recordings + 1)))
    ]
    made = settings()
    rows, flags = describe_rows(records, made.step)
    values, names = noise(seed, len(rows), 8), made.module.feature_names(["x"])
    listed = {record.name: record for record in records}
    table = FeatureTable(rows, values, flags, names, ("x",), 1000.0, made, listed)
    table.marks["level"] = 0.3 * np.random.default_rng([seed, 1]).standard_normal((len(rows), 1))
    return table

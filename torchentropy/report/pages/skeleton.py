"""One HTML page that needs no other file and no network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Template

from torchentropy.common.outputs import PAGE
from torchentropy.report.plots.style import render
from torchentropy.report.sections import Section


@dataclass(frozen=True)
class Page:
    """Everything that one page says and shows, which a TensorBoard run repeats.

    Attributes:
        answer: The paragraphs that it opens with.
        about: Its input and any resampling.
        cautions: What limits the answer.
        links: The relative paths of other pages, by the words that lead to them.
    """

    title: str
    answer: Sequence[str]
    about: str
    sections: Sequence[Section]
    cautions: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)

    @property
    def imprint(self) -> str:
        """The line that states the input, the date and the version."""
        return f"{self.about} Made on {date.today()} by torchentropy {version('torchentropy')}."

    def write(self, path: Path) -> None:
        """Write the page as HTML. Users' text is escaped."""
        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        html = Template(source, autoescape=True, trim_blocks=True).render(
            page=self, image=lambda figure: b64encode(render(figure, "svg")).decode()
        )
        with PAGE.writing(path) as file:
            file.write(html.encode(errors="replace"))

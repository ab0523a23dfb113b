"""One HTML page that needs no other file and no network."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Template

from torchentropy.report.style import Chart
from torchentropy.report.tables import TextTable


def write_page(
    path: Path,
    title: str,
    sections: Sequence[TextTable | Chart],
    answer: Sequence[str] = (),
    about: str = "",
) -> None:
    """Write the tables and figures to `path`. Users' text is escaped.

    Args:
        answer: The paragraphs that the page opens with.
        about: Its input and the like. The date and the version follow.
    """
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = Template(source, autoescape=True, trim_blocks=True).render(
        title=title,
        answer=answer,
        about=f"{about} Made on {date.today()} by torchentropy {version('torchentropy')}.",
        sections=sections,
        image=lambda chart: b64encode(chart.render("svg")).decode(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")

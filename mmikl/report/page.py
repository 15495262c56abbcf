"""One self-contained HTML page of tables and pictures."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader

from mmikl.core.writing import write_whole
from mmikl.report.tables import Table


def write_page(
    path: Path,
    title: str,
    summary: Sequence[str],
    tables: Sequence[Table],
    pictures: Mapping[str, bytes],
    snippet: str = "",
) -> None:
    """``pictures`` are PNG files by heading."""
    environment = Environment(loader=PackageLoader("mmikl", "report"), autoescape=True, trim_blocks=True)
    encoded = {heading: b64encode(png).decode() for heading, png in pictures.items()}
    page = environment.get_template("page.html.jinja").render(
        title=title, summary=summary, tables=tables, pictures=encoded, snippet=snippet
    )
    write_whole(path, page)

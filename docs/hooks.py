"""Gives the MkDocs site the pages that lie in the project's root."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
NAMES_ON_THE_SITE = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "LICENSE": "license.txt"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, name in NAMES_ON_THE_SITE.items():
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        for other, other_name in NAMES_ON_THE_SITE.items():
            text = text.replace(f"]({other}", f"]({other_name}")
        files.append(File.generated(config, name, content=text))
    return files

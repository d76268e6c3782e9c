"""MkDocs hooks that add the repository's top pages to the site, so that their links are checked too.

Links are written to work in a clone. Here they are rewritten to work on the site.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

# A file at the top of the repository -> its name on the site.
TOP_PAGES = {"README.md": "overview.md", "CONTRIBUTING.md": "contributing.md"}
LINK = re.compile(r"\[(?P<text>[^\[\]]*)\]\((?P<path>[^():#\s]+)(?P<anchor>#[^()\s]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    for name, page in TOP_PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(root / name)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    on_site = {Path(file.abs_src_path).resolve(): file.src_uri for file in files if file.abs_src_path}
    folder = Path(page.file.abs_src_path).parent

    def rewrite(link: re.Match[str]) -> str:
        target = (folder / link["path"]).resolve()
        if target in on_site:
            path = os.path.relpath(on_site[target], Path(page.file.src_uri).parent)
            return f"[{link['text']}]({path}{link['anchor'] or ''})"
        if target.exists():  # Source code is not on the site.
            return link["text"]
        # MkDocs looks from the page's place on the site, where a link that is broken in a clone might work.
        return f"[{link['text']}]({os.path.relpath(target, Path(config.docs_dir, page.file.src_uri).parent)})"

    return LINK.sub(rewrite, markdown)

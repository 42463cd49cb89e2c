"""Adds to the site what lies outside docs/: the README, the examples, and a reference made from the docstrings."""

import re
from pathlib import Path

import warpwood as ww

ROOT = Path(__file__).parent.parent
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
MODULES = ("warpwood.dask", "warpwood.huggingface", "warpwood.jax")
LINK = re.compile(r"\[([^\]]+)\]\((?!https?:|#)([^)#]+)(#[^)]*)?\)")


def _relinked(markdown: str, folder: Path) -> str:
    """Links are written for the repository. One to a file that the site lacks becomes plain text."""

    def relink(link: re.Match[str]) -> str:
        path = (folder / link[2]).resolve()
        name = path.relative_to(ROOT.resolve()).as_posix()
        if name.startswith("docs/") or name in TOP_PAGES or not path.exists():
            return f"[{link[1]}]({TOP_PAGES.get(name, name.removeprefix('docs/'))}{link[3] or ''})"
        if name.startswith("examples"):
            return f"[{link[1]}](examples.md{'#' + path.stem if path.is_file() else ''})"
        return link[1]

    return LINK.sub(relink, markdown)


def _examples() -> str:
    programs = sorted(ROOT.glob("examples/*.py"))
    sections = (f"## {path.stem}\n\n```python\n{path.read_text(encoding='utf-8')}```\n" for path in programs)
    return "\n".join(["# Examples\n", *sections])


def _reference() -> dict[str, str]:
    """A page for each class or module, one for the functions, and one for the named tuples."""
    pages: dict[str, list[str]] = {module: [module] for module in MODULES}
    for name in ww.__all__:
        public = getattr(ww, name)
        page = "Functions" if not isinstance(public, type) else "Answers" if issubclass(public, tuple) else name
        pages.setdefault(page, []).append(f"warpwood.{name}")
    return {
        page: "\n\n".join([f"# {page}", *(f"::: {name}" for name in names)]) for page, names in sorted(pages.items())
    }


def on_config(config):
    config.nav.append({"Reference": [{page: f"reference/{page}.md"} for page in _reference()]})


def on_files(files, config):
    from mkdocs.structure.files import File

    pages = {page: _relinked((ROOT / name).read_text(encoding="utf-8"), ROOT) for name, page in TOP_PAGES.items()}
    pages |= {"examples.md": _examples()} | {f"reference/{page}.md": text for page, text in _reference().items()}
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.generated_by else _relinked(markdown, ROOT / "docs")

"""Bring the manual up to date: `python -m docs.refresh [PAGE...]`, in the test environment.

It writes the reference pages, runs each page's examples in a folder that has `examples/`, and renews the
output and the pictures that the page shows. tests/test_docs.py fails if any text would change.

- In a `console` block, `$ ` starts a command, and `# exit N` after it says how it ends. Any lines under it
  are its standard output, or its error if it has no output.
- A `text` block straight after a `python` block is what that prints.
- A line of `...` stands for any lines. To show new output, write one line of anything, and refresh.
- A picture NAME.png is the NAME.png that the page's examples write, or the top of their NAME.html.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from docs.reference import api_page, commands_page
from tests.support.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = {"commands.md": commands_page, "api.md": api_page}
COLUMNS = 100
PICTURE_PIXELS = (900, 900)

_BLOCK = re.compile(r"^```(console|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
_GAP = re.compile(r"^(\.\.\.\n)", re.MULTILINE)


def current_text(page, folder):
    """The page as it should be. Its examples run in the empty `folder`, and leave their files there."""
    if page.name in GENERATED:
        return GENERATED[page.name]()
    shutil.copytree(ROOT / "examples", folder / "examples")
    names = {}

    def run_block(block):
        language, code, shown = block.groups()
        if language == "console":
            return block[0].replace(code, _COMMAND.sub(_run_command, code), 1)
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        if shown is None:
            return block[0]
        return f"```python\n{code}```\n\n```text\n{renewed(shown, printed.getvalue())}```\n"

    with chdir(folder):
        return _BLOCK.sub(run_block, page.read_text("utf-8"))


def _run_command(found):
    line, shown = found.groups()
    program, *arguments = shlex.split(line.replace("\\\n", ""), comments=True)
    assert program == "treedump", line
    result, stated = run(*arguments, columns=COLUMNS), re.search(r"# exit (\d)", line)
    assert result.code == (int(stated[1]) if stated else 0), f"{line}{result.err}"
    return f"$ {line}{renewed(shown, result.out or result.err) if shown else ''}"


def renewed(shown, printed):
    """What was printed, with the gaps of `shown`: each part between them becomes the lines most like it."""
    lines = [line.rstrip() + "\n" for line in printed.splitlines()]
    parts, start = [part for part in _GAP.split(shown) if part], 0
    for position, part in enumerate(parts):
        if _GAP.match(part):
            continue
        size = part.count("\n")
        spans = [
            (first, end)
            for first in ([0] if position == 0 else range(start, len(lines)))
            for end in ([len(lines)] if position == len(parts) - 1 else range(first + 1, first + size + 3))
        ]
        first, start = max(spans, key=lambda span: _likeness(part, lines[slice(*span)]), default=(0, 0))
        parts[position] = "".join(lines[first:start])
    return "".join(parts)


def _likeness(part, lines):
    text = "".join(lines)
    return text == part, SequenceMatcher(None, part.split(), text.split(), autojunk=False).ratio()


def renew_pictures(page, folder):
    """Replace the page's pictures with small copies of those that its examples left in `folder`."""
    for target in re.findall(r"!\[.*\]\((.*)\)", page.read_text("utf-8")):
        made = folder / Path(target).name
        if (html := made.with_suffix(".html")).exists():
            browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=900,560"]
            subprocess.run([*browser, f"--screenshot={made}", html.as_uri()], check=True, capture_output=True)
        if not made.exists():  # Another page makes it.
            continue
        picture = Image.open(made).convert("RGB")
        picture.thumbnail(PICTURE_PIXELS, Image.Resampling.LANCZOS)
        picture.quantize(method=Image.Quantize.FASTOCTREE).save(page.parent / target, optimize=True)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with TemporaryDirectory() as folder:
            page.write_text(current_text(page, Path(folder)), "utf-8")
            renew_pictures(page, Path(folder))

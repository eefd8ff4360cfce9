"""Users' text in plots: never read as mathematics, and never drawn as empty boxes."""

from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.figure import FigureBase
from matplotlib.text import Text

from genesieve._messages import warn


def literal(text: object) -> str:
    """Keep Matplotlib from reading a user's label as mathematics or, in a legend, hiding it.

    A character that no installed font has is given by its code, so that labels stay distinct.
    """
    escaped = str(text).replace("$", r"\$")
    if missing := {letter for letter in escaped if not letter.isascii() and not _font_for(letter)}:
        warn(
            "Some labels have characters that no installed font can draw. Plots show their "
            "Unicode numbers instead.",
            "Install a font that has them, such as Noto Sans CJK, and clear Matplotlib's cache.",
        )
        escaped = "".join(f"[{ord(each):X}]" if each in missing else each for each in escaped)
    return f" {escaped}" if escaped.startswith("_") else escaped


def add_fonts(figure: FigureBase) -> None:
    """Let each text fall back on the fonts that have its characters."""
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if not letter.isascii()}
    if extra := sorted({_font_for(letter) for letter in letters} - {"", _usual_font()}):
        for text in texts:
            text.set_fontfamily([*rcParams["font.family"], *extra])


def _usual_font() -> str:
    return font_manager.FontProperties().get_name()


@cache
def _font_for(letter: str) -> str:
    """Name an installed font that has `letter`, the usual one if it does; or else none."""
    usual = _usual_font()
    for font in sorted(font_manager.fontManager.ttflist, key=lambda each: each.name != usual):
        is_placeholder = font.name.startswith("Last Resort")
        if not is_placeholder and font_manager.get_font(font.fname).get_char_index(ord(letter)):
            return font.name
    return ""

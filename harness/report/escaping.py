"""Escaping user-supplied text for LaTeX, Markdown, figures and file names. Jinja2 escapes HTML."""

import re
import unicodedata
from collections.abc import Callable
from hashlib import sha256

FIGURE_SPACE = "\N{FIGURE SPACE}"  # as wide as a digit
GREEK_NAMES = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "mu"),
    *("nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
)
LATEX_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # LaTeX would parse them as options of \\
    **{symbol: rf"\texttt{{\char{ord(symbol)}}}" for symbol in '"`^~'},  # the default text font lacks them
    **{"\\": r"\textbackslash{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}"},
    **{"ł": r"\l{}", "Ł": r"\L{}", "£": r"\pounds{}", "€": r"\texteuro{}", "¥": r"\textyen{}"},
    **{"\N{EN DASH}": r"\textendash{}", "\N{MULTIPLICATION SIGN}": r"$\times$", "µ": r"$\mu$"},
    "±": r"$\pm$",
    "\N{EM DASH}": r"\textemdash{}",
    **{"\N{LEFT SINGLE QUOTATION MARK}": "`", "\N{RIGHT SINGLE QUOTATION MARK}": "'"},
    **{unicodedata.lookup(f"GREEK SMALL LETTER {name}"): f"$\\{name}$" for name in GREEK_NAMES},
    "\N{GREEK SMALL LETTER LAMDA}": r"$\lambda$",
}
LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def escape_unprintable(text: str, is_supported: Callable[[str], object] = str.isprintable) -> str:
    """Join `text` into one line, and replace unprintable or unsupported characters with code points."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(
        character if character.isprintable() and is_supported(character) else f"[U+{ord(character):04X}]"
        for character in text
    )


def escape_latex(text: str) -> str:
    """Return ASCII source that pdflatex typesets as `text` without any package."""
    supported_text = escape_unprintable(text, _encode_latex_character)
    source = "".join(_encode_latex_character(character) or "" for character in supported_text)
    padding = r"\hphantom{0}" * (len(text) - len(text.rstrip(FIGURE_SPACE)))
    return re.sub(r"(?<=[-',])(?=[-',])", "{}", source) + padding  # the braces prevent ligatures


def _encode_latex_character(character: str) -> str | None:
    if character in LATEX_ESCAPES or character.isascii():
        return LATEX_ESCAPES.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in LATEX_ACCENTS:
        return f"\\{LATEX_ACCENTS[accent]}{{{letter}}}"
    return None


def escape_markdown(text: str) -> str:
    """Return Markdown that renders as `text`, also inside a table cell."""
    return re.sub(r"([\\`*_\[\]<>|~&$#]|^\+)", r"\\\1", escape_unprintable(text))


def build_file_name(subject: str, *parts: str) -> str:
    """Join the slugs of `subject` and of the non-empty `parts` with underscores."""
    hyphenated_parts = (part.replace(",", "").replace(" ", "-").replace("_", "-") for part in parts if part)
    return "_".join(map(to_slug, [subject, *hyphenated_parts]))


def to_slug(name: str) -> str:
    """Make `name` safe for any file system and for \\includegraphics. A hash suffix keeps slugs distinct."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", ascii_name))[:60]
    if slug == name:
        return slug
    return f"{slug}-{sha256(name.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")

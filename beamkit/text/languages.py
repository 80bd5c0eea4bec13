"""Languages by any of their usual names, and finding one among a model's own codes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import langcodes

from beamkit.errors import UsageError
from beamkit.text.scripts import UNSPACED_SCRIPTS

WESTERN_CODE_PAGE = "windows-1252"
# What Windows saves a language in, where that is neither Unicode nor the Western code page.
_CODE_PAGES = {
    "windows-1250": ("bs", "cs", "hr", "hu", "pl", "ro", "sk", "sl", "sq"),
    "windows-1251": ("be", "bg", "mk", "ru", "uk"),
    "windows-1253": ("el",),
    "windows-1254": ("az", "tr"),
    "windows-1255": ("he",),
    "windows-1256": ("ar", "fa", "ur"),
    "windows-1257": ("et", "lt", "lv"),
    "windows-1258": ("vi",),
}


def _from_code(code: str) -> langcodes.Language | None:
    try:
        tag = langcodes.Language.get(code)
    except ValueError:
        return None
    return tag if tag.language and langcodes.tag_is_valid(tag.language) else None


def _find(name: str) -> langcodes.Language | None:
    try:
        return langcodes.find(name)
    except LookupError:
        return None


def _from_name(name: str) -> langcodes.Language | None:
    """langcodes takes any name that this one begins with, and so `Malayalum` for Malay."""
    if (tag := _find(name)) is None or _find(name[:-1]) != tag:
        return tag
    own = (tag.display_name(), tag.language_name(), tag.autonym())
    return tag if name.casefold() in map(str.casefold, own) else None


def _family(tag: langcodes.Language) -> str | None:
    """The same for a macrolanguage and its main member: `ar` and `arb`, `no` and `nb`."""
    language = tag.prefer_macrolanguage().language
    return "no" if language == "nb" else language


@dataclass(frozen=True)
class Language:
    given: str
    tag: langcodes.Language

    @staticmethod
    def parse(name: str) -> "Language":
        """`de`, `German`, `Deutsch`, `deu_Latn` and `de-DE` all name German."""
        tag = _from_code(name.strip())
        if tag is None and len(name.strip()) > 3:
            tag = _from_name(name.strip())
        if tag is None:
            raise UsageError(
                f"{name!r} names no language. Give a code or name, such as de, deu_Latn or German."
            )
        return Language(name, tag)

    @staticmethod
    def of_model(code: str) -> "Language | None":
        """None unless `code` is a single language: Marian also has groups, such as `gem`."""
        tag = _from_code(code) if re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", code) else None
        if tag is None or tag.language_name().endswith("languages") or len(tag.language or "") > 3:
            return None
        return Language(code, tag)

    @property
    def code(self) -> str:
        """The shortest code, such as `de`."""
        return self.tag.prefer_macrolanguage().language or self.given

    @property
    def name(self) -> str:
        """In English, with the script where it is not the language's usual one."""
        plain = langcodes.Language.get(self.tag.language or self.given)
        if self._script == plain.maximize().script:
            return plain.display_name()
        return plain.update_dict({"script": self._script}).display_name()

    @property
    def column_names(self) -> tuple[str, ...]:
        """What a column of its texts may be called."""
        return self.given, self.code, self.name, f"translation.{self.code}"

    @property
    def _script(self) -> str | None:
        return self.tag.maximize().script

    @property
    def uses_spaces(self) -> bool:
        return not any(self._script in script.codes for script in UNSPACED_SCRIPTS)

    @property
    def code_page(self) -> str | None:
        return next((page for page, codes in _CODE_PAGES.items() if self.code in codes), None)

    def among(self, codes: Iterable[str]) -> str | None:
        """The code for this language, if there is one. A neighbouring language does not count."""
        ranked = []
        for code in codes:
            tag = _from_code(code)
            if tag is None or _family(tag) != _family(self.tag):
                continue
            other_script = tag.script is not None and tag.script != self._script
            if other_script and self.tag.script is not None and code != self.given:
                continue
            differences = (
                code != self.given,
                other_script,
                tag.language != self.tag.language,
                tag.territory != self.tag.territory,
                tag.script is None,
            )
            ranked.append((differences, code))
        return min(ranked)[1] if ranked else None

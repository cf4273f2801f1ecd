"""MediaWiki's XML dumps, in any language."""

import html
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from tagtide.errors import TagtideError, UsageError
from tagtide.resources.knowledge.blocks import Advance, read_blocks
from tagtide.resources.knowledge.pages import Pages, pages_of

_INERT = re.compile(r"<!--.*?(?:-->|\Z)|<(nowiki|pre|math|syntaxhighlight)\b[^<>/]*>.*?(?:</\1>|\Z)", re.DOTALL)
# Only the start of a link is matched, so those in the caption of a file are found too.
_LINK = re.compile(r"\[\[([^\[\]|#{}<>\n]+)[|#\]]")
# A dump does not say which pages disambiguate. These are the templates of the larger Wikipedias.
_DISAMBIGUATION = re.compile(
    r"\{\{\s*(?:(?:[\w-]+ ){0,3}disambiguation|disambig\w*|disamb|dab|dis|hndis|geodis|numberdis|消歧[义義][页頁]?"
    r"|分歧[义義页頁]|begriffsklärung|homonymie|desambiguaci[óo]n?|desambiguação|desambig|dp|ujednoznacznienie"
    r"|förgrening|aimai|曖昧さ回避|동음이의|неоднозначность|многозначность|توضيح|ابهام‌زدایی|anlam ayrımı"
    r"|rozcestník|täsmennyssivu|trang định hướng)\s*[|}]",
    re.IGNORECASE,
)
_DISAMBIGUATING_TITLES = ("(disambiguation)", "(消歧义)", "(消歧義)")
_CATEGORY_ALIASES = ("category", "分类", "分類")  # These work beside the name that a dump gives.


class _Site(NamedTuple):
    path: Path
    category_prefixes: frozenset[str]
    first_letter: bool


def dump_jobs(path: Path, cores: int, advance: Advance) -> Iterator[Callable[[], Pages]]:
    """A job, for any process, for each block of pages."""
    site, line, block = None, 1, b""
    for block in read_blocks(path, b"</page>", cores, advance):
        if site is None:
            site = _site(path, block)
        if block.endswith(b"</page>"):
            start = max(0, block.find(b"<page>"))
            yield partial(_read_pages, site, block[start:], line + block.count(b"\n", 0, start))
            line += block.count(b"\n")
    if not block.rstrip().endswith(b"</mediawiki>") or b"<page>" in block:
        raise TagtideError(f"{path}: the dump is truncated: it does not end with </mediawiki>; fetch it again")


def _site(path: Path, head: bytes) -> _Site:
    if b"<mediawiki" not in head[:4096]:
        raise UsageError(f"{path}: not a MediaWiki XML dump in UTF-8: it does not begin with <mediawiki>")
    found = re.search(rb"<siteinfo>.*?</siteinfo>", head, re.DOTALL)
    info = _parse(path, found[0], 1 + head.count(b"\n", 0, found.start())) if found else ElementTree.Element("none")
    category = info.findtext(".//namespace[@key='14']") or "category"
    return _Site(path, frozenset([category.lower(), *_CATEGORY_ALIASES]), info.findtext(".//case") != "case-sensitive")


def _parse(path: Path, xml: bytes, line: int) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(b"<block>" + xml + b"</block>")
    except ElementTree.ParseError as error:
        raise TagtideError(f"{path}:{line + error.position[0] - 1}: bad XML: {ErrorString(error.code)}") from None


def _read_pages(site: _Site, xml: bytes, line: int) -> Pages:
    titles, links, categories, redirects, set_aside = [], [], [], [], 0
    for page in _parse(site.path, xml, line):
        title = page.findtext("title")
        if not title or page.findtext("ns", "0") != "0":
            continue
        text = _INERT.sub("", page.findtext("revision[last()]/text", ""))
        targets = [html.unescape(target) for target in _LINK.findall(text)]
        if (redirect := page.find("redirect")) is not None:
            # A redirect to a section names a part of the article's subject, which is no synonym of it.
            if "#" not in text.partition("[[")[2].partition("]]")[0]:
                redirects.append((title, redirect.get("title") or "".join(targets[:1])))
        elif title.endswith(_DISAMBIGUATING_TITLES) or "__DISAMBIG__" in text or _DISAMBIGUATION.search(text):
            set_aside += 1
        else:
            titles.append(title)
            for target in targets:
                prefix, colon, name = target.partition(":")
                if colon and prefix.strip().replace("_", " ").lower() in site.category_prefixes:
                    categories.append((title, name))
                else:
                    links.append((title, target.removeprefix(":")))
    return pages_of(titles, links, categories, redirects, set_aside, site.first_letter)

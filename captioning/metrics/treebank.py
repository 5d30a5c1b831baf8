"""What counts as one token for Stanford's Penn Treebank tokenizer (version 3.4.1), as regular expressions.

The oddities are its own, and are kept because published scores include them.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Rule(NamedTuple):
    """Group 1 of the pattern is the token. The rest is context, which counts towards the longest match."""

    pattern: re.Pattern[str]
    spell: Callable[[str], str]


# Abbreviations keep their full stop.
_TITLES = (
    "adj|adm|adv|alex|assoc|asst|attys?|ave|brig|capt|cf|cie|co?mdr|col|cpl|dept|det|drs?|elec|ens|ft|gen|"
    "govs?|hon|insp|invt|jos|lieut|lt|maj|messrs|mlle|mme|mrs?|ms|msgr|mt|natl|pfc|ph|pres|profs?|pvt|reps?|"
    "rev|sens?|sfc|sgt|spc|ste?|supts?|treas|vs|wm|m(?-i:[ft])g|a[.]k[.]a"
)
_SENTENCE_FINAL_ABBREVIATIONS = (
    "jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|"
    "ala|ariz|calif|colo|conn|ct|dak|fla|ga|ind|kans?|ky|md|mich|minn|mo|mont|neb|nev|okla|penn|tenn|va|vt|"
    "wisc?|wyo|(?=(?-i:[A-Z]))(?:ark|az|del|ill|la|mass|miss|ore|pa|tex|wash)|"
    "al|assn|bancorp|bhd|bldg|blvd|bros|corp|cos?|ed[.]d|esq|est|etc|ext|inc|intl|jr|ltd|ph[.]d|plc|"
    "pp?t(?-i:[ey])s?|rd|rt|seq|sq|sr|sys|tel|univ"
)
_ABBREVIATIONS_BEFORE_NUMBERS = "art|ca|figs?|nos?|op|pp|prop"
# After a lone letter, these show that its full stop ends a sentence and is not an initial's.
_SENTENCE_OPENERS = (
    "a|about|according|additionally|after|an|as|at|but|earlier|he|her|here|however|if|in|it|last|many|more|"
    "mr[.]|ms[.]|now|once|one|other|our|she|since|so|some|such|that|the|their|then|there|these|they|this|we|"
    "what|when|while|yet|you"
)
_FILE_EXTENSIONS = (
    "bat|bmp|c|cgi|class|cpp|dll|docx?|exe|gif|gz|h|html?|jar|java|jpe?g|mov|mp3|pdf|php|pl|png|ppt|ps|py|"
    "sql|tar|txt|wav|x|xml|zip"
)

_APOSTROPHE = r"(?:['\x92\u2019]|&apos;)"
_LOOSE_APOSTROPHE = r"(?:['`\x91\x92\u2018\u2019\u201b]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:[msd]|re|ve|ll)"
_NOT = rf"[nN]{_LOOSE_APOSTROPHE}[tT]"
_NUMERALS = r"\xb2\xb3\xb9\xbc-\xbe\u2070\u2074-\u2089\u2150-\u2189\u2460-\u2bff"  # \w has these, too
_LETTER = rf"[^\W\d_{_NUMERALS}]"
_ALPHANUMERIC = rf"[^\W_{_NUMERALS}]"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
_TAG_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*"
_TAG = (
    rf"<(?:[!?][A-Za-z-][^>]*|/{_TAG_NAME} *|"
    rf"""{_TAG_NAME}(?: +{_TAG_NAME}(?: *= *(?:'[^']*'|"[^"]*"))?)* */? *)>"""
)
_URL_PATH = r"""[^\s"<>|()]+[^\s"<>|.!?(){},-]"""
_SYMBOL = (
    r"[-!$%&*+,./:;<=>?\\^|~\x80\xa1-\xa9\xac\xae-\xb1\xb4\xb6-\xb8\xbc-\xbf\xd7\xf7\u0589\u05be\u05c0\u05c3"
    r"\u05c6\u05f3\u05f4\u0600-\u0603\u0606-\u060c\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d"
    r"\u07f6-\u07f8\u0964\u0965\u0e3f\u0e4f\u1fbd\u2016\u2017\u2020-\u2023\u2030-\u2038\u203b\u203e-\u2042"
    r"\u2044\u207a-\u207e\u208a-\u208e\u20a0\u20a4\u20ac\u2100-\u214f\u2153-\u215e\u2190-\u2bff\u3012"
    r"\uffe0\uffe1\uffe5\uffe6()\[\]{}]"
)

_PARENTHESES = {"(": "-LRB-", ")": "-RRB-"}
_QUOTES = {
    **dict.fromkeys("\x91\u2018\u201b\u2039", "`"),
    **dict.fromkeys("\x92\u2019\u203a", "'"),
    **dict.fromkeys("\x93\xab\u201c", "``"),
    **dict.fromkeys("\x94\xbb\u201d", "''"),
}
_SYMBOL_NAMES = (
    _PARENTHESES
    | {"[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
    | {"¢": "cents", "£": "#", "€": "$", "¤": "$", "₠": "$", "\x80": "$"}
    | {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
    | {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
)


@cache
def rules() -> list[Rule]:
    """At each place in a text the longest match wins, and of equally long ones the first in this list."""
    # Accents written as separate characters, the vowel signs of Indic scripts, and the soft hyphen.
    marks = "".join(mark for mark in map(chr, range(0x2000)) if unicodedata.category(mark)[0] == "M") + "\xad"
    letter = rf"(?>{_LETTER}|[{marks}\u02c2-\u02ff]|&[aeiouAEIOU](?i:acute|grave|uml);)"
    letters_and_digits = rf"(?:{letter}|\d)+"
    word = rf"(?={letter}){letters_and_digits}(?:[.!?](?={letter}){letters_and_digits})*"
    part = rf"(?:[dDoOlL]{_LOOSE_APOSTROPHE}{_ALPHANUMERIC})?{_ALPHANUMERIC}+"
    compound = rf"{part}(?:[-_\u058a\u2010\u2011]{part})*"
    dotted_compound = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{_ACRONYM}\.|[A-Za-z0-9\xad]+))+"
    slashed_part = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    company = r"[A-Z]+(?:(?:&(?i:amp);|[+&])[A-Z]+)+"
    eye = r"[-^x=~<>']"
    return [
        # Contractions: can not, gon na, 't is, man 's, is n't.
        _rule("(?i:can(?=not))", then="..."),
        _rule("(?i:gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me))", then=".."),
        _rule("'[tT]", then="(?i:is|was)"),
        _rule(_TAG),
        _rule(r"&(?i:MD|mdash|ndash);|[\x96\x97\u2013-\u2015]|-{2,4}", spell=lambda _: "--"),
        _rule("&(?i:amp|lt|gt);", spell=_name_symbol),
        _rule("&(?i:HT|TL|UR|LR|QC|QL|QR|odq|cdq|#[0-9]+);"),
        _rule(word, then=_CLITIC),
        _rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", then=_NOT),
        _rule(word),
        # Words that keep an apostrophe: 'n', 'em, '90s, ol', l', O'Neil, ma'am, y' all.
        _rule(f"{_APOSTROPHE}(?i:n{_APOSTROPHE}?|em|[2-9]0s|till?|cause)"),
        _rule(f"(?i:dunkin|somethin|ol|[ldj]){_APOSTROPHE}"),
        _rule(f"[A-HJ-XZn]{_LOOSE_APOSTROPHE}{_LETTER}{{2,}}"),
        _rule(f"{_LETTER}+[aeiouyAEIOUY]{_LOOSE_APOSTROPHE}[aeiouA-Z]{_LETTER}*"),
        _rule(rf"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{_LOOSE_APOSTROPHE}o)"),
        _rule(f"(?i:cap{_APOSTROPHE}n|c{_APOSTROPHE}est)"),
        _rule(f"[yY]{_APOSTROPHE}", then=_LETTER),
        # Addresses and handles.
        _rule(r"""(?i:https?)://[^\s"<>|(){}]+[^\s"<>|.!?(){},-]"""),
        _rule(rf"""(?i:www)\.(?:[^\s"<>|.!?(){{}},]+\.)+[a-zA-Z]{{2,4}}(?:/{_URL_PATH})?"""),
        _rule(rf"""(?:[^\s"`'|!(){{}}$,-_]+\.)+(?i:com|net|org|edu)(?:/{_URL_PATH})?"""),
        _rule(r"""(?:<|&lt;)?[a-zA-Z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]+\.)*[^\s"<>|(){}.]+>?"""),
        _rule(f"@[a-zA-Z_][a-zA-Z_0-9]*|#{letter}+"),
        _rule(_CLITIC, then="[^A-Za-z]", spell=_straighten_quotes),
        _rule(_NOT, then="[^A-Za-z]", spell=_straighten_quotes),
        # Dates, numbers, fractions and money.
        _rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
        _rule(r"[-+]?(?:\d*(?:[.:,\xad\u066b\u066c]\d+)+|\d+)"),
        _rule(r"[\u207a\u207b\u208a\u208b]?(?:[\u2070\xb9\xb2\xb3\u2074-\u2079]+|[\u2080-\u2089]+)"),
        _rule(r"(?:\d{1,4}[- \xa0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}"),
        _rule(r"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&(?:amp;)?(?:p-500|ls))", spell=_unescape_ampersands),
        _rule(rf"{_APOSTROPHE}[0-9][0-9]", then=r"\s"),
        _rule(rf"{slashed_part}(?:\\?/{slashed_part}){{1,2}}"),
        _rule(r"[A-Z]*\$|(?i:[cf]#|c\+\+)"),
        # Abbreviations. The end of a caption counts as the start of a sentence.
        _rule("[A-Za-z]", then=rf"\.\s+(?:(?=[A-Z])(?i:{_SENTENCE_OPENERS})\s|{_TAG}\s|$)"),
        _rule(rf"(?i:{_SENTENCE_FINAL_ABBREVIATIONS})\.", then="(?s:..)"),
        _rule(rf"(?:{_ACRONYM}|(?i:{_TITLES})|[A-Za-z])\."),
        _rule(r"(?i:(?:canada|sino|korean|eu|japan|non)-u\.s|u\.s\.-(?:u\.k|u\.s\.s\.r))", then=r"\s"),
        _rule(rf"(?i:{_ABBREVIATIONS_BEFORE_NUMBERS})\.", then=r"\s?\d"),
        _rule(rf"{letters_and_digits}(?:\.{letters_and_digits})*\.(?i:{_FILE_EXTENSIONS})", then=r"[\s.?!,]"),
        *(_rule(rf"{stem}\.", then="[,;:]") for stem in (word, compound, dotted_compound)),
        _rule(rf"{company}\.", then="[,;:]", spell=_unescape_ampersands),
        # Telephone numbers.
        _rule(
            r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])"
            r"[0-9]{3,4}[- \xa0]?[0-9]{3,5}",
            spell=_name_parentheses,
        ),
        _rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
        # Smileys.
        _rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", then="[^A-Za-z0-9]", spell=_name_parentheses),
        _rule(rf"{eye}_{eye}|\({eye}[_.]?{eye}\)|\([\^x=~<>']-[\^x=~<>'`]\)", spell=_name_parentheses),
        # Compounds: t-shirt, 3.5-inch, AT&T.
        _rule(dotted_compound),
        _rule(compound),
        _rule(company, spell=_unescape_ampersands),
        # Quotes and other marks. A straight quote before a word opens a quotation, so 'sup holds no 's.
        _rule("'", then=r"[A-Za-z]\S"),
        _rule(_CLITIC, spell=_straighten_quotes),
        _rule(_NOT, spell=_straighten_quotes),
        _rule("''?|\"|&(?i:quot|apos|nbsp);", spell=lambda _: "'"),
        _rule(r"[`\x91-\x94\xab\xbb\u2018-\u201f\u2039\u203a]{1,2}", spell=_straighten_quotes),
        _rule(r"\.{3,5}|(?:\.[ \xa0]){2,4}\.", spell=lambda _: "..."),
        _rule(r"[?!]+|-{5,}|\*+|(?:\\\*){1,3}|@+|#+|_+|<<|>>"),
        _rule(_SYMBOL, spell=_name_symbol),
    ]


def _rule(token: str, then: str = "", spell: Callable[[str], str] = str) -> Rule:
    return Rule(re.compile(f"({token})(?:{then})"), spell)


def _name_symbol(token: str) -> str:
    return _SYMBOL_NAMES.get(token.lower(), token)


def _name_parentheses(token: str) -> str:
    return token.translate(str.maketrans(_PARENTHESES))


def _straighten_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(str.maketrans(_QUOTES))


def _unescape_ampersands(token: str) -> str:
    return re.sub("(?i)&amp;", "&", token)

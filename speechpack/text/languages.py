"""The many ways to write a language, and the one tag that each stands for."""

import re
from collections.abc import Iterable

# For each language that espeak-ng or num2words knows: its shortest ISO 639 code, its other codes and its English names.
# Those in capitals are evident: they are taken for a language even where a speaker could stand. `ben` is not.
_SPELLINGS = """
AF/afr/afrikaans AM/amh/amharic an/arg/aragonese AR/ARA/arb/ARABIC as/asm/assamese AZ/aze/azj/azerbaijani
ba/bak/bashkir BE/bel/belarusian BG/bul/bulgarian BN/ben/bengali/bangla bpy/bishnupriya BS/bos/bosnian CA/cat/catalan
ce/che/chechen chr/cherokee CS/CES/cze/czech cv/chv/chuvash CY/cym/wel/welsh DA/dan/danish DE/DEU/GER/GERMAN
EL/ELL/gre/greek EN/ENG/ENGLISH EO/epo/esperanto ES/SPA/SPANISH ET/est/ekk/estonian EU/eus/baq/basque
FA/FAS/per/pes/persian/farsi FI/FIN/finnish FR/FRA/fre/FRENCH GA/gle/irish gd/gla/scottish_gaelic gn/grn/guarani
grc/ancient_greek GU/guj/gujarati hak/hakka haw/hawaiian HE/HEB/iw/hebrew HI/HIN/HINDI HR/hrv/croatian
ht/hat/haitian/haitian_creole HU/HUN/hungarian HY/hye/arm/armenian hyw/western_armenian ia/ina/interlingua
ID/IND/indonesian io/ido IS/isl/ice/icelandic IT/ITA/ITALIAN JA/JPN/JP/JAPANESE jbo/lojban KA/kat/geo/georgian
KK/kaz/kz/kazakh kl/kal/kalaallisut KN/kan/kannada KO/KOR/KOREAN kok/konkani ku/kur/kmr/kurdish KY/kir/kyrgyz/kirghiz
la/lat/latin lb/ltz/luxembourgish lfn/lingua_franca_nova LT/lit/lithuanian ltg/latgalian LV/lav/lvs/latvian
mi/mri/mao/maori MK/mkd/mac/macedonian ML/mal/malayalam MR/mar/marathi MS/msa/may/zsm/malay MT/mlt/maltese
MY/mya/bur/burmese NB/nob/NO/NOR/norwegian/bokmål nci/classical_nahuatl NE/nep/npi/nepali NL/NLD/dut/DUTCH nog/nogai
om/orm/oromo or/ori/ory/odia/oriya PA/pan/punjabi/panjabi pap/papiamento PL/POL/POLISH PT/POR/PORTUGUESE
qu/que/quechua quc/kiche RO/ron/rum/romanian RU/RUS/RUSSIAN sd/snd/sindhi shn/shan SI/sin/sinhala SK/slk/slo/slovak
SL/slv/slovenian/slovene smj/lule_sami SQ/sqi/alb/albanian SR/srp/serbian SV/SWE/swedish SW/SWA/swh/swahili
TA/tam/tamil TE/tel/telugu tet/tetum TG/tgk/tajik TH/THA/thai tk/tuk/turkmen tn/tsn/tswana TR/TUR/TURKISH tt/tat/tatar
ug/uig/uyghur/uighur UK/UKR/ukrainian UR/URD/urdu UZ/uzb/uzn/uzbek VI/VIE/VIETNAMESE YUE/CANTONESE/cantonese_chinese
ZH/ZHO/chi/CMN/CHINESE/MANDARIN/mandarin_chinese
"""
_OWN_NAMES = "de/deutsch es/español fr/français it/italiano nl/nederlands pl/polski pt/português ru/русский"
_CODES = {
    spelling: entry.split("/")[0]
    for entry in f"{_SPELLINGS} {_OWN_NAMES}".lower().split()
    for spelling in entry.split("/")
}
_WITHOUT_TAG = "GL HA IG JV KM KR LO MN NN PS RW SO TL XH YO ZU"  # evident too, but neither program knows them
_EVIDENT = {spelling.lower() for spelling in re.findall(r"[A-Z]+", f"{_SPELLINGS} {_WITHOUT_TAG}")}

# Tags that mean the same. Where espeak-ng has a voice for them, the tag that is kept is that voice's name.
_SAME_TAGS = {
    "en": "en-us",
    "en-uk": "en-gb",
    "fr": "fr-fr",
    "zh": "cmn-latn-pinyin",  # the voice `cmn` reads most characters as English
    "zh-cmn": "cmn-latn-pinyin",
    "zh-hk": "yue",
    "zh-mo": "yue",
    "zh-yue": "yue",
    "zh-hak": "hak",
}
# In other languages, the region changes neither the voice nor the way that numbers are written.
_REGIONS_DIFFER = ("ar", "de", "en", "es", "fr", "it", "pt", "zh")
_HOME_REGIONS = ("de-de", "es-es", "it-it", "zh-cn", "zh-sg", "zh-tw")
_TAG = re.compile(r"(?P<name>\w+?)(?:-(?P<script>[a-z]{4}))?(?:-(?P<region>[a-z]{2}|[0-9]{3}|cmn|yue|hak))?")
_DIALECT = re.compile(r"en-gb-scotland|en-us-nyc|fa-latn|ru-lv|cmn-latn-pinyin|(?:en-gb|vi-vn)-x-[a-z]+")


def language_tag(value: str) -> str | None:
    """The tag for a language's code, locale or English name, if it is known.

    >>> [language_tag(value) for value in ("EN", "eng", "English", "de_DE", "pt-BR", "Elvish")]
    ['en-us', 'en-us', 'en-us', 'de', 'pt-br', None]
    """
    text = _plain(value)
    if _DIALECT.fullmatch(text):
        return text
    match = _TAG.fullmatch(text)
    if match is None or match["name"] not in _CODES:
        return None
    code = _CODES[match["name"]]
    tag = f"{code}-{match['region']}" if match["region"] and code in _REGIONS_DIFFER else code
    if tag in _HOME_REGIONS:
        tag = code
    return _SAME_TAGS.get(tag, tag)


def code_and_region(language: str) -> tuple[str, str]:
    """The first two parts of a tag. The second may be empty.

    >>> code_and_region("es_MX")
    ('es', 'mx')
    """
    code, region, *_ = [*(language_tag(language) or language).replace("_", "-").split("-"), ""]
    return code, region


def are_languages(values: Iterable[str]) -> bool:
    """Whether the values of a column with no name are languages, and not the names or initials of speakers.

    >>> are_languages(["EN", "zh-CN", "eng"]), are_languages(["en", "ann"]), are_languages(["ben", "dan"])
    (True, False, False)
    >>> are_languages(["tamil", "telugu", "hindi"]), are_languages(["tamil"])
    (True, False)
    """
    matches = [_TAG.fullmatch(_plain(value)) for value in set(values) if value]
    names = [match for match in matches if match and match[0] in _CODES and len(match[0]) > 3]
    return bool(matches) and all(match and (_is_evident(match) or (match in names and names[1:])) for match in matches)


def _is_evident(tag: re.Match[str]) -> bool:
    """``de_anna`` and ``ko_001`` have the form of tags, but are speakers."""
    is_numbered = (tag["region"] or "").isdecimal() and tag["region"] != "419"
    return tag["name"] in _EVIDENT and tag["script"] in (None, "hans", "hant") and not is_numbered


def _plain(value: str) -> str:
    return "_".join(value.lower().replace("_", "-").split())

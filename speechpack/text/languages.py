"""The many ways to write a language, and the one tag that each stands for."""

import re
from collections.abc import Iterable

# For each language that espeak-ng or num2words knows: its shortest ISO 639 code, its other codes and its English names.
_SPELLINGS = """
af/afr/afrikaans am/amh/amharic an/arg/aragonese ar/ara/arb/arabic as/asm/assamese az/aze/azj/azerbaijani
ba/bak/bashkir be/bel/belarusian bg/bul/bulgarian bn/ben/bengali/bangla bpy/bishnupriya bs/bos/bosnian ca/cat/catalan
ce/che/chechen chr/cherokee cs/ces/cze/czech cv/chv/chuvash cy/cym/wel/welsh da/dan/danish de/deu/ger/german
el/ell/gre/greek en/eng/english eo/epo/esperanto es/spa/spanish et/est/ekk/estonian eu/eus/baq/basque
fa/fas/per/pes/persian/farsi fi/fin/finnish fr/fra/fre/french ga/gle/irish gd/gla/scottish_gaelic gn/grn/guarani
grc/ancient_greek gu/guj/gujarati hak/hakka haw/hawaiian he/heb/iw/hebrew hi/hin/hindi hr/hrv/croatian
ht/hat/haitian/haitian_creole hu/hun/hungarian hy/hye/arm/armenian hyw/western_armenian ia/ina/interlingua
id/ind/indonesian io/ido is/isl/ice/icelandic it/ita/italian ja/jpn/jp/japanese jbo/lojban ka/kat/geo/georgian
kk/kaz/kz/kazakh kl/kal/kalaallisut kn/kan/kannada ko/kor/korean kok/konkani ku/kur/kmr/kurdish ky/kir/kyrgyz/kirghiz
la/lat/latin lb/ltz/luxembourgish lfn/lingua_franca_nova lt/lit/lithuanian ltg/latgalian lv/lav/lvs/latvian
mi/mri/mao/maori mk/mkd/mac/macedonian ml/mal/malayalam mr/mar/marathi ms/msa/may/zsm/malay mt/mlt/maltese
my/mya/bur/burmese nb/nob/no/nor/norwegian/bokmål nci/classical_nahuatl ne/nep/npi/nepali nl/nld/dut/dutch nog/nogai
om/orm/oromo or/ori/ory/odia/oriya pa/pan/punjabi/panjabi pap/papiamento pl/pol/polish pt/por/portuguese
qu/que/quechua quc/kiche ro/ron/rum/romanian ru/rus/russian sd/snd/sindhi shn/shan si/sin/sinhala sk/slk/slo/slovak
sl/slv/slovenian/slovene smj/lule_sami sq/sqi/alb/albanian sr/srp/serbian sv/swe/swedish sw/swa/swh/swahili
ta/tam/tamil te/tel/telugu tet/tetum tg/tgk/tajik th/tha/thai tk/tuk/turkmen tn/tsn/tswana tr/tur/turkish tt/tat/tatar
ug/uig/uyghur/uighur uk/ukr/ukrainian ur/urd/urdu uz/uzb/uzn/uzbek vi/vie/vietnamese yue/cantonese/cantonese_chinese
zh/zho/chi/cmn/chinese/mandarin/mandarin_chinese
"""
_CODES = {spelling: entry.split("/")[0] for entry in _SPELLINGS.split() for spelling in entry.split("/")}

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
_TAG = re.compile(r"(?P<name>\w+?)(?:-[a-z]{4})?(?:-(?P<region>[a-z]{2}|[0-9]{3}|cmn|yue|hak))?")
_DIALECT = re.compile(r"en-gb-scotland|en-us-nyc|fa-latn|ru-lv|cmn-latn-pinyin|(?:en-gb|vi-vn)-x-[a-z]+")


def language_tag(value: str) -> str | None:
    """The tag for a language's code, locale or English name, if it is known.

    >>> [language_tag(value) for value in ("EN", "eng", "English", "de_DE", "pt-BR", "Elvish")]
    ['en-us', 'en-us', 'en-us', 'de', 'pt-br', None]
    """
    text = "_".join(value.lower().replace("_", "-").split())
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


_LANGUAGES = frozenset(
    """af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu ha he hi hr hu hy id ig is it ja jp jv
    ka kk km kn ko kr ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru rw si sk sl so sq sr sv sw ta te
    tg th tl tr uk ur uz vi xh yo zh zu ara ces cmn deu ell eng fas fin fra ger heb hin hun ind ita jpn kor nld nor pol
    por rus spa swa swe tha tur ukr urd vie yue zho arabic cantonese chinese dutch english french german hindi italian
    japanese korean mandarin polish portuguese russian spanish turkish vietnamese""".split()  # noqa: SIM905
)
_WITH_REGION = re.compile(r"([A-Za-z]+)(?:[-_](?:[A-Za-z]{2}|419|Han[st]))?")


def are_languages(values: Iterable[str]) -> bool:
    """
    >>> are_languages(["EN", "zh-CN", "eng"]), are_languages(["en", "ann"])
    (True, False)
    """
    matches = [_WITH_REGION.fullmatch(value) for value in set(values) if value]
    return bool(matches) and all(match and match[1].lower() in _LANGUAGES for match in matches)

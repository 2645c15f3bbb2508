"""Classification of properties by name: non-negative amounts and signed quantities."""

import re
from functools import lru_cache
from unicodedata import normalize

from soilcal.core.units import NAME_CACHE_SIZE, split_header

# Each pattern is matched against the output of `normalize_name`.
PH = re.compile(r"(soil |buffer )?ph( .*|h2o|w|ca(cl2)?|kcl)?")
TEXTURE = re.compile(r"(total |fine |coarse )?(clay|silt|sand)( content| tot(al)?)?")
CONTENT = re.compile(
    r"(soil |total |organic )*(s?o[cm]|t[ocn]c?|c ?(org|iso)|[cn]t|carbon|nitrogen|matter|caco3|"
    r"e?cec)"
)
NUTRIENT = re.compile(
    r"((total|available|exch\w*|extr\w*) )?(c|n|p|k|s|ca|mg|na|al|fe|mn|zn|cu|humus|ec)( total)?"
)
# Peat holds more than its own weight of water, and saturations are ratios of two analyses.
RATIO = re.compile(r".*\b(moisture|water|whc|sat(uration)?|bs|recovery)\b.*")
CARBON = re.compile(r"(soil |total |organic )*(s?oc|to?c|c ?(org|iso)|ct|carbon)")
NITROGEN = re.compile(r"(soil |total )*(tn|nt|nitrogen)|total n|n total")
DENSITY = re.compile(r"(dry |soil )?(bd|bulk ?density)")
CARBON_ISOTOPE = re.compile(r".*(δ|\bd|delta) ?(13 ?c|c ?13).*")
NITROGEN_ISOTOPE = re.compile(r".*(δ|\bd|delta) ?(15 ?n|n ?15).*")

SIGNED = re.compile(
    r"δ|delta|(?<!ex)change|balance|bilan|differen|sequest|minerali[sz]ation|anomal|"
    r"\bd ?(\d+ ?[a-z]{1,2}|[cnosh] ?\d+|s?o[cm]|ph)\b|(water|matric|osmotic|zeta) potential|"
    r"\b(diff|net|gain|loss(?! on)|flux|trend|bias|log(10|2)?|ln|redox|eh|orp|temp(erature)?)\b"
)
# A name made only of these words is that of an amount. Any other word may mean a difference.
AMOUNT_WORDS = re.compile(
    r"s?o[cm]|t[iocn]c?|s?ic|c|org|corg|ciso|[cn]t|carbon(ates?)?|nitrogen|matter|humus|caco3|loi|"
    r"e?cec|ec|clay|silt|sand|gravel|bd|density|moisture|water|phosphorus|potassium|calcium|"
    r"magnesium|sodium|n|p|k|s|b|ca|mg|na|al|fe|mn|zn|cu|cd|pb|ni|cr|no3|nh4|p2o5|k2o|"
    r"soil|total|tot|(in)?organic|available|exch\w*|extr\w*|content|stocks?|fine|coarse|bulk|dry|"
    r"olsen|bray|mehlich|colwell|m3|\d+|cm"
)


@lru_cache(maxsize=NAME_CACHE_SIZE)
def normalize_name(name: str) -> str:
    """Return the lower-case words of `name`, without its unit: `δ¹³C (‰)` gives `δ13c`."""
    bare_name = normalize("NFKC", split_header(name)[0][:100]).replace("∆", "Δ")
    return " ".join(re.findall(r"[^\W_]+", bare_name.lower()))


def is_signed(name: str, unit: str | None = None) -> bool:
    """Return whether `name` or `unit` denotes a quantity that can be negative, such as a change."""
    return "‰" in (unit or name) or bool(SIGNED.search(normalize_name(name)))


def is_amount(name: str) -> bool:
    """Return whether `name` is a known soil property that cannot be negative."""
    words = normalize_name(name)
    if not words or is_signed(name):
        return False
    return bool(PH.fullmatch(words)) or all(map(AMOUNT_WORDS.fullmatch, words.split()))

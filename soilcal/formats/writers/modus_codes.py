"""MODUS v1 elements and test ids for a laboratory's own names of properties and methods.

Nothing is guessed: a word that is not understood leaves the name as it is, or the test unspecified.
"""

import re

from soilcal.core.units import split_header
from soilcal.formats.tables.headers import normalize_header
from soilcal.formats.writers.result_table import Analyte

ELEMENTS = {
    "OM": r"s?om|(soil )?organic matter|(?=loi$)",
    "TOC": r"toc|total organic carbon",
    "OC": r"s?oc|c ?org|org c|(soil )?organic c(arbon)?",
    "TN": r"tn|nt|n tot(al)?|total n(itrogen)?",
    "BpH": r"bph|buffer ph|ph buffer",
    "pH": r"ph",
    "CEC": r"cec|cation exchange capacity",
    "Clay": r"clay",
    "Silt": r"silt",
    "Sand": r"sand",
    "P": r"p|phosphorus",
    "K": r"k|potassium",
    "EC": r"ec|electrical conductivity",
}
# Terms in method names. Punctuation is removed first, so 1:2.5 is `1 2 5`.
METHOD_TERMS = {
    "ignition": r"loss on ignition|loi",
    "calculated": r"calculated|sum of cations",
    "walkley": r"walkley( and)? ?black|wb",
    "combustion": r"(dry )?combustion|dumas",
    "water": r"water|h2o",
    "cacl2": r"(0 01 ?m )?ca ?cl2",
    "kcl": r"kcl",
    "smp": r"smp( buffer)?",
    "acetate": r"ammonium acetate|nh4 ?o?ac",
    "hydrometer": r"hydrometer",
    "pipette": r"pipette",
    "bray1": r"bray ?(p ?)?(1|i)(?! (7|10)\b)",
    "bray": r"bray( ?(p ?)?(2|ii))?",
    "olsen": r"olsen",
    "mehlich3": r"mehlich ?(3|iii)|m3",
    "icp": r"icp( [oa]es)?",
    "colour": r"colou?rimetr(y|ic)",
    "titration": r"titration",
    "paste": r"(saturat(ed|ion) )?paste",
    "1:2.5": r"1 2 5",
    **{f"1:{parts}": f"1 {parts}" for parts in (1, 2, 5, 7, 10)},
    "": r"by|in|soil|method|extract(ion|able)?|suspension",
}
# Elements, the terms that a method must have, those that it may have, and its id.
TESTS = (
    ("OM", "ignition", "", "S-SOM-LOI.15"),
    ("OM", "calculated", "", "S-OM.19"),
    ("OC TOC", "walkley", "titration", "S-OC-WB.12"),
    ("OC TOC", "combustion", "", "S-TOC.16"),
    ("TN", "combustion", "", "S-TN.16"),
    ("pH", "cacl2 1:2", "", "S-PH-1:2.02.08"),
    ("pH", "water 1:2.5", "", "S-PH-1:2.5.02.07"),
    ("pH", "water 1:1", "", "S-PH-1:1.02.07"),
    ("BpH", "smp", "", "S-BPH-SMPB.02"),
    ("CEC", "acetate", "", "S-CEC-NH4N.05"),
    ("CEC", "calculated", "", "S-CEC.19"),
    ("Clay Silt Sand", "hydrometer", "", "S-{}-SED.10"),
    ("Clay Silt Sand", "pipette", "", "S-{}-SED.11"),
    ("P", "bray1", "1:10 colour", "S-P-B1-1:10.01.03"),
    ("P", "olsen", "colour", "S-P-BIC.01.03"),
    ("P", "mehlich3 icp", "", "S-P-M3.04"),
    ("K", "acetate", "", "S-K-NH4AC.05"),
    ("K", "mehlich3", "", "S-K-M3.05"),
    ("EC", "1:1", "water", "S-EC-1:1.03"),
    ("EC", "1:5", "water", "S-EC-1:5.03"),
    ("EC", "paste", "", "S-EC-SP.03"),
)
TEST_ID = re.compile(r"S[-.][\w:.+-]+|L_MODV2_SOIL_\w+", re.ASCII)
UNKNOWN_TEST = "UNSPECIFIED"
UNITS = {"g/100 g": "%", "cmol(+)/kg": "cmol/kg"}


def _parse_method_terms(text: str) -> set[str] | None:
    """Return the method terms in `text`; None if it has an unknown word."""
    terms = set()
    for term, pattern in METHOD_TERMS.items():
        text, match_count = re.subn(rf"\b({pattern})\b", "|", text)
        if match_count and term:
            terms.add(term)
    return None if text.strip("| ") else terms


def _parse_analyte_name(analyte: Analyte) -> tuple[str, set[str]]:
    """Return the element, and the method terms in a name such as `P_Olsen`."""
    name = normalize_header(re.sub("(?i)^(b?)ph", r"\1ph", split_header(analyte.name)[0]))
    for element, pattern in ELEMENTS.items():
        match = re.match(rf"({pattern})\b", name)
        if match and (terms := _parse_method_terms(name[match.end() :])) is not None:
            method = (analyte.method or "").lower()
            buffered = "smp" in terms or re.search(r"buffer|\bsmp\b|^s-bph", method)
            return "BpH" if element == "pH" and buffered else element, terms
    return analyte.name, set()


def get_modus_element(analyte: Analyte) -> str:
    """Return the MODUS element, or the property's name if MODUS has none for it."""
    return _parse_analyte_name(analyte)[0]


def get_modus_test_id(analyte: Analyte) -> str:
    """Return the MODUS test id. A method that is already a test id is returned unchanged."""
    method = (analyte.method or "").strip()
    if TEST_ID.fullmatch(method):
        return method
    (element, name_terms), method_terms = (
        _parse_analyte_name(analyte),
        _parse_method_terms(normalize_header(method)),
    )
    # A property that mixes two methods has no test id.
    if method_terms is not None and " + " not in method:
        for elements, required, allowed, test in TESTS:
            is_match = (
                {*required.split()}
                <= name_terms | method_terms
                <= {*required.split(), *allowed.split()}
            )
            if is_match and element in elements.split():
                return test.format(element.upper())
    return UNKNOWN_TEST


def get_modus_unit(analyte: Analyte) -> str:
    if analyte.unit:
        return UNITS.get(analyte.unit, analyte.unit)
    return "none" if get_modus_element(analyte) in ("pH", "BpH") else "unspecified"

"""What a column's name says about whether it names or numbers people."""

import re
import unicodedata
from enum import Enum, auto


class Header(Enum):
    IDENTIFIER = auto()
    """Says so outright: "patient_id", "surname"."""
    PERSON = auto()
    """Could also head a flag or a few categories: "patient", "student"."""
    PERSONAL_TEXT = auto()
    """Could also head a flag or an amount: "phone", "address", "notes"."""
    ID = auto()
    """Numbers something, which may be a ward or a visit: "unit_id"."""
    THING = auto()
    """Names something that is no person: "drug_name", "diagnosis_code"."""
    AREA = auto()
    QUANTITY = auto()
    """Heads a measurement or a time, however large or regular its numbers are."""
    SILENT = auto()


_PEOPLE = (
    "patient|pat|pt|subject|subj|participant|respondent|customer|cust|client|employee|emp|member|student|pupil"
    "|donor|beneficiary|applicant|candidate|voter|resident|enrollee|user|individual|person"
)
_OTHERS = (
    "household|hh|family|fam|case|record|child|mother|father|parent|spouse|guardian|kin|contact|pers|resp"
)
_PAPERS = (
    "nhs|chi|bsn|cpr|medicare|medicaid|insurance|policy|passport|licen[cs]e|social security|medical record|chart"
    "|account|card|id|identity|national|tax ?(payer)?|phone|telephone|tel|mobile|fax"
)
_ID = "id|ids|identifier|uid|uuid|guid"
_NUMBER = "no|nr|nbr|num|number|key|code|ref"
_NAME_PARTS = "full|first|last|middle|given|maiden|sur|fore|nick|f|l"
_ABBREVIATIONS = (
    "mrn|ssn|nino|iban|pid|pidp|eid|usubjid|seqn|e ?mail address|(home|street|postal|ip) address"
    "|vorname|nachname|patientennummer|prenom|apellidos?|cognome|achternaam|personnummer"
)
_THINGS = (
    "drug|medication|product|item|diagnosis|diag|dx|icd|procedure|test|concept|snomed|loinc|ndc|hospital|site|ward"
    "|clinic|facility|school|department|company|brand|species|type|category|group|job|occupation|industry"
)
_AREAS = "precinct|county|district|country|state|province|region|tract|city|town|municipality|geoid|fips"
_QUANTITIES = (
    r"age|year|month|week|day|date|hour|minute|second|time|timestamp|epoch|duration|amount|income|salary|price|cost"
    r"|revenue|sale|budget|asset|balance|value|total|count|population|volume|byte|weight|score|dose|x\d*"
)
_PATTERNS = {
    Header.IDENTIFIER: (
        rf"(?!(has|is|no|n|num) )(.* )?(({_PEOPLE}|{_OTHERS}) ?({_ID}|name)|({_PEOPLE}|{_PAPERS}) ?({_NUMBER})"
        rf"|(study|national|tax) ?id|id ?({_PEOPLE})|({_NAME_PARTS}) ?name|{_ABBREVIATIONS})( ?\d+| hash(ed)?)?"
        rf"|{_ID}|name|initials|.*(姓名|氏名|身份证|住院号|病历号|病案号|门诊号|患者编号|手机号|电话号).*"
    ),
    Header.PERSON: rf"{_PEOPLE}|case|(case|record|hospital|study) ?({_NUMBER})|患者|病人",
    Header.PERSONAL_TEXT: (
        r"(.* )?(e ?mail|phone|telephone|tel|mobile|fax|address|passport|notes?|comments?|remarks?|free ?text)( ?\d+)?"
        "|.*(电话|住址|地址|邮箱|备注)"
    ),
    Header.AREA: rf"(.* )?({_AREAS})( ?({_ID}|{_NUMBER}|name))?",
    Header.THING: rf"(.* )?({_THINGS}) ?\d*( ?({_ID}|{_NUMBER}|name|label|title|desc|description))?",
    Header.ID: rf"(.* )?({_ID}|name)|(visit|encounter|admission|stay|sample|row)id",
    Header.QUANTITY: rf"(.* )?({_QUANTITIES})s?( (?!({_NUMBER})$).*)?",
}
"""In order: the first that matches decides."""


def read_header(name: str) -> Header:
    """Judge a column's name, however its words are joined.

    >>> [read_header(name).name for name in ("PatientNbr", "hhid", "ward_id", "household", "paid")]
    ['IDENTIFIER', 'IDENTIFIER', 'THING', 'SILENT', 'SILENT']
    """
    if name == "X":  # What R calls its saved row numbers.
        return Header.ID
    plain = re.sub("[\u0300-\u036f]|['’]s\\b", "", unicodedata.normalize("NFKD", name)).replace("#", " no ")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+", " ", plain).strip().lower()
    return next((kind for kind, pattern in _PATTERNS.items() if re.fullmatch(pattern, words)), Header.SILENT)

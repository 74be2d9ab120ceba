"""The phrases that change what a value means. Every gap in them is bounded. languages.toml adds other languages."""

import re
import unicodedata
from collections.abc import Sequence

from lcbench.parsing.languages import foreign


def any_of(*phrases: str, also: Sequence[str] = ()) -> re.Pattern[str]:
    """`also` names the phrases of other languages that belong with these."""
    return re.compile("|".join([rf"(?<!\w)(?:{'|'.join(phrases)})(?!\w)", *map(foreign, also)]), re.IGNORECASE)


def words(text: str) -> list[str]:
    """The words of a name, without case or accents: "unitPrice" and "Unit price" give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced.casefold()))
    return re.findall(r"[^\W_]+", plain)


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOT = r"(?:\w{1,8}n't|cannot|not|unable to|no way to|failed to|impossible to)"
_ABSENT = (
    r"n/a|null|unknown|unspecified|unavailable|unlisted|missing|absente?s?|introuvables?|inconnue?s?"
    r"|(?:non|pas) (?:trouv|pr[ée]cis|indiqu|mentionn|sp[ée]cifi|renseign|list|répertori)ée?s?"
    r"|(?:non|pas) (?:disponible|présente?|fournie?)s?|indisponibles?"
)

ABSTENTION = any_of(
    _ABSENT,
    rf"{_NOT} (?:\w+ ){{0,3}}?(?:find|found|locate|see|know|known|tell|say|determined?|count|answer|appears?"
    r"|list(?:ed)?|mention(?:ed)?|specif(?:y|ied)|stated?|given?|provided?|available|present|exists?"
    r"|contain|included?|access|information|in (?:the|this|your))",
    r"no (?:\w+ )?(?:information|info|data|mention|record|idea)|no (?:such|entry for)",
    r"(?:none|neither) of (?:\w+ ){1,4}(?:appears?|listed|found|present|exists?|(?:is|are) in)",
    r"aucune? (?:\w+ ){1,4}(?:ne figure|n'appara\w+)",
    r"ne (?:\w+ )?(?:sais|trouve|vois|peux|connais|figur\w+|précise|mentionne|contient|dispose)"
    r" (?:pas|aucune?)",
    r"n'(?:appara\w+|existe\w*|indique) pas|pas (?:pu|dans (?:le|ce))|impossible de",
    r"(?:aucune|pas d')\s?(?:information|mention|donnée|idée)s?",
    also=["unknown"],
)

# A text value may hold any words ("Missing parts kit"), so only these count, and only as the whole value.
EMPTY_VALUE = re.compile(
    rf"(?:{_ABSENT}|none|nil|aucune?|no (?:information|data)|i (?:don't|do not) know|je ne sais pas"
    r"|not (?:found|listed|specified|mentioned|stated|given|provided|available|known)|not(?= in ))"
    r"(?: (?:in|dans) (?:the|this|le|ce) [\w ]{1,30})?",
    re.IGNORECASE,
)

# Said of the reply as a whole, these take back every value in it.
_GUESS = (
    r"(?<!not )(?<!n't )(?<!than )(?<!avoid )(?<!without )guess\w*",
    r"(?:not|\w+n't) (?:\w+ )?(?:sure|certain|confident)|unsure|uncertain|made[ -]up|hypothetical",
    r"placeholders?|pas (?:\w+ )?(?:sûre?|certaine?)|incertaine?|au hasard|devin\w+|supposition",
    r"ficti[fv]e?s?",
)
GUESS = any_of(*_GUESS, also=["guess"])

HEDGE = any_of(
    *_GUESS,
    r"maybe|perhaps|possibly|probably|likely|might|may (?:be|have)|could (?:also )?(?:be|have)|either",
    r"i (?:think|believe|suppose)|assum\w+|estimat\w+|approx\w*|roughly|typical(?:ly)?|usually|generally",
    r"alternatively|so far|most (?:\w+ )?(?:products|items|warranties)|or (?:so|more|less|fewer)|if(?! you)",
    r"peut-être|probablement|sans doute|pourrai\w+|je (?:pense|crois|suppose|dirais)|j'estime|environ",
    r"à peu près|généralement|en général|la plupart|jusqu'ici|pour l'instant|ou (?:plus|moins)",
    also=["guess", "doubt"],
)

# Right before a value, these make it a bound or a rough figure.
ROUGH = re.compile(
    r"(?:\b(?:about|around|nearly|almost|over|under|than|at least|at most|up to|between|or|ou|entre|vers"
    rf"|au moins|au plus|(?:plus|moins|près|autour) de|jusqu'à)|{foreign('bound')}|[~≈≥≤±<]|(?<![-=])>) ?$",
    re.IGNORECASE,
)

NOT = any_of(r"not|never|\w+n't|pas|non")

NEGATED = re.compile(
    r"(?:\b(?:not|never|pas|non|instead of|rather than|au lieu de|plutôt que)|n't) (?:[^\W\d]+ ){0,3}$",
    re.IGNORECASE,
)

RETRACTION = any_of(
    r"wait|oops|scratch that|mistake|misread|miscounted|wrong|incorrect|disregard",
    r"attendez|oups|erreur|trompée?|faux",
)

CORRECTION = any_of(
    RETRACTION.pattern,
    r"actually|correct(?:ion|ed|ing)|correct (?:\w+ )?is|sorry|apolog\w+|i meant?|revised?|updated?",
    r"should be(?= \d)|on second|recount\w*|en fait|pardon|désolée?|corrig\w+|rectifi\w+",
)

CONCLUSION = any_of(r"answers?|results?|final\w*|here (?:is|are)|here's|réponses?|résultats?|voici")

EXAMPLE = any_of(r"examples?|e\.g|for instance|would look|exemples?")

# What stands between a subject and its value.
LINK = any_of(r"is|are|costs|weighs|(?:has|comes with)(?: an?| the)?|est(?: de)?|coûte|pèse", also=["link"])
CLOSE = re.compile(rf" ?{foreign('close')}[.!]?$")

# Words that say nothing about which product or which field is meant.
FILLER = vocabulary(
    "a an the of for in is are it its s has have was and with to this that product products item items id "
    "final answer answers value values result response comes covered carries both according guide "
    "costs weighs le la les l un une de du d des en est sont il elle et avec pour ce cet produit "
    "produits article reponse valeur resultat finale selon coute pese"
)


def follows_link(before: str) -> bool:
    """Whether what comes after this text stands where a value does."""
    before = before[-30:].rstrip('" ')
    return before.endswith((":", "=")) or any(link.end() == len(before) for link in LINK.finditer(before))

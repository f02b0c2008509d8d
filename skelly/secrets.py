"""Keeping passwords and tokens out of a project's files. See docs/provenance.md."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

MASK = "***"

_ALWAYS = tuple(
    "accesskey accesstoken apikey apitoken authorization authtoken passphrase passwd password "  # noqa: SIM905
    "privatekey secret secretkey".split()
)
_SERVICE_KEYS = frozenset(
    "access account admin anthropic api app auth aws azure client comet encryption hf kaggle "  # noqa: SIM905
    "license master openai private secret signing ssh subscription wandb".split()
)
_TEXT_TOKENS = frozenset(
    "audio begin blank bos class cls drop end eod eoi eos eot first image img init initializer "  # noqa: SIM905
    "instance last mask max media min new next null num oov pad padding per placeholder pool "
    "prefix prompt query sep separator sos special split start stop suffix target think "
    "trigger unk unknown video vision".split()
)
_SUSPECT = frozenset(
    "apikeys auth bearer cookie credential credentials creds key keys pass passwords pat pw pwd "  # noqa: SIM905
    "secrets tokens".split()
)
_NO_VALUE = frozenset(("", MASK, "true", "false", "none", "null", "yes", "no", "on", "off"))

# Each pattern is compiled, and tried, only for text that holds one of its hints.
_SHAPES = {
    ("hf_",): r"hf_(?=[a-z]*[A-Z0-9])[A-Za-z0-9]{30,}",
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"): r"gh[pousr]_[A-Za-z0-9]{30,}",
    ("github_pat_",): r"github_pat_\w{40,}",
    ("glpat-",): r"glpat-[\w-]{20,}",
    ("sk-",): r"sk-(?=[\w-]{0,40}?[A-Za-z0-9]{20})(?=[\w-]{0,60}?[A-Z0-9])[\w-]{20,}",
    ("AKIA", "ASIA"): r"A[KS]IA(?=[A-Z]*[0-9])[A-Z0-9]{16}\b",
    ("AIza",): r"AIza[\w-]{35}",
    ("xox",): r"xox[abprs]-[0-9]+-[\w-]{10,}",
    ("eyJ",): r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
    ("Bearer ",): r"(?<=Bearer )(?=[\w.~+/-]{0,40}[0-9])[\w.~+/-]{16,}=*",
    ("hooks.slack.com",): r"(?<=hooks\.slack\.com/services/)T[\w/]{20,}",
}
_SHAPE_HINTS = {hint: shape for hints, shape in _SHAPES.items() for hint in hints}
_NAME_HINTS = ("pass", "secret", "token", "key", "authorization", "pw")
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_.-"
_PRIVATE_KEY = r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[\w\s+/=:,]|\\n|-(?!-)){32,}"
_URL_USER = r"(?<=://)([^\s/:@'\"]{0,256})(?::([^\s/'\"]{1,512}))?@(?=[\w\[{])"
_URL_QUERY = r"(?<=[?&;])([\w-]{1,40})=([\w%.~+/=-]+)"
# `name=value`, `"name": "value"`, `name: str = "value"`, `--name value`, and the default in
# `add_argument("--name", default="value")` or `getenv("NAME", "value")`.
_ASSIGNMENT = r"""(?x)
    (?P<name>[\w.-]{2,80})
    (?= (?P<link> ["']?\]? [ \t]* (?: :[ \w|\[\]]{1,30}= | [:=] ) [ \t]*
                | ["'], \s* (?: (?!default)\w+=[^,\n]{1,120},\s* ){0,4} (?: default[ ]?=[ ]? )?
                | [ ] )
        (?: (?P<quote>["']) (?P<quoted>[^"'\n]{1,512}) (?P=quote) | (?P<bare>[^\s"',;()]{1,512}) ) )
"""

# Replaced whole and never changed, since any thread may be scrubbing. Longest first.
_distinctive: tuple[str, ...] = ()
_remembered: set[str] = set()
_environment_seen: dict[Any, Any] = {}


@functools.lru_cache(maxsize=4096)
def _suspicion(name: str) -> Literal["certain", "likely", "possible"] | None:
    """Judge a name by its last word, which in English says what the thing is."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if not words:
        return None
    before, last = ["", *words][-2:]
    if last.endswith(_ALWAYS) or (last == "key" and before in _SERVICE_KEYS):
        return "certain"
    if last in ("pass", "pwd", "pw") and before in ("db", "mysql", "redis", "smtp", "user"):
        return "certain"
    if last == "token":
        return "possible" if before in _TEXT_TOKENS else "likely"
    if last in _SUSPECT or {"secrets", "credentials", "passwords"} & set(words):
        return "possible"
    return None


def is_secret_name(name: str) -> bool:
    """Say whether a parameter, flag or variable is named like a secret, as `hf_token` is."""
    return _suspicion(name) in ("certain", "likely")


def _looks_random(text: str) -> bool:
    """Tell a generated key from words, paths and names such as `layer4_conv2_weight`."""
    if len(text) < 16 or not re.fullmatch(r"[\w+/=.~-]+", text) or text.startswith(("/", ".")):
        return False
    runs = re.findall(r"[A-Za-z0-9]{12,}", text)
    is_uuid = re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text)
    return bool(is_uuid) or any(len(re.findall(r"[0-9][A-Za-z]", run)) >= 2 for run in runs)


def _is_secret(name: str, value: object) -> bool:
    suspicion = _suspicion(name)
    if suspicion is None or value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return suspicion == "certain" and isinstance(value, int) and abs(value) > 1
    if value.lower() in _NO_VALUE:
        return False
    if suspicion == "likely":  # Not a number, nor a tokenizer's `<pad>` or `[CLS]`.
        return not re.fullmatch(r"[-+.\d]{1,11}|<.*>|\[.*\]|\W+", value)
    return suspicion == "certain" or _looks_random(value)


def _is_distinctive(value: str) -> bool:
    """Say whether a value is unlikely to turn up in text by chance, as `postgres` or `1234` do."""
    if value.startswith(("/", ".", "~")) and os.path.exists(os.path.expanduser(value)):
        return False
    if re.fullmatch(r"[A-Za-z][a-z]*([ _.-][a-z]+)*|[A-Z_]+|[\d.]+", value):
        return len(value) >= 16 or (len(value) >= 12 and "-" in value)
    return len(value) >= 8 or (len(value) == 7 and any(map(str.isdigit, value)))


def _remember(secret: str) -> None:
    global _distinctive
    if secret in _remembered:
        return
    # Console output is scrubbed line by line, and `repr` doubles backslashes.
    forms = {secret, repr(secret)[1:-1], *map(str.strip, secret.splitlines())}
    found = {*_distinctive, *filter(_is_distinctive, forms)}
    _distinctive = tuple(sorted(found, key=lambda form: (-len(form), form)))
    _remembered.add(secret)


def known() -> int:
    """Count the secrets remembered so far. When it rises, text scrubbed earlier may hold one."""
    _read_environment()
    return len(_remembered)


def _read_environment() -> None:
    global _environment_seen
    # Comparing the raw dict takes a microsecond; going through `os.environ` takes a hundred.
    raw = getattr(os.environ, "_data", os.environ)
    if raw == _environment_seen:
        return
    _environment_seen = raw.copy()
    for name, value in os.environ.copy().items():
        if _is_secret(name, value):
            _remember(value)
        elif "://" in value:
            _remember_url_passwords(value)


def _remember_url_passwords(text: str) -> None:
    if "@" in text:
        for _, password in re.findall(_URL_USER, text):
            if password and not _is_placeholder(password):
                _remember(password)


def masked_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return parameters as they are to be recorded, and remember the secrets for `scrub`."""
    # Two passes, so that the result does not depend on which parameter comes first.
    masked: dict[str, Any] = scrub_values(_masked("", params))
    return masked


def _masked(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _masked(f"{name}.{key}", item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_masked(name, item) for item in value]
        return masked_argv(items) if all(isinstance(item, str) for item in items) else items
    if _is_secret(name, value):
        _remember(str(value))
        return MASK
    if isinstance(value, str) and "://" in value:
        _remember_url_passwords(value)
    return value


def scrub_values(value: Any) -> Any:
    """Scrub every string in nested lists and dicts."""
    if isinstance(value, Mapping):
        return {key: scrub_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_values(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def masked_argv(words: Sequence[str]) -> list[str]:
    """Return a command line as it is to be recorded, and remember its secrets for `scrub`."""
    masked = []
    for flag, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        is_value = flag.startswith("-") and "=" not in flag and not word.startswith("--")
        if is_value and (_is_secret(flag, word) or (len(flag) == 2 and word in _remembered)):
            _remember(word)
            word = MASK
        elif equals and re.fullmatch(r"[\w.+~@-]+", name) and _is_secret(name, value):
            _remember(value.strip("'\""))
            word = f"{name}={MASK}"
        masked.append(word)
    return [scrub(word) for word in masked]


def scrub(text: str) -> str:
    """Replace known secrets, credentials in URLs and unmistakable tokens with `MASK`."""
    _read_environment()
    for secret in _distinctive:
        if secret in text:
            # A short one may be part of a longer, innocent word.
            alone = rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"
            text = text.replace(secret, MASK) if len(secret) >= 12 else re.sub(alone, MASK, text)
    if "://" in text:
        text = re.sub(_URL_QUERY, _mask_query, re.sub(_URL_USER, _mask_user, text))
    for hint, shape in _SHAPE_HINTS.items():
        if hint in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){shape}", MASK, text)
    if "PRIVATE KEY-----" in text:
        text = re.sub(_PRIVATE_KEY, rf"\1{MASK}", text)
    lower = text.lower()
    for hint in _NAME_HINTS:
        if hint in lower:
            return _mask_assignments(text)
    return text


def _is_placeholder(text: str) -> bool:
    return (
        text == MASK
        or text.startswith(("{", "${", "%s", "%(", "<"))
        or bool(re.fullmatch(r"\$[A-Z_]+", text))
    )


def _mask_user(match: re.Match[str]) -> str:
    user, password = match.groups()
    if password and _is_placeholder(password):
        return match[0]
    # A lone user is an account, as in ssh://git@host, unless it is a token.
    return f"{MASK if _looks_random(user) else user}{f':{MASK}' if password else ''}@"


def _mask_query(match: re.Match[str]) -> str:
    name, value = match.groups()
    is_signature = name.lower().endswith(("sig", "signature")) and len(value) >= 16
    is_secret = is_signature or _is_secret(name, value)
    return f"{name}={MASK}" if is_secret and not _is_placeholder(value) else match[0]


def _mask_assignments(text: str) -> str:
    """Mask what stands right after a secret's name, if it is known or looks like a secret."""
    pieces, done = [], 0
    for match in _assignments(text):
        group = "quoted" if match["quote"] else "bare"
        if match.start(group) >= done and _assigns_secret(match, group):
            pieces += [text[done : match.start(group)], MASK]
            done = match.end(group)
    return "".join([*pieces, text[done:]])


def _assignments(text: str) -> Iterator[re.Match[str]]:
    """Try the pattern only at names that hold a hint, since whole files come through here."""
    # Unlike `str.lower`, this keeps every character's position.
    lower = text.encode("ascii", "replace").lower()
    starts = set()
    for hint in map(str.encode, _NAME_HINTS):
        at = lower.find(hint)
        while at >= 0:
            starts.add(max(0, at - 60) + len(lower[max(0, at - 60) : at].rstrip(_NAME_BYTES)))
            at = lower.find(hint, at + 1)
    pattern = re.compile(_ASSIGNMENT)
    matches = (pattern.match(text, start) for start in sorted(starts))
    return (match for match in matches if match and is_secret_name(match["name"]))


def _assigns_secret(match: re.Match[str], group: str) -> bool:
    name, link, value = match["name"], match["link"], match[group]
    if link == " " and not name.startswith("--"):
        return False
    # Unquoted, `password=password` is code, whatever the password is.
    if value in _remembered and (group == "quoted" or not is_secret_name(value)):
        return True
    if _looks_random(value):
        return True
    # Otherwise it takes a literal such as "hunter22", in code or on a line of a settings file.
    ends_line = match.string[match.end(group) : match.end(group) + 1] in "\r\n"
    is_setting = link in ("=", ": ") and ends_line and not re.search(r"[._\[{]", value)
    return (
        _suspicion(name) == "certain"
        and (is_setting or (group == "quoted" and ("=" in link or ":" in link)))
        and bool(re.fullmatch(r"(?=.*[0-9])(?=.*[A-Za-z])[^\s{]{7,}", value))
        and not (_is_placeholder(value) or is_secret_name(value))
    )

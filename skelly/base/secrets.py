"""Keeping passwords and tokens out of a project's files. See docs/guides/tracking.md."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from skelly.base import settings
from skelly.base.messages import warn
from skelly.base.text import brief, words_of
from skelly.errors import SkellyError

MASK = "***"

Span = tuple[int, int]

_ALWAYS = tuple(
    "accesskey accesstoken apikey apitoken authorization authtoken passphrase passwd password "  # noqa: SIM905
    "privatekey secret secretkey".split()
)
_SERVICE_KEYS = frozenset(
    "access admin anthropic api app auth aws azure comet encryption hf kaggle license master "  # noqa: SIM905
    "openai private secret signing ssh subscription wandb".split()
)
_SERVICES = _SERVICE_KEYS | frozenset(
    "account bearer bot ci clearml client csrf dagshub databricks db deploy discord dropbox gcp "  # noqa: SIM905
    "gh git github gitlab google hub huggingface huggingfacehub jupyter jwt login mlflow my "
    "neptune ngrok npm oauth personal pypi refresh registry replicate security service session "
    "slack telegram tracking twilio vault webhook "
    "cohere figshare gitea groq influx influxdb jira labelbox labelstudio mapbox mistral modal "
    "notion prodigy pushover roboflow sentry studio zenodo".split()
)
_TEXT_TOKENS = frozenset(
    "all audio avg begin blank bos class cls drop end eod eoi eos eot first image img init "  # noqa: SIM905
    "initializer instance last mask max mean media min new next null num oov pad padding per "
    "placeholder pool prefix prompt query readout sep separator sos special split start stop "
    "suffix target think trigger unk unknown video vision "
    "answer concept context identifier label modifier negative positive rare "
    "sentiment sentinel".split()
)
# These say which data is meant, and a hash is their usual value.
_LOOKUP_KEYS = frozenset(
    "cache dataset experiment group partition prng rng run sort split".split()  # noqa: SIM905
)
_COUNTS = frozenset(("max", "min", "n", "nb", "num", "number"))
_SUSPECT = frozenset(
    "apikeys auth bearer cookie credential credentials creds key keys pass passwords pat pw pwd "  # noqa: SIM905
    "secrets tokens".split()
)
_LOGINS = frozenset(
    "auth bearer cookie cookies cred credential credentials creds login "  # noqa: SIM905
    "passwords pw pwd secrets".split()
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
_PRIVATE_KEY = r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)((?:[\w\s+/=:,]|\\n|-(?!-)){32,})"
_URL_USER = r"(?<=://)([^\s/:@'\"]{0,256})(?::([^\s/'\"]{1,512}))?@(?=[\w\[{])"
# As in `host=db password=...` and `Server=db;Pwd=...;`. In code, a comma stands between the two.
_CONNECTION = r"(?i)(\w=[^\s,;()]{1,256}(?: |; ?))?\b(?:password|pwd)=([^\s,;'\"()/$][^\s;'\"]*)"
# As a job's script sets it, which need not be the address that this process was given.
_WEBHOOK = rf"(?i){settings.ALERT_URL}\W{{1,8}}(https?://[^\s'\"]+)"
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
_marked: dict[str, bool] = {}


def mark_secret(name: str, secret: bool = True) -> None:
    """Say whether a parameter is a secret, where skelly's guess from its name would be wrong.

    Call it at the top of the script. It then holds for sweeps, resumes and reruns too.

    Args:
        name: A parameter, flag or environment variable, or any dotted part of one.
        secret: True records its value as `***`, and False records it as it is.
    """
    global _marked, _environment_seen
    if not isinstance(name, str) or not words_of(name) or not isinstance(secret, bool):
        raise SkellyError(
            f"mark_secret() takes one name and True or False, not {brief(name)} and "
            f"{brief(secret)}. For example: skelly.mark_secret('token', False)."
        )
    _marked, _environment_seen = _marked | {_dotted(name): secret}, {}


def _dotted(name: str) -> str:
    """Spell a name as its flag, override and variable are spelt too, between dots."""
    return f".{name.lstrip('-+~.').lower().replace('-', '_')}."


def _mark(name: str) -> bool | None:
    """Return what `mark_secret` said of a name. The innermost part that is marked decides."""
    if not _marked:
        return None
    dotted = _dotted(name)
    found = [
        (dotted.rindex(part) + len(part), len(part), is_secret)
        for part, is_secret in _marked.items()
        if part in dotted
    ]
    return max(found)[2] if found else None


@functools.lru_cache(maxsize=4096)
def _suspicion(name: str) -> Literal["certain", "likely", "plausible", "possible"] | None:
    """Judge a name by its last word, which in English says what the thing is."""
    words = words_of(name)
    if not words:
        return None
    before, last = ["", *words][-2:]
    if last.endswith(_ALWAYS) or (last == "key" and before in _SERVICE_KEYS):
        return "certain"
    if last in ("pass", "pwd", "pw") and before in ("db", "mysql", "redis", "smtp", "user"):
        return "certain"
    if last == "token":
        if before in _TEXT_TOKENS:
            return "possible"
        is_bare = len(words_of(name.rpartition(".")[2])) == 1
        return "likely" if is_bare or before in _SERVICES else "plausible"
    if last == "key" and before in ("account", "client"):  # Also the names of columns.
        return "plausible"
    if last == "key" and before in _LOOKUP_KEYS:
        return None
    if last in _SUSPECT or {"secrets", "credentials", "passwords"} & set(words):
        return "possible"
    return None


def is_secret_name(name: str) -> bool:
    """Say whether a parameter, flag or variable is named like a secret, as `hf_token` is."""
    if (mark := _mark(name)) is not None:
        return mark
    return _suspicion(name) in ("certain", "likely", "plausible")


def may_be_setting(name: str, value: object = None) -> bool:
    """Say whether a mask under this name may hide a setting. Give the value if it is known."""
    if _mark(name) or (isinstance(value, str) and _looks_like_credential(value)):
        return False
    before, last = ["", "", *words_of(name)][-2:]
    is_vague = last in ("token", "secret") and before not in _SERVICES
    return is_vague or _suspicion(name) == "plausible"


def is_marked(name: str) -> bool:
    """Say whether `mark_secret` has decided about a name, either way."""
    return _mark(name) is not None


def may_name_credential(name: str) -> bool:
    """Say whether an argument of this name makes an object a client of some service."""
    is_login = not _LOGINS.isdisjoint(words_of(name)[-1:])
    return _mark(name) is not False and (is_login or _suspicion(name) in ("certain", "likely"))


def may_be_login(name: str, value: object) -> bool:
    """Judge a field inside an object, where a vague name is enough: nobody chose to record it."""
    if isinstance(value, str):
        if value.lower() in _NO_VALUE:
            return False
        if _suspicion(name) == "possible" and words_of(name)[-1] in ("key", "pass", "pat"):
            return _looks_like_credential(value)
        words = words_of(name)
        return "auth" in words or not _LOGINS.isdisjoint(words[-1:])
    return isinstance(value, bytes | tuple | list | dict) and may_name_credential(name)


def _looks_random(text: str) -> bool:
    """Tell a generated key from words, paths and names such as `layer4_conv2_weight`."""
    if len(text) < 16 or not re.fullmatch(r"[\w+/=.~-]+", text) or text.startswith(("/", ".")):
        return False
    runs = re.findall(r"[A-Za-z0-9]{12,}", text)
    is_uuid = re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text)
    return bool(is_uuid) or any(len(re.findall(r"[0-9][A-Za-z]", run)) >= 2 for run in runs)


def _looks_like_credential(text: str) -> bool:
    """Tell `hunter22` from what a tokenizer or a model's option holds, such as `extra_id_0`."""
    text = re.sub(r"^(Basic|Bearer|Token) ", "", text.strip())
    if not re.fullmatch(r"[!-~]{8,}", text) or re.search(r"<.*>|\[.*\]", text):
        return False
    words = r"[a-z]{1,15}\d{0,2}(_([a-z]{1,15}\d{0,2}|\d{1,3}))+"
    if _is_marker(text) or re.fullmatch(words, text.lower() if text.isupper() else text):
        return "secret" in text.lower() or "passw" in text.lower()
    has_both = re.search(r"\d", text) and re.search(r"[A-Za-z]", text)
    return len(text) >= 12 or bool(has_both)


def _is_marker(text: str) -> bool:
    """Recognise the start of a turn, as `Assistant:`, and a vocabulary's spare entries."""
    return bool(re.fullmatch(r"[A-Za-z_ ]+:\s*|(extra|reserved|special|unused)\d+", text))


def is_secret(name: str, value: object) -> bool:
    """Say whether a plain value is to be masked. The vaguer the name, the more the value counts."""
    mark, suspicion = _mark(name), _suspicion(name)
    if not (mark or suspicion) or not isinstance(value, str | int | float):
        return False
    text = str(value)  # A flag's value is text, and must be judged as its parameter is.
    if text.lower() in _NO_VALUE:
        return False
    if mark is not None:
        return mark
    if suspicion == "possible":
        return _looks_random(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text):
        return _is_secret_number(name, text)
    if suspicion == "plausible":
        return _looks_like_credential(text)
    if suspicion == "likely":  # Not a tokenizer's `<pad>` or `[CLS]`, nor a place in a sequence.
        is_text = (
            text.lower() in _TEXT_TOKENS or not text.isascii() or text.startswith(("# ", "##"))
        )
        return not (is_text or _is_marker(text) or re.fullmatch(r"<.*>|\[.*\]|\W+", text))
    return True


def _is_secret_number(name: str, number: str) -> bool:
    words = words_of(name.rpartition(".")[2])
    if not number.isdigit() or number in ("0", "1") or not _COUNTS.isdisjoint(words[:1]):
        return False
    if _suspicion(name) != "certain":
        return len(number) >= 12
    return len(number) >= 6 or words[-1:] != ["secret"]  # As in a loss's weight, `beta_secret`.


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
        if name == settings.ALERT_URL:
            _remember_webhook(value.strip())
        elif is_secret(name, value):
            _remember(value)
        elif "://" in value:
            _remember_url_passwords(value)


def _remember_webhook(url: str) -> None:
    """The errors of HTTP libraries give the path apart from the host, and the key is in it."""
    path = url.partition("://")[2].partition("/")[2]
    keys = list(filter(_looks_random, re.split(r"[/?&=]", path)))
    for secret in filter(None, [url, *keys, path if keys else ""]):
        _remember(secret)
    _remember_url_passwords(url)


def _remember_url_passwords(text: str) -> None:
    if "@" in text:
        for _, password in re.findall(_URL_USER, text):
            if password and not _is_placeholder(password):
                _remember(password)


def masked_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return parameters as they are to be recorded, and remember the secrets for `scrub`."""
    # Two passes, so that the result does not depend on which parameter comes first.
    masked: dict[str, Any] = _scrubbed("", _masked("", params))
    return masked


def announce(params: Mapping[str, Any], masked: Mapping[str, Any]) -> None:
    """Say which of these parameters are not recorded as they were given, once for each set."""
    names = [name for name in masked if has_mask(masked[name]) and masked[name] != params[name]]
    if names:
        example = next(filter(may_be_setting, names), names[0])
        warn(
            f"Taken for secrets, recorded as {MASK} and never compared: {', '.join(names)}. "
            f"If one is a setting, call skelly.mark_secret({example!r}, False) first."
        )


def has_mask(value: object) -> bool:
    """Say whether a secret was taken out of a plain value, at any depth."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(has_mask, value))
    return isinstance(value, str) and MASK in value


def _masked(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _masked(f"{name}.{key}", item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_masked(name, item) for item in value]
        is_command = _mark(name) is None and all(isinstance(item, str) for item in items)
        return masked_argv(items) if is_command else items
    if is_secret(name, value):
        _remember(str(value))
        return MASK
    if isinstance(value, str) and "://" in value and _mark(name) is None:
        _remember_url_passwords(value)
    return value


def _scrubbed(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _scrubbed(f"{name}.{key}", item) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(name, item) for item in value]
    return scrub(value) if isinstance(value, str) and _mark(name) is None else value


def masked_argv(words: Sequence[str]) -> list[str]:
    """Return a command line as it is to be recorded, and remember its secrets for `scrub`."""
    masked = []
    for flag, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        is_value = flag.startswith("-") and "=" not in flag and not word.startswith("--")
        if is_value and (is_secret(flag, word) or (len(flag) == 2 and word in _remembered)):
            _remember(word)
            word = MASK
        elif equals and re.fullmatch(r"[\w.+~@-]+", name) and is_secret(name, value):
            _remember(value.strip("'\""))
            word = f"{name}={MASK}"
        masked.append(word)
    return [scrub(word) for word in masked]


def scrub(text: str) -> str:
    """Replace known secrets, credentials in URLs and unmistakable tokens with `MASK`."""
    spans = find(text)
    if not spans:
        return text
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def find(text: str) -> list[Span]:
    """Return where the secrets in a text start and end, in order and with no overlap."""
    _read_environment()
    merged: list[Span] = []
    for start, end in sorted(_spans(text)):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _spans(text: str) -> Iterator[Span]:
    for secret in _distinctive:
        if secret in text:
            pattern = re.escape(secret)
            if len(secret) < 12:  # A short one may be part of a longer, innocent word.
                pattern = rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
            yield from (match.span() for match in re.finditer(pattern, text))
    if "://" in text:
        yield from _in_urls(text)
        if settings.ALERT_URL in text:
            yield from (match.span(1) for match in re.finditer(_WEBHOOK, text))
    for hint, shape in _SHAPE_HINTS.items():
        if hint in text:
            yield from (match.span() for match in re.finditer(rf"(?<![A-Za-z0-9]){shape}", text))
    if "PRIVATE KEY-----" in text:
        yield from (match.span(2) for match in re.finditer(_PRIVATE_KEY, text))
    lower = text.lower()
    if "password=" in lower or "pwd=" in lower:
        yield from _in_connections(text)
    for hint in _name_hints():
        if hint in lower:
            yield from _after_names(text)
            break


def _name_hints() -> tuple[str, ...]:
    if not _marked:
        return _NAME_HINTS
    return (*_NAME_HINTS, *(words_of(name)[-1] for name, secret in _marked.items() if secret))


def _is_placeholder(text: str) -> bool:
    return (
        text == MASK
        or text.startswith(("{", "${", "%s", "%(", "<"))
        or bool(re.fullmatch(r"\$[A-Z_]+", text))
    )


def _in_urls(text: str) -> Iterator[Span]:
    for match in re.finditer(_URL_USER, text):
        user, password = match.groups()
        if password and _is_placeholder(password):
            continue
        if _looks_random(user):  # Otherwise it is an account, as in ssh://git@host.
            yield match.span(1)
        if password:
            yield match.span(2)
    for match in re.finditer(_URL_QUERY, text):
        name, value = match.groups()
        is_signature = name.lower().endswith(("sig", "signature")) and len(value) >= 16
        if (is_signature or is_secret(name, value)) and not _is_placeholder(value):
            yield match.span(2)


def _in_connections(text: str) -> Iterator[Span]:
    for match in re.finditer(_CONNECTION, text):
        has_next = re.match(r"(; ?| )\w+( \w+)?=", text[match.end() : match.end() + 40])
        is_value = is_secret("password", match[2]) and not _is_placeholder(match[2])
        if (match[1] or has_next) and is_value and not match[2].endswith((",", ")")):
            yield match.span(2)


def _after_names(text: str) -> Iterator[Span]:
    """Find what stands right after a secret's name, if it is known or looks like a secret."""
    for match in _assignments(text):
        group = "quoted" if match["quote"] else "bare"
        if _assigns_secret(match, group):
            yield match.span(group)


def _assignments(text: str) -> Iterator[re.Match[str]]:
    """Try the pattern only at names that hold a hint, since whole files come through here."""
    # Unlike `str.lower`, this keeps every character's position.
    lower = text.encode("ascii", "replace").lower()
    starts = set()
    for hint in map(str.encode, _name_hints()):
        at = lower.find(hint)
        while at >= 0:
            starts.add(max(0, at - 60) + len(lower[max(0, at - 60) : at].rstrip(_NAME_BYTES)))
            at = lower.find(hint, at + 1)
    pattern = re.compile(_ASSIGNMENT)
    matches = (pattern.match(text, start) for start in sorted(starts))
    return (match for match in matches if match and is_secret_name(match["name"]))


def _assigns_secret(match: re.Match[str], group: str) -> bool:
    name, link, value = match["name"], match["link"], match[group]
    if (link == " " and not name.startswith("--")) or not is_secret(name, value):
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

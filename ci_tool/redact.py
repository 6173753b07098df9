"""Internal. Keeps credentials out of everything that is printed or stored."""

import base64
import re
from urllib.parse import unquote, urlsplit

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&][\w.-]{0,40}(?:token|sig|key|secret|pass|credential|auth|jwt)\w{0,20}=)[^\s&#'\")]+"
)
# A shorter secret is masked inside URLs only; elsewhere it would blot out ordinary words.
_SHORTEST = 6
_secrets: set[str] = set()


def remember(url: str) -> None:
    """Mask this URL's password or token from now on, wherever it turns up."""
    if match := _USERINFO.search(url):
        userinfo = match[0][:-1]
        user, _, password = userinfo.partition(":")
        secret = password or user
        header = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
        _secrets.update(form for form in (secret, unquote(secret), header) if len(form) >= _SHORTEST)


def text(value: str) -> str:
    if "://" in value:
        value = _SECRET_PARAMETER.sub(r"\1***", _USERINFO.sub("***@", value))
    for secret in sorted(_secrets, key=len, reverse=True):
        value = value.replace(secret, "***")
    return value


def url(value: str) -> str:
    """The URL without credentials and query, still usable with a .netrc."""
    parts = urlsplit(value)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

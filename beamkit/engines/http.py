"""Addressing an OpenAI-compatible server."""

import os

import httpx

from beamkit.errors import UsageError

KEY_VARIABLES = ("BEAMKIT_API_KEY", "OPENAI_API_KEY")


def api_url(base_url: str) -> httpx.URL:
    """The URL that routes hang from. A bare host gets the customary /v1."""
    try:
        url = httpx.URL(base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("--base-url must be an http or https URL, like http://127.0.0.1:8000/v1.")
    if url.query:
        raise UsageError(f"--base-url takes no query. A key goes in ${KEY_VARIABLES[0]}.")
    return url.copy_with(path=(url.path.rstrip("/") or "/v1") + "/")


def shown(url: httpx.URL) -> str:
    return str(url.copy_with(userinfo=b"")).rstrip("/")


def api_key() -> str | None:
    for name in KEY_VARIABLES:
        if key := os.environ.get(name, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise UsageError(f"${name} holds characters that an HTTP header cannot.")
            return key
    return None


def auth_headers() -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if (key := api_key()) else {}


def complaint(response: httpx.Response) -> str:
    """The status and the server's own words, less the key, which some servers quote."""
    try:
        body = response.json()
        detail = body.get("error", body)
        words = str(detail.get("message", detail) if isinstance(detail, dict) else detail)
    except (ValueError, AttributeError):
        words = response.text
    if key := api_key():
        words = words.replace(key, "***")
    return f"HTTP {response.status_code}: {' '.join(words.split())[:300]}"

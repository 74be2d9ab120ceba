"""Credentials for Vertex AI, which serves both Claude and Gemini."""

import warnings
from typing import Any

from lcbench.errors import InputError
from lcbench.models.hosted.shared import Service

TOKEN = "GOOGLE_OAUTH_ACCESS_TOKEN"
KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
KEYS = (TOKEN, KEY_FILE)
EXPRESS = "express mode"  # It takes an API key, and has no regions.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def credentials(service: Service) -> Any:
    """Only what the environment names. Google's own search would go on to gcloud's files and a metadata server."""
    key = service.key(
        f"Vertex AI needs credentials. Set {KEY_FILE} to a credentials file, "
        f"or {TOKEN} to the output of `gcloud auth print-access-token`."
    )
    import google.auth
    from google.oauth2.credentials import Credentials

    if service.route.key_name != KEY_FILE:
        return Credentials(key)  # type: ignore[no-untyped-call]
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of files from strangers, but this is the user's.
            return google.auth.load_credentials_from_file(key, _SCOPES)[0]  # type: ignore[no-untyped-call]
    except (google.auth.exceptions.GoogleAuthError, OSError, ValueError, AttributeError):
        raise InputError(f"{KEY_FILE} doesn't name a readable Google credentials file. Check the path.") from None

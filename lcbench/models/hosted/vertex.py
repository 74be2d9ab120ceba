"""Credentials for Vertex AI, which serves both Claude and Gemini."""

import warnings
from typing import Any

from lcbench.errors import InputError
from lcbench.models.base import NoCredentials
from lcbench.models.hosted.shared import secret, setting

TOKEN = "GOOGLE_OAUTH_ACCESS_TOKEN"
KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def variable() -> str | None:
    """The variable that holds the credentials, if any does."""
    return next((name for name in (TOKEN, KEY_FILE) if setting(name)), None)


def credentials() -> Any:
    """Only what the environment names. Google's own search would go on to gcloud's files and a metadata server."""
    if variable() is None:
        raise NoCredentials(
            f"Vertex AI needs credentials. Set {KEY_FILE} to a credentials file, "
            f"or {TOKEN} to the output of `gcloud auth print-access-token`."
        )
    import google.auth
    from google.oauth2.credentials import Credentials

    if token := secret(TOKEN):
        return Credentials(token)  # type: ignore[no-untyped-call]
    try:
        with warnings.catch_warnings(action="ignore"):  # about files from strangers; this one is the user's
            return google.auth.load_credentials_from_file(setting(KEY_FILE), _SCOPES)[0]  # type: ignore[no-untyped-call]
    except (google.auth.exceptions.GoogleAuthError, OSError, ValueError, AttributeError):
        raise InputError(f"{KEY_FILE} doesn't name a readable Google credentials file. Check the path.") from None

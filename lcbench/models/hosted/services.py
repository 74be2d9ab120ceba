"""Which service a Claude or Gemini deployment talks to. Finding out needs neither an SDK nor a key."""

from lcbench.models.base import ModelOptions
from lcbench.models.hosted import vertex
from lcbench.models.hosted.shared import Service
from lcbench.models.route import find_route, setting

_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_GOOGLE_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY")


def claude_service(options: ModelOptions) -> Service:
    has_key = any(map(setting, _ANTHROPIC_KEYS))
    if _is_on("CLAUDE_CODE_USE_VERTEX") or (setting("ANTHROPIC_VERTEX_PROJECT_ID") and not has_key):
        region = setting("CLOUD_ML_REGION") or "global"
        home = f"{_vertex_url(region)}/v1"
        return Service("Vertex AI", find_route(options, "ANTHROPIC_VERTEX_BASE_URL", home, vertex.KEYS), home, region)
    home = "https://api.anthropic.com"
    return Service("Anthropic", find_route(options, "ANTHROPIC_BASE_URL", home, _ANTHROPIC_KEYS), home)


def gemini_service(options: ModelOptions) -> Service:
    switch = "GOOGLE_GENAI_USE_ENTERPRISE"
    if not _is_on(switch if setting(switch) else "GOOGLE_GENAI_USE_VERTEXAI"):
        home = "https://generativelanguage.googleapis.com"
        return Service("Google", find_route(options, "GOOGLE_GEMINI_BASE_URL", home, _GOOGLE_KEYS), home)
    express = any(map(setting, _GOOGLE_KEYS)) and not any(map(setting, vertex.KEYS))
    region = vertex.EXPRESS if express else setting("GOOGLE_CLOUD_LOCATION") or "global"
    home = _vertex_url(region)
    route = find_route(options, "GOOGLE_VERTEX_BASE_URL", home, _GOOGLE_KEYS if express else vertex.KEYS)
    return Service("Vertex AI", route, home, region)


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    prefix = "" if region in ("global", vertex.EXPRESS) else f"{region}-"
    return f"https://{prefix}aiplatform.googleapis.com"


def _is_on(name: str) -> bool:
    return setting(name).lower() in ("1", "true")

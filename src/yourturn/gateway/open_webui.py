"""Open WebUI's chores wait behind people, and its chats can show their place in line."""

import math
from collections.abc import Mapping

import msgspec

from yourturn.config.open_webui import OpenWebUISettings
from yourturn.core.rules import Rules
from yourturn.gateway.wishes import Wishes
from yourturn.types.tickets import Forecast
from yourturn.types.units import show_duration

# Open WebUI keeps every status, and rewrites the whole chat in its database for each.
_STATUS_EVERY_S = 5.0


def adapt(
    wishes: Wishes, headers: Mapping[str, str], path: str, settings: OpenWebUISettings, rules: Rules
) -> Wishes:
    if headers.get("X-Queue-Task") in settings.background_tasks:
        return wishes._replace(tier=list(rules.tiers)[-1], boost=False)
    # Without a chat, the stream goes on as it is to a client of Open WebUI's own API, perhaps a stock SDK.
    if settings.show_position and headers.get("X-OpenWebUI-Chat-Id") and path == "/v1/chat/completions":
        return wishes._replace(status_line=True)
    return wishes


class StatusLine:
    """The line above an answer. Open WebUI hands the `event` of any chunk to the page."""

    def __init__(self) -> None:
        self._text, self._shown_at = "", -math.inf

    def show(self, forecast: Forecast | None, now: float) -> bytes:
        """A chunk, or nothing if it would be no news or too soon."""
        if forecast is None or now - self._shown_at < _STATUS_EVERY_S:
            return b""
        if (text := _describe(forecast)) == self._text:
            return b""
        self._text, self._shown_at = text, now
        return _chunk(description=text, done=False)

    def hide(self) -> bytes:
        shown, self._text = self._text, ""
        return _chunk(description="Left the line", done=True, hidden=True) if shown else b""


def _describe(forecast: Forecast) -> str:
    place = "Next in line" if forecast.position == 1 else f"Number {forecast.position} in line"
    if forecast.eta_s is None:
        return place
    return f"{place}, about {show_duration(max(10, round(forecast.eta_s, -1)))}"


def _chunk(**status: object) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode({"choices": [], "event": {"type": "status", "data": status}})

"""One fair waiting line for shared GPUs. The names here are public; every module is internal."""

from yourturn.client import AsyncClient, Client
from yourturn.types.errors import ConfigError, NotFound, Refused, Unreachable, YourturnError
from yourturn.types.history import HistoryRow, UsageReport, UsageRow
from yourturn.types.keys import Key, NewKey
from yourturn.types.reasons import Reason
from yourturn.types.status import BackendStatus, Reloaded, Status, TierStatus, UserStatus
from yourturn.types.tickets import Forecast, State, Usage
from yourturn.types.tickets import TicketView as Ticket

__all__ = [
    "AsyncClient",
    "BackendStatus",
    "Client",
    "ConfigError",
    "Forecast",
    "HistoryRow",
    "Key",
    "NewKey",
    "NotFound",
    "Reason",
    "Refused",
    "Reloaded",
    "State",
    "Status",
    "Ticket",
    "TierStatus",
    "Unreachable",
    "Usage",
    "UsageReport",
    "UsageRow",
    "UserStatus",
    "YourturnError",
]

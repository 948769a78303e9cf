"""The parts of the server that operations work on."""

from collections.abc import Callable
from dataclasses import dataclass

from yourturn.config.settings import Settings
from yourturn.core.fleet.fleet import Fleet
from yourturn.gateway.durable.desk import Desk
from yourturn.gateway.gateway import Gateway
from yourturn.jobs.queue import JobQueue
from yourturn.server.history import History
from yourturn.server.keyring import Keyring
from yourturn.server.pulse.pulse import Pulse
from yourturn.server.sessions import Sessions
from yourturn.store.drains import DrainStore
from yourturn.types.status import Reloaded


@dataclass(frozen=True)
class Api:
    gateway: Gateway
    durable: Desk
    jobs: JobQueue
    fleet: Fleet
    keyring: Keyring
    history: History
    drains: DrainStore
    settings: Callable[[], Settings]
    reload: Callable[[], Reloaded]
    sessions: Sessions
    pulse: Pulse
    url: Callable[[], str]

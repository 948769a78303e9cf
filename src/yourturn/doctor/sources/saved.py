"""The file that `--save` writes and `--from` reads."""

import msgspec

from yourturn.doctor.snapshot import FORMAT, Snapshot
from yourturn.doctor.sources.documents import Document
from yourturn.types.errors import YourturnError


def saved_form(snapshot: Snapshot) -> bytes:
    """Indented, so that it can be looked over before it is shared."""
    return msgspec.json.format(msgspec.json.encode(snapshot), indent=1) + b"\n"


def read_saved(document: Document) -> Snapshot:
    if (document.saved_format or 0) > FORMAT:
        raise YourturnError(
            f"A newer yourturn saved it, in format {document.saved_format}; this one reads format {FORMAT}. "
            "Upgrade yourturn."
        )
    try:
        return msgspec.json.decode(document.raw, type=Snapshot)
    except msgspec.ValidationError as error:
        raise YourturnError(f"This snapshot is damaged: {error}. Save it again.") from None

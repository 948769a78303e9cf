"""Finding the JSON or YAML documents in a dump, among what else kubectl and the shell printed.

A large cluster's dump is most of a gigabyte, so it stays UTF-8 bytes and each object is a view of them.
"""

import re
from contextlib import suppress

import msgspec

from yourturn.doctor.sources.yaml_dumps import yaml_as_json
from yourturn.types.errors import YourturnError

Text = bytes | bytearray

_START = re.compile(
    rb"^(?:(?P<json>[ \t]*(?:\{\s*[\"}]|\[\s*[{\]]))|---|- |\{|(?!error:|warning:)[\"']?[a-z]\w*[\"']?:\s)",
    re.MULTILINE,
)
_CHATTER = re.compile(
    rb"\n(?:[Ww]arning:|WARNING|[Ee]rror(?::| from server)|No resources found|[IWE]\d{4} \d\d:|\$ |```)[^\n]*"
)
_BYTE = re.compile(r"\(byte (\d+)\)")


class Document(msgspec.Struct, rename="camel", gc=False):
    """Enough of a document to tell what it is. `raw` is all of it."""

    kind: str | None = None
    api_version: str | None = None
    items: list[msgspec.Raw] | None = None
    saved_format: int | None = msgspec.field(default=None, name="yourturn_snapshot")
    raw: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)

    @staticmethod
    def of(raw: msgspec.Raw) -> "Document":
        try:
            found = _OUTLINE.decode(raw)
        except msgspec.ValidationError:  # Not an object of Kubernetes.
            _WHOLE.decode(raw)  # But JSON, with nothing after it.
            return Document()
        document = Document(items=found) if isinstance(found, list) else found
        document.raw = raw
        return document


_OUTLINE: msgspec.json.Decoder[Document | list[msgspec.Raw]] = msgspec.json.Decoder(
    Document | list[msgspec.Raw]
)
_WHOLE = msgspec.json.Decoder(msgspec.Raw)


def read_documents(text: Text) -> list[Document]:
    if not (start := _START.search(text)):
        return []
    try:
        if start["json"]:
            with suppress(msgspec.DecodeError):  # Usually it is one document, and one pass will do.
                return [Document.of(msgspec.Raw(memoryview(text)[start.start() :]))]
        raws = _json(text, start.start()) if start["json"] else _yaml(text, start.start())
        return list(map(Document.of, raws))
    except RecursionError:
        raise YourturnError("It is nested too deeply to be Kubernetes objects.") from None


def _json(text: Text, start: int) -> list[msgspec.Raw]:
    try:
        return _WHOLE.decode_lines(memoryview(text)[start:])
    except msgspec.DecodeError:
        text = _without_chatter(text, start).replace(b"\n---", b"\n")
    try:
        return _WHOLE.decode_lines(text)
    except msgspec.DecodeError as error:
        if not (place := _BYTE.search(str(error))):
            raise YourturnError("Its JSON is cut short. Write the dump again.") from None
        line = text.count(b"\n", 0, int(place[1])) + 1
        raise YourturnError(f"Line {line}: {_BYTE.sub('', str(error)).strip()}.") from None


def _yaml(text: Text, start: int) -> list[msgspec.Raw]:
    return list(map(msgspec.Raw, yaml_as_json(_without_chatter(text, start))))


def _without_chatter(text: Text, start: int) -> Text:
    """Lines are emptied and not removed, so that errors name the right one."""
    if start:
        text = b"\n" * text.count(b"\n", 0, start) + memoryview(text)[start:]
    return _CHATTER.sub(b"\n", text) if _CHATTER.search(text) else text

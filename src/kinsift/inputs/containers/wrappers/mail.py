"""Mail messages."""

from __future__ import annotations

import codecs
import email
import re
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from typing import cast

from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_NEXT_MESSAGE = re.compile(rb"(?m)^(?=From [^\n]*\n[!-9;-~]+:)")  # of an mbox file


def open_mail(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read().removeprefix(codecs.BOM_UTF8)
    messages = filter(None, _NEXT_MESSAGE.split(data)) if data.startswith(b"From ") else [data]
    for number, message in enumerate(messages, 1):
        _add_attachments(message, f"message-{number}/" if number > 1 else "", members)


def _add_attachments(message: bytes, folder: str, members: Members) -> None:
    """Also those of forwarded messages."""
    parts = email.message_from_bytes(message).walk()
    attachments = (part for part in parts if not part.is_multipart() and _is_attachment(part))
    for number, part in enumerate(attachments, 1):
        members.add_bytes(folder + (_name(part) or f"attachment-{number}"), cast(bytes, part.get_payload(decode=True)))


def _is_attachment(part: Message) -> bool:
    return bool(part.get_filename()) or part.get_content_maintype() not in ("text", "multipart")


def _name(part: Message) -> str:
    name = part.get_filename() or ""
    try:
        return str(make_header(decode_header(name)))
    except (LookupError, UnicodeError, MessageError):
        return name

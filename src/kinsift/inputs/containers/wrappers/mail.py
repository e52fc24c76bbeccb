"""Mail messages."""

from __future__ import annotations

import codecs
import email
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from typing import cast

from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File


def open_mail(file: File, members: Members) -> None:
    """The attachments, also those of forwarded messages."""
    members.limits.check_file_size(file.size)
    parts = email.message_from_bytes(file.read().removeprefix(codecs.BOM_UTF8)).walk()
    attachments = (part for part in parts if not part.is_multipart() and _is_attachment(part))
    for number, part in enumerate(attachments, 1):
        members.add_bytes(_name(part) or f"attachment-{number}", cast(bytes, part.get_payload(decode=True)))


def _is_attachment(part: Message) -> bool:
    return bool(part.get_filename()) or part.get_content_maintype() not in ("text", "multipart")


def _name(part: Message) -> str:
    name = part.get_filename() or ""
    try:
        return str(make_header(decode_header(name)))
    except (LookupError, UnicodeError, MessageError):
        return name

"""What requests carry, and how replies are written."""

import json
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from fastapi.responses import JSONResponse

from kinsift.inputs.walk import File

LONGEST_NAME = 4096


class AsciiJSON(JSONResponse):
    """Escaped, because a sample's text need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


async def _upload(
    request: Request,
    name: Annotated[str, Query(max_length=LONGEST_NAME, description="Its suffix tells a table's format.")] = "upload",
) -> File:
    data = await request.body()  # the bare body, not a form, which would be spooled to disk
    return File(name, data, len(data), given=True)


Upload = Annotated[File, Depends(_upload)]

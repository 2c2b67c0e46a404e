"""Making a scene's captions distinct, through an OpenAI-compatible chat endpoint that sees the whole panorama."""

import base64
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import urllib3
from PIL import Image

from streetdiff_core.errors import InputError

TRIES = 4
SHOWN_SIZE = 1536, 384
LONGEST_CAPTION = 400
REQUEST = (
    "This is a 360-degree street panorama. Eight views look at it, 45 degrees apart: the first at its centre, the "
    "others further and further to the right, wrapping round. Their draft captions are: {drafts}\n"
    "Rewrite each as one sentence of at most 30 words on what only that view shows. Answer with a JSON list of eight "
    "strings and nothing else."
)
STRING = r'"(?:[^"\\]|\\.)*"'
STRING_LIST = re.compile(rf"\[\s*{STRING}(?:\s*,\s*{STRING})*\s*\]")


class NoAnswerError(Exception):
    """This scene failed; the next may not."""


@dataclass(frozen=True)
class Endpoint:
    """No message holds the server's words or the address, since either may hold the key."""

    url: str = field(repr=False)
    model: str
    key: str = field(default="", repr=False)
    timeout: float = 120.0
    backoff: float = 2.0

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")) or not self.model:
            raise InputError("Give --rewrite-url as in http://localhost:11434/v1, and name its --rewrite-model.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError("The API key holds a line break or a letter that is not ASCII. Set it again.")

    def rewritten(self, band: Image.Image, drafts: Sequence[str]) -> list[str]:
        for _ in range(TRIES):
            if captions := self._captions(self._ask(band, drafts), len(drafts)):
                return captions
        raise NoAnswerError(f"{TRIES} replies held no list of {len(drafts)} captions")

    def _ask(self, band: Image.Image, drafts: Sequence[str]) -> bytes:
        band.resize(SHOWN_SIZE).save(shown := io.BytesIO(), "JPEG", quality=90)
        picture = {"url": f"data:image/jpeg;base64,{base64.b64encode(shown.getvalue()).decode()}"}
        content = [
            {"type": "text", "text": REQUEST.format(drafts=json.dumps(list(drafts)))},
            {"type": "image_url", "image_url": picture},
        ]
        waits = {"backoff_factor": self.backoff, "status_forcelist": (408, 429, 500, 502, 503, 504)}
        try:
            reply = urllib3.request(
                "POST",
                f"{self.url.rstrip('/').removesuffix('/chat/completions')}/chat/completions",
                json={"model": self.model, "messages": [{"role": "user", "content": content}]},
                headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                retries=urllib3.Retry(TRIES - 1, allowed_methods=None, raise_on_status=False, **waits),  # type: ignore[arg-type]
                timeout=self.timeout,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise NoAnswerError(type(getattr(error, "reason", error)).__name__) from None
        if reply.status in (401, 403, 404) or 300 <= reply.status < 400:
            raise InputError(f"--rewrite-url answered {reply.status}. Check the address, the model and the API key.")
        if reply.status == 400:  # a content filter answers so too, for one scene only
            raise NoAnswerError("status 400; does --rewrite-model take pictures?")
        if reply.status != 200:
            raise NoAnswerError(f"status {reply.status}")
        return reply.data

    def _captions(self, reply: bytes, count: int) -> list[str]:
        try:
            text = json.loads(reply)["choices"][0]["message"]["content"]
            answer = STRING_LIST.findall(text.rpartition("</think>")[2])[-1]  # reasoning may quote the drafts
            captions = [" ".join(each.split()) for each in json.loads(answer)]
        except (ValueError, LookupError, TypeError, AttributeError):
            return []
        is_sound = len(captions) == count and all(captions) and not any(self.key and self.key in c for c in captions)
        return [caption[:LONGEST_CAPTION].rstrip(".") for caption in captions] if is_sound else []

"""The inference runtimes."""

from ..protocol import Failure, Json
from .base import Backend
from .litert import LiteRt
from .litert_cached import CachedXnnpack
from .ort import OnnxRuntime

_BY_NAME = {backend.name: backend for backend in (OnnxRuntime, LiteRt)}


def backend_for(request: Json) -> Backend:
    name = request["backend"]
    if name not in _BY_NAME:
        raise Failure("request", f"this runner has no backend {name}")
    if name == LiteRt.name and request.get("cache"):
        return CachedXnnpack(request)
    return _BY_NAME[name](request)

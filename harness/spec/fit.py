"""Keys that mean nothing to the runtime of a case's model, which is known only once the model is read."""

from __future__ import annotations

from harness.errors import InputError, suggest
from harness.spec.backends import LITERT, Backend
from harness.spec.slo import Case

_LITERT_OPTIONS = {"gpu": ("precision", "backend"), "nnapi": ("use_fp16",)}


def refuse_unfit(case: Case, provider: str, backend: Backend) -> None:
    keys, where = case.keys, case.origin.where
    if keys.providers and provider not in (known := (*backend.phone_providers, *backend.other_providers)):
        raise InputError(
            f"{where('providers')}: {keys.model} is run by {backend.title}, which has no provider {provider}."
            f" Choose from: {', '.join(known)}."
        )
    if backend != LITERT:
        return
    if keys.session_config:
        raise InputError(f"{where('session_config')}: LiteRT has no session to configure. Remove 'session_config'.")
    options = _LITERT_OPTIONS.get(provider, ())
    for option in keys.provider_options.keys() - set(options):
        fix = suggest(option, options) if options else "It has none."
        raise InputError(f"{where('provider_options', option)}: LiteRT's {provider} has no option '{option}'. {fix}")

"""A precompiled model has EPContext nodes, which hold a provider's compiled graph or name the file that does."""

from __future__ import annotations

from collections.abc import Mapping

from phonerack.subjects.model.files.graph import IF_DAMAGED, BrokenModel, Graph

EP_CONTEXT = "com.microsoft", "EPContext"


def add_context_file(graph: Graph, numbers: Mapping[str, int], cache_context: bytes) -> None:
    """Takes one such node's integer attributes and its `ep_cache_context`, and lists its file as a side file."""
    # A node that is not a main one finds its graph in the context of one that is.
    if numbers.get("embed_mode", 1) or not numbers.get("main_context", 1) or not cache_context:
        return
    try:
        location = cache_context.decode()
    except UnicodeDecodeError:
        raise BrokenModel("is damaged: the name of its precompiled context's file is not text", IF_DAMAGED) from None
    graph.side_files.setdefault(location, 1)  # its size is not stated, but an empty one never loads

"""How each of ONNX Runtime's providers is set up, and which session settings the runtime knows."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from dataclasses import replace

from phonerack.errors import InputError
from phonerack.spec.doubts import Warn, Warned
from phonerack.subjects.model.backends.base import HasSessionConfig
from phonerack.subjects.model.backends.onnxruntime.qnn import refuse_unknown_options, wanted_hardware
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.keys.work import Settings
from phonerack.subjects.model.protocol.request import Session

_NAMES = {
    "session": """
        allow_released_opsets_only collect_node_memory_stats_to_file debug_layout_transformation
        disable_aot_function_inlining disable_cpu_ep_fallback disable_double_qdq_remover disable_model_compile
        disable_prepacking disable_qdq_constant_folding disable_quant_qdq dynamic_block_base enable_cpu_mem_arena
        enable_dq_matmulnbits_fusion enable_mem_pattern enable_quant_qdq_cleanup enable_saved_runtime_optimizations
        fail_on_suboptimal_compiled_model force_spinning_stop graph_optimizations_loop_level inter_op.allow_spinning
        inter_op.spin_backoff_max inter_op.spin_duration_us intra_op.allow_spinning intra_op.spin_backoff_max
        intra_op.spin_duration_us intra_op_thread_affinities layer_assignment_settings load_model_format
        model_external_initializers_file_folder_path node_partition_config_file prepack.enable_parallel
        qdq_matmulnbits_accuracy_level qdq_matmulnbits_block_size qdqisint8allowed record_ep_graph_assignment_info
        save_model_format
        set_denormal_as_zero strict_shape_type_inference use_device_allocator_for_initializers use_env_allocators
        use_memory_mapped_ort_model use_ort_model_bytes_directly use_ort_model_bytes_for_initializers x64quantprecision
    """,
    "optimization": """
        constant_folding_max_output_size_in_bytes disable_specified_optimizers enable_cast_chain_elimination
        enable_gelu_approximation minimal_build_optimizations
    """,
    "mlas": """
        disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 kleidiai.conv_igemm_max_work
        nchwc_pointwise_conv_max_input_channel_batch qnbit.force_fp32 use_lut_gemm
    """,
    "ep": """
        context_embed_mode context_enable context_file_path context_model_external_initializers_file_name
        context_node_name_prefix nnapi.partitioning_stop_ops share_ep_contexts stop_share_ep_contexts
    """,
}
KNOWN_KEYS = frozenset(f"{group}.{name}" for group, names in _NAMES.items() for name in names.split())
_MOST_WRONG_LETTERS = 2
_NEEDS_FEATURE = {"mlas.enable_gemm_fastmath_arm64_bfloat16": "bf16", "session.x64quantprecision": "avx2"}


class OnnxRuntimeSessions(HasSessionConfig):
    def session(self, provider: str, settings: Settings, dimensions: dict[str, int], cores: int | None) -> Session:
        threads, config, options = settings.threads or 0, settings.session_config, settings.provider_options
        if provider == "xnnpack":
            # XNNPACK has a thread pool of its own. The runtime's would only compete with it.
            options = {"intra_op_num_threads": str(threads or cores or 1)} | options
            threads, config = 1, {"session.intra_op.allow_spinning": "0"} | config
        hardware = ""
        if provider == "qnn":  # left to itself, it may pick its own CPU backend
            options = options if "backend_path" in options else {"backend_type": "htp"} | options
            hardware = wanted_hardware(options)
        # Accelerators leave nodes with free dimensions to the CPU. The CPU itself is measured as most apps use it.
        return Session(provider, threads, config, options, {} if provider == "cpu" else dimensions, hardware)

    def refuse_misspelt(self, case: ModelCase) -> None:
        for key in filter(_is_unknown, case.keys.session_config):
            if meant := [known for known in sorted(KNOWN_KEYS) if _is_near_miss(key, known)]:
                closest = max(meant, key=lambda known: difflib.SequenceMatcher(None, key, known).ratio())
                raise InputError(
                    f"{case.origin.where('session_config', key)}: the runtime would ignore the session key '{key}',"
                    f" and other work would be timed. Did you mean '{closest}'?"
                )
        if "qnn" in (case.keys.providers or ()):
            refuse_unknown_options(case)

    def setting_warnings(self, settings: Settings, device: str, cpu_features: Collection[str] | None) -> list[Warned]:
        found = []
        for key, value in settings.session_config.items():
            if _is_unknown(key):
                text = f"'{key}' is not a session key that we know, and the runtime ignores a misspelt one."
                found.append(Warn.UNKNOWN_SESSION_KEY.of(text))
            feature = _NEEDS_FEATURE.get(key)
            if feature and value == "1" and cpu_features is not None and feature not in cpu_features:
                text = f"'{key}' needs the CPU feature {feature}, which {device} lacks, so it changes nothing there"
                found.append(Warn.AS_IN_THE_APP.of(text))
        return found

    def reference_session(self, facts: Facts, settings: Settings, is_for_arm: bool) -> Session:
        # Without this key, int8 products saturate on an x86 CPU that has AVX2 but not VNNI. On Arm they never do.
        key = "session.x64quantprecision"
        value = "1" if is_for_arm else settings.session_config.get(key)
        return Session(session_config={key: value}) if value and facts.precision == "quantised" else Session()


def with_kernel_times(session: Session) -> Session:
    """Asks an accelerator for its own times, for a profile. WebGPU gives them unasked."""
    if session.provider != "qnn":
        return session
    return replace(session, provider_options=session.provider_options | {"profiling_level": "detailed"})


def _is_unknown(key: str) -> bool:
    return key not in KNOWN_KEYS and "executionprovider." not in key  # a provider's own options can be given so


def _is_near_miss(key: str, known: str) -> bool:
    """A key is a near miss if only its case, its separators, its group or two of its letters are wrong."""
    letters, known_letters = (re.sub(r"[\W_]", "", text.lower()) for text in (key, known))
    same = sum(block.size for block in difflib.SequenceMatcher(None, letters, known_letters).get_matching_blocks())
    has_same_name = known.partition(".")[2] in (key.lower(), key.lower().partition(".")[2])
    return has_same_name or max(len(letters), len(known_letters)) - same <= _MOST_WRONG_LETTERS

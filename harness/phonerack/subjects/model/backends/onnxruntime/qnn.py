"""What is particular to QNN: its libraries, the hardware that its backend uses, and its options."""

from __future__ import annotations

from pathlib import PureWindowsPath

from phonerack.errors import InputError, suggest
from phonerack.subjects.model.backends.base import StandIn
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.protocol.request import Session

QNN_PLUGINS = ("com.qualcomm.qti:onnxruntime-android-qnn:2.8.0", "com.qualcomm.qti:qnn-runtime:2.52.0")
_HARDWARE_BY_BACKEND = {"htp": "npu", "dsp": "npu", "gpu": "gpu", "cpu": "cpu"}


def wanted_hardware(options: dict[str, str]) -> str:
    """Names the hardware of QNN's backend, or is empty for one that is not known to be any, such as `saver`."""
    backend = _backend(options).lower()
    return next((hardware for word, hardware in _HARDWARE_BY_BACKEND.items() if word in backend), "")


def stand_in(session: Session, device: str, abi: str) -> StandIn | None:
    """QNN's library for the NPU is a simulator in every build but those for Arm, which have no simulator."""
    if session.provider != "qnn" or session.hardware == "gpu":
        return None
    if session.hardware == "npu":
        if abi.lower().startswith(("arm", "aarch64")):
            return None
        hardware, what = "simulator", "QNN's HTP simulator"
    elif session.hardware == "cpu":
        hardware, what = "cpu", "QNN's CPU backend"
    else:
        hardware, what = "unknown", f"QNN's backend '{_backend(session.provider_options)}'"
    return StandIn(
        hardware,
        f"qnn on {device} ran on {what}, not on an NPU. Its times, memory and energy say nothing about an NPU's.",
    )


def _backend(options: dict[str, str]) -> str:
    return options.get("backend_type") or PureWindowsPath(options.get("backend_path", "")).name  # either separator


_SWITCHES = """
    disable_file_mapped_weights dump_json_qnn_graph dump_qnn_ep_input_graph dump_qnn_ir_dlc
    enable_block_quant_weight_optimization enable_dx12_shared_memory_allocator enable_framework_op_trace
    enable_htp_fp16_clamp_overflow enable_htp_fp16_precision enable_htp_graph_splitting enable_htp_monolithic_lstm
    enable_htp_prepare_and_load enable_htp_prepare_only enable_htp_shared_memory_allocator enable_htp_spill_fill_buffer
    enable_vtcm_backup_buffer_sharing extended_udma htp_bf16_enable htp_share_resource_optimization
    offload_graph_io_quantization skip_backend_op_validation skip_qnn_version_check
"""
_NUMBERS = """
    device_id htp_arch htp_graph_splitting_num_prepare_threads htp_reused_io_limit_mb num_graph_prepare_threads
    rpc_control_latency vtcm_mb
"""
_TEXTS = """
    backend_path dump_qnn_ep_input_graph_dir dump_qnn_ir_dlc_dir framework_op_trace_dir genie_log_level
    json_qnn_graph_dir op_affinity op_packages profiling_file_path qnn_ir_backend_path qnn_saver_path soc_model
"""
_CHOICES = dict.fromkeys(_SWITCHES.split(), "0 1") | {
    "backend_type": "cpu genie gpu htp ir saver",
    "htp_graph_finalization_optimization_mode": "0 1 2 3",
    "htp_performance_mode": """
        balanced burst default extreme_power_saver high_performance high_power_saver low_balanced low_power_saver
        power_saver sustained_high_performance
    """,
    "profiling_level": "basic detailed off optrace",
    "qnn_context_priority": "critical critical_plus high high_plus low normal normal_high normal_low",
}
_IN_ANY_CASE = ("htp_performance_mode", "profiling_level", "qnn_context_priority")
_NAMES = (*_CHOICES, *_NUMBERS.split(), *_TEXTS.split())


def refuse_unknown_options(case: ModelCase) -> None:
    """Raises InputError for an option that would leave another setting to be measured than the test names."""
    for name, value in case.keys.provider_options.items():
        if problem := _problem(name, value):
            raise InputError(
                f"{case.origin.where('provider_options', name)}: {problem} If your build of QNN's plugin has it, give"
                f" it unchecked as 'session_config: {{ep.qnnexecutionprovider.{name}: {value}}}'."
            )


def _problem(name: str, value: str) -> str | None:
    if name not in _NAMES:
        return f"qnn has no option '{name}'. {suggest(name, _NAMES)}"
    if name in _NUMBERS.split() and not value.isdecimal():
        return f"qnn's {name} is a whole number, and not '{value}'."
    if name in _CHOICES and (value.lower() if name in _IN_ANY_CASE else value) not in _CHOICES[name].split():
        return f"qnn has no {name} '{value}'. {suggest(value, _CHOICES[name].split())}"
    return None

"""What can happen to a scripted launch. Each fault changes the launch's transcript, or raises."""

from phonerack.errors import DeviceFault, DeviceTimeout
from phonerack.subjects.model.files.arrays import to_array, to_tensor
from phonerack.subjects.model.protocol.values import decode, encode
from phonerack.support.process import Crash


def on_launch(number, fault):
    """A script with one fault, at the device's launch of that number. The first is 1."""
    return lambda launch: fault if launch.number == number and not launch.is_second else None


def on_model(model, fault, times=None):
    """A script with a fault at the first `times` launches of this ONNX model, or at all of them."""
    content, struck = model.SerializeToString(), []

    def script(launch):
        if launch.model_bytes != content or len(struck) == times:
            return None
        struck.append(launch)
        return fault

    return script


def _dying(kind, summary):
    def die(device, transcript):
        transcript.stage, transcript.result, transcript.blobs = "timing", None, {}
        transcript.crash = Crash(kind, summary, "the log")

    return die


crash = _dying("native", "SIGSEGV")
low_memory_kill = _dying("low-memory", "the low-memory killer chose it")
hang = _dying("hang", "it stopped answering")
force_stop = _dying("stopped", "somebody stopped it")


def refusal(kind, message="refused", stage="load"):
    """The runner reports an error of this kind."""

    def refuse(device, transcript):
        transcript.stage, transcript.blobs = stage, {}
        transcript.result = {"error": {"kind": kind, "message": message}}

    return refuse


def cut_connection(device, transcript):
    raise DeviceFault(f"{device.name} was lost while running the model.")


def freeze(device, transcript):
    raise DeviceTimeout(f"{device.name} did not answer.")


def unplug(seconds):
    def leave(device, transcript):
        device.absent_until_s = device.clock.monotonic() + seconds
        cut_connection(device, transcript)

    return leave


def throttle(device, transcript):
    transcript.result["worst_thermal_status"] = 3
    transcript.result["latencies_ns"] = [3 * latency_ns for latency_ns in transcript.result["latencies_ns"]]


def leave_front(device, transcript):
    transcript.result["in_front"] = False


def drop_outputs(device, transcript):
    transcript.blobs.pop("outputs", None)


def drop_profile(device, transcript):
    transcript.blobs.pop("profile", None)


def wrong_outputs(device, transcript):
    if "outputs" in transcript.blobs:
        sets = decode(transcript.blobs["outputs"])
        negated = [{name: to_tensor(-to_array(value)) for name, value in values.items()} for values in sets]
        transcript.blobs["outputs"] = encode(negated)
        transcript.result["outputs_sha256"] = "negated " + transcript.result["outputs_sha256"]

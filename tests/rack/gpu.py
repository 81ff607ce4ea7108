"""A real second provider without a GPU: ONNX Runtime's WebGPU plugin, on Chromium's SwiftShader."""

import json
import shlex
import shutil
import sys
import zipfile

from tests.rack import assets

PLUGIN = "libonnxruntime_providers_webgpu.so"


@assets.asset("gpu.py", "unpack-debs")
def swiftshader(folder):
    assets.run(assets.HERE / "unpack-debs", folder / "debs", "bookworm", "chromium-common", "libvulkan1")
    (folder / "driver").mkdir()
    shutil.copy(folder / "debs/usr/lib/chromium/libvk_swiftshader.so", folder / "driver")
    shutil.copy(folder / "debs" / assets.LIBRARY_DIR / "libvulkan.so.1", folder / "driver")
    shutil.rmtree(folder / "debs")
    icd = {"file_format_version": "1.0.0", "ICD": {"library_path": "./libvk_swiftshader.so", "api_version": "1.0.5"}}
    (folder / "driver/icd.json").write_text(json.dumps(icd))
    site = folder / "site"
    assets.run(
        sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, "onnxruntime-ep-webgpu==0.4.0"
    )
    with zipfile.ZipFile(folder / "webgpu.aar", "w") as aar:
        aar.write(site / "onnxruntime_ep_webgpu" / PLUGIN, f"jni/{assets.ABI}/{PLUGIN}")


def host_runtime(project):
    """The `runtime` key for an interpreter that has the plugin and the driver."""
    folder = shlex.quote(str(swiftshader()))
    script = f"""#!/bin/sh
export PYTHONPATH={folder}/site LD_LIBRARY_PATH={folder}/driver VK_ICD_FILENAMES={folder}/driver/icd.json
ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 exec {shlex.quote(sys.executable)} "$@"
"""
    project.write("gpu-python", script).chmod(0o755)
    return {"python": "./gpu-python"}


def phone_runtime(phone):
    """Gives the phone the driver, until it is reset."""
    phone.rack.adb("-s", phone.serial, "push", swiftshader() / "driver", "/data/vphone/gpu")
    return {"plugins": [str(swiftshader() / "webgpu.aar")]}

"""onnxruntime's WebGPU provider: on a GPU, or else on SwiftShader, a Vulkan driver in software."""

from __future__ import annotations

import ctypes.util
import glob
import importlib.metadata
import os
from dataclasses import replace

from . import onnxruntime_provider as provider
from .base import Info, Role, source_of

_ADVICE = (
    "there is no GPU that WebGPU can use, and no software driver for it. Install the Vulkan loader and "
    "SwiftShader, which comes with Chrome and Chromium: on Debian, apt-get install libvulkan1 chromium-common"
)
REFUSALS = provider.REFUSALS


def use_software_driver() -> bool:
    """Has Vulkan use SwiftShader, if it is installed. The provider does not accept Mesa's lavapipe."""
    folders = ("/usr/lib*/chromium*", "/opt/google/chrome", "~/.cache/ms-playwright/chromium*/chrome-*")
    files = [
        f for folder in folders for f in glob.glob(os.path.expanduser(f"{folder}/vk_swiftshader_icd.json"))
    ]
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    if files:
        os.environ.setdefault("VK_ICD_FILENAMES", files[0])
    return os.path.isfile(os.environ.get("VK_ICD_FILENAMES", ""))


EXPORT = replace(
    provider.EXPORT,
    code=provider.EXPORT.code.replace(
        "def attempt():\n",
        """def attempt():
{% if finding.device.startswith("software") %}
    use_software_driver()  # It was found so. Leave this line out to try it on a GPU.
{% endif %}
""",
    ),
    imports=("glob", *provider.EXPORT.imports),
    facts=lambda model, passes: {
        "helpers": source_of(use_software_driver, provider.register_plugin, provider.provider_session)
    },
)
INFO = Info(
    "onnxruntime+webgpu",
    Role.RUNTIME,
    EXPORT,
    "onnxruntime-ep-webgpu",
    extras=("onnxruntime",),
    built_on="onnxruntime",
    refusals=REFUSALS,
    unlike_default=provider.INFO.unlike_default,
    slow=True,
    timeout=20.0,
)


def _gpu() -> str:
    """The GPU on which a session starts, if any. A fork tries, since the choice of a driver is final."""
    source, sink = os.pipe()
    if (child := os.fork()) == 0:
        try:
            ort = provider.Adapter("webgpu").ort
            listed = [d.device for d in ort.get_ep_devices() if d.ep_name.startswith("WebGpu")]
            names = [d.metadata.get("Description") or f"{d.vendor} {d.device_id:#06x}" for d in listed]
            os.write(sink, f"GPU ({', '.join(names) or 'unnamed'})".encode())
        finally:
            os._exit(0)
    os.close(sink)
    with os.fdopen(source) as stream:
        name = stream.read()
    os.waitpid(child, 0)
    return name


class Adapter(provider.Adapter):
    def __init__(self) -> None:
        import onnxruntime

        if "WebGpuExecutionProvider" not in onnxruntime.get_available_providers():
            importlib.import_module("onnxruntime_ep_webgpu")
        os.environ.pop("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", None)  # It would pass a CPU off as a GPU.
        self.device = _gpu()
        if not self.device:
            if not (use_software_driver() and ctypes.util.find_library("vulkan")):
                raise RuntimeError(_ADVICE)
            self.device = (
                f"software ({os.path.basename(os.environ['VK_ICD_FILENAMES']).removesuffix('_icd.json')})"
            )
        super().__init__("webgpu")
        if self.plugin:
            self.version = importlib.metadata.version(INFO.package)

"""`make compat-arm`: installs mindshard on x86 and on two emulated Arm hosts, and compares them.

It needs only the standard library. The checks run on each host, on the installed wheel.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from tools.compat.arm.emulated import Emulated
from tools.compat.environments import (
    ROOT,
    TORCH,
    Environment,
    build_wheel,
    new_work_folder,
    setup_cfg,
)

OLD_GLIBC = ("--platform", "manylinux2014_aarch64", "--only-binary=:all:")
NEW_GLIBC = ("--platform", "manylinux_2_28_aarch64", *OLD_GLIBC)


def download_extras(x86: Environment, wheel: str) -> None:
    """Each into a folder of its own, which must be enough to install it."""
    for extra in sorted(set(setup_cfg()["options.extras_require"]) - {"dev"}):
        wanted = f"{wheel}[{extra}]"
        x86.python("-m", "pip", "download", "--dest", f"wheels/{extra}", *OLD_GLIBC, wanted)
        x86.report(f"ok: the extra {extra} has all its wheels for aarch64 with glibc 2.17")


def old_host(work: Path, qemu: str) -> Emulated:
    """Installed by its own pip, as docs/environments.md tells a user without a network."""
    host = Emulated("arm-glibc-2.17", work)
    host.build(qemu, "2.17")
    offline = ("--no-index", "--find-links", "wheels/hf")
    host.install("--isolated", "--no-compile", *offline, "mindshard[hf]")
    host.compile()
    host.report("ok: pip install --no-index 'mindshard[hf]'")
    return host


def new_host(x86: Environment, wheel: str, qemu: str) -> Emulated:
    """Installed from outside, which is quicker."""
    host = Emulated("arm-glibc-2.28", x86.work)
    host.build(qemu, "2.28")
    wanted = (f"{wheel}[hf]", "fastokens", "mindspore==2.10.0")
    x86.install("--no-compile", "--target", host.site_packages, *NEW_GLIBC, *wanted)
    host.compile()
    return host


def compare(x86: Environment, host: Emulated) -> None:
    host.check("arm.conversions", host.name)
    host.report(x86.python("-m", "tools.compat.arm.same_files", host.name, x86.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qemu", required=True, help="QEMU's user-mode emulator for aarch64")
    options = parser.parse_args()
    for program in (options.qemu, "micromamba", "unshare"):
        if not shutil.which(program):
            sys.exit(f"{program} is not found. docs/environments.md says what the Arm checks need.")
    qemu = os.path.abspath(str(shutil.which(options.qemu)))

    work = new_work_folder()
    x86 = Environment("x86", work)
    x86.create(sys.executable, "--upgrade", "pip")  # an old one is slow to find the old wheels
    x86.install("--no-compile", TORCH)
    wheel = build_wheel(x86)
    x86.install("--no-compile", f"{wheel}[hf]")
    download_extras(x86, wheel)
    x86.check("arm.inputs", str(ROOT))
    x86.check("arm.conversions", x86.name, "--reference")

    compare(x86, old_host(work, qemu))
    compare(x86, host := new_host(x86, wheel, qemu))
    host.check("arm.digests", "write", host.name, x86.name)
    x86.check("arm.digests", "check", host.name, x86.name)

    shutil.rmtree(work)  # after a failure it stays, to be looked at
    print("No check failed on emulated Arm.")


if __name__ == "__main__":
    main()

"""`make compat`: installs mindshard into the environments that users have, and checks its rows.

It needs only the standard library. The checks run inside each environment, on the installed wheel.
"""

import argparse
import configparser
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TORCH = "torch==2.13.0"
LLAMA_FACTORY_NEEDS = (
    "accelerate==1.11.0", "datasets==4.0.0", "peft==0.18.1", "transformers==5.6.0", "trl==0.24.0",
    "omegaconf", "pillow", "protobuf", "pydantic", "sentencepiece", "tiktoken",
)  # fmt: skip


@dataclass
class Environment:
    """A new virtual environment. `work` holds the wheel, the tools, the inputs and the outputs."""

    name: str
    work: Path

    def create(self, python: str, *requirements: str) -> None:
        run(self.work, python, "-m", "venv", self.name)
        self.install(*requirements)

    def python(self, *arguments: str) -> str:
        return run(self.work, str(self.work / self.name / "bin/python"), *arguments)

    def install(self, *requirements: str) -> None:
        print(f"{self.name}: pip install {' '.join(requirements)}", file=sys.stderr)
        self.python("-m", "pip", "install", *requirements)

    def versions(self) -> dict[str, str]:
        listed = json.loads(self.python("-m", "pip", "list", "--format", "json"))
        return {entry["name"].lower(): entry["version"] for entry in listed}

    def install_and_change_nothing(self, requirement: str) -> None:
        before = self.versions()
        self.install(requirement)
        if changed := changes(before, self.versions()):
            sys.exit(f"Installing {requirement} changed: {', '.join(changed)}.")
        self.python("-m", "pip", "check")
        self.report(f"ok: {Path(requirement).name} changes none of {len(before)} packages")

    def check(self, tool: str, *arguments: str) -> None:
        self.report(self.python("-m", f"tools.compat.{tool}", *arguments))

    def report(self, output: str) -> None:
        for line in output.splitlines():
            if line.startswith(("ok: ", "not run: ")):  # MindSpore prints its logs here too
                print(f"{self.name:<16} {line}", flush=True)


def run(folder: Path, *command: str) -> str:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout[-2000:]}{result.stderr[-4000:]}\nFailed: {' '.join(command)}")
    return result.stdout


def changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [
        f"{name} {version} to {after.get(name, 'nothing')}"
        for name, version in before.items()
        if after.get(name) != version
    ]


def setup_cfg() -> configparser.ConfigParser:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup


def requirements(*extras: str) -> list[str]:
    """Those of the core and of some extras, as setup.cfg has them."""
    setup = setup_cfg()
    lists = [setup["options"]["install_requires"]]
    lists += [setup["options.extras_require"][extra] for extra in extras]
    return [line for text in lists for line in text.splitlines() if line]


def new_work_folder() -> Path:
    """The checks run there, so they need the assets by an absolute path."""
    if assets := os.environ.get("MINDSHARD_ASSETS"):
        os.environ["MINDSHARD_ASSETS"] = os.path.abspath(assets)
    work = ROOT / ".compat"
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(ROOT / "tools", work / "tools")
    return work


def build_wheel(builder: Environment) -> str:
    """From a copy, so that no stale `build` folder takes part."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "out", "output")
    shutil.copytree(ROOT, builder.work / "source", ignore=ignored)
    builder.python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
    [wheel] = builder.work.glob("dist/*.whl")
    return f"dist/{wheel.name}"


def runs(python: str) -> bool:
    return bool(shutil.which(python)) and subprocess.run([python, "-c", ""]).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python310", required=True, help="for the oldest libraries")
    parser.add_argument("--python39", required=True, help="for MindSpore 2.0")
    parser.add_argument(
        "--checkout",
        action="append",
        default=[],
        help="a MindFormers checkout, whose research/ folder has classes that the wheel lacks",
    )
    parser.add_argument("--only-updates", action="store_true", help="judge only the optimisers")
    parser.add_argument("--only-tokens", action="store_true", help="only compare others' tokens")
    options = parser.parse_args()
    is_whole = not (options.only_updates or options.only_tokens)
    checkouts = [*map(os.path.abspath, options.checkout)]
    if sys.version_info >= (3, 12):
        sys.exit("MindSpore 2.7.1 needs Python 3.10 or 3.11. Name one: make compat PYTHON=PATH")
    for variable, python in (("PYTHON310", options.python310), ("PYTHON39", options.python39)):
        if is_whole and not runs(python):
            sys.exit(f"{python} does not run. Name that Python: make compat {variable}=PATH")
    if options.only_tokens and not os.environ.get("MINDSHARD_ASSETS"):
        sys.exit("Comparing tokens needs real corpora and vocabularies. Set MINDSHARD_ASSETS.")

    work = new_work_folder()
    judge = Environment("mindformers-1.3", work)
    judge.create(sys.executable, "mindformers==1.3.2", "mindspore==2.7.0", TORCH)
    wheel = build_wheel(judge)
    judge.install(wheel)
    if is_whole or options.only_updates:
        judge.check("updates", *checkouts)
    if is_whole:
        check_rows(work, wheel, options.python310, options.python39)
    if is_whole or options.only_tokens:
        check_tokens(judge, wheel, checkouts)

    shutil.rmtree(work)  # after a failure it stays, to be looked at
    print("No check failed.")


def check_rows(work: Path, wheel: str, python310: str, python39: str) -> None:
    trainer = Environment("mindformers-1.7", work)
    trainer.create(sys.executable, "mindformers==1.7.0", "mindspore==2.7.1")
    trainer.check("expected", str(ROOT))
    trainer.install_and_change_nothing(wheel)
    if "fastokens" in trainer.versions():
        sys.exit("fastokens is installed, so this cannot show that conversion works without it.")
    trainer.check("convert", "core")
    trainer.check("read_back", "core", "--mindformers")
    trainer.install_and_change_nothing(f"{wheel}[vision,mindspore]")
    trainer.install_and_change_nothing("fastokens")
    trainer.check("convert", "extras", "--same-as", "core")

    oldest = Environment("oldest", work)
    floors = [line.replace(">=", "==") for line in requirements("vision")]
    oldest.create(python310, *floors, "fastokens==0.3.5")
    oldest.install_and_change_nothing(f"{wheel}[vision]")
    oldest.check("convert", "oldest", "--same-as", "core")

    reader = Environment("mindspore-2.0", work)
    # It cannot be imported with later releases of these two, but does not say so.
    reader.create(python39, "mindspore==2.0.0", "numpy<2", "pillow<10")
    reader.check("read_back", "core")


def check_tokens(mindformers: Environment, wheel: str, checkouts: list[str]) -> None:
    if not os.environ.get("MINDSHARD_ASSETS"):
        mindformers.report("not run: other tools' tokens, which need MINDSHARD_ASSETS")
        return
    mindformers.check("tokens.records")
    mindformers.check("tokens.by_belle_script", *checkouts)

    factory = Environment("llama-factory", mindformers.work)
    factory.create(sys.executable, TORCH, *LLAMA_FACTORY_NEEDS)
    # Its other requirements are for its web pages and for media, and bring a CUDA build of torch.
    factory.install("--no-deps", "llamafactory==0.9.5", "torchaudio==2.11.1")
    for library in (factory.work / factory.name).glob("lib/*/site-packages/torchaudio/lib/*.so"):
        library.unlink()  # it loads only beside CUDA, and torchaudio can be imported without it
    factory.check("tokens.by_llama_factory")

    trl = Environment("trl", mindformers.work)
    trl.create(sys.executable, TORCH, "trl==1.20.0", f"{wheel}[hf]")
    trl.check("tokens.by_trl")
    trl.check("tokens.compare")


if __name__ == "__main__":
    main()

import runpy
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
EXTRAS = {
    "dicom": ["pydicom>=3", "python-gdcm"],
    "onnx": ["onnx", "onnxruntime"],
    "dino": ["transformers>=4.38"],
    "mha": ["SimpleITK"],
}


def requirements(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


class BuildWithMimFiles(build_py):
    """`mim train mmikl` looks for the scripts and configs in the package's ``.mim`` folder."""

    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, "mmikl", ".mim")
        for folder in ("configs", "tools"):
            left_out = shutil.ignore_patterns("__pycache__", "run.sh")
            shutil.copytree(ROOT / folder, target / folder, ignore=left_out, dirs_exist_ok=True)
        shutil.copy(ROOT / "model-index.yml", target)


setup(
    cmdclass={"build_py": BuildWithMimFiles},
    name="mmikl",
    version=runpy.run_path(str(ROOT / "mmikl" / "version.py"))["__version__"],
    description="Teach an OpenMMLab model new labels without its old data",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_packages(include=["mmikl", "mmikl.*"]),
    package_data={"mmikl": ["py.typed", "report/*.jinja"]},
    python_requires=">=3.10",
    install_requires=requirements("runtime"),
    extras_require={**EXTRAS, "dev": requirements("dev") + [line for lines in EXTRAS.values() for line in lines]},
    entry_points={"console_scripts": ["mmikl = mmikl.cli:main"]},
)

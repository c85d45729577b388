import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
SOURCE = (HERE / "sklearn_ultrasync" / "__init__.py").read_text(encoding="utf-8")

EXTRAS = {
    "plot": ["matplotlib>=3.11"],
    "xgboost": [
        'xgboost-cpu>=3.4; platform_system != "Darwin"',
        'xgboost>=3.4; platform_system == "Darwin"',
    ],
    "dask": ["dask[distributed]>=2027.1"],
}
EXTRAS["test"] = [
    *(requirement for extra in EXTRAS.values() for requirement in extra),
    "hypothesis>=6.179",
    "playwright>=1.66",
    "psutil>=7.2",
    "pytest>=9.2",
    "pytest-timeout>=2.4",
    "pytest-xdist>=3.9",
    'scikit-image>=0.26; python_version < "3.15"',  # no wheel for 3.15
]
# PocketSphinx has no wheel for Python 3.14 or later, so this extra needs a C compiler.
EXTRAS["align"] = ["pocketsphinx>=5.1"]
# Only to rebuild the bundled models. Training the open model also needs the program flite.
EXTRAS["train"] = ["huggingface_hub", "onnxruntime", "piper-tts", "praat-parselmouth"]
EXTRAS["dev"] = [
    *EXTRAS["test"],
    "import-linter>=2.18",
    "mypy>=2.5",
    "numpydoc>=1.11",
    "pydata-sphinx-theme>=0.26",
    "ruff>=0.17",
    "sphinx>=9.2",
    "sphinx-gallery>=0.22",
]

setup(
    name="sklearn-ultrasync",
    version=re.findall(r'__version__ = "(.+)"', SOURCE)[0],
    description="Synchronise ultrasound tongue video with speech, and classify tongue gestures",
    long_description=(HERE / "README.rst").read_text(encoding="utf-8"),
    long_description_content_type="text/x-rst",
    license="BSD-3-Clause AND CC-BY-NC-4.0",
    license_files=["LICENSE", "sklearn_ultrasync/models/NOTICE"],
    packages=find_packages(include=["sklearn_ultrasync*"]),
    package_data={
        "": ["*.pyi", "py.typed", "*.npz", "NOTICE", "*.txt", "*.html", "*.css", "*.js", "static/*"]
    },
    python_requires=">=3.14",
    install_requires=[
        "av>=19.2",
        "charset-normalizer>=3.5",
        "filelock>=4.7",
        "flask>=3.1",
        'h5py>=3.16; python_version < "3.15"',  # no wheel for 3.15; only ultrasync-2019 needs it
        "jinja2>=3.1",
        "joblib>=1.6",
        "lazy-loader>=0.6",
        "librosa>=1.1",
        "numpy>=2.5",  # numba, which librosa needs, supports no later release
        "pandas>=3.1",
        "pillow>=13.1",
        "platformdirs>=4.16",
        "pooch>=1.9",
        "praatio>=6.2",
        "pydicom>=3.0",
        "scikit-learn>=1.10",
        "scipy>=1.18",
        "skorch>=1.4",
        "soundfile>=0.14",
        "soxr>=1.2",
        "torch>=2.16",
        "tqdm>=4.70",
        "waitress>=3.1",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["ultrasync = sklearn_ultrasync.cli:main"]},
    classifiers=[
        "Intended Audience :: Healthcare Industry",
        "Intended Audience :: Science/Research",
        "Programming Language :: Python :: 3.14",
        "Programming Language :: Python :: 3.15",
        "Topic :: Scientific/Engineering",
        "Typing :: Typed",
    ],
)

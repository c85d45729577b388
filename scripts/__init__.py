"""Scripts that rebuild the bundled weights. Run each as a module from the repository root."""

from pathlib import Path

MODELS_DIRECTORY = Path(__file__).parents[1] / "sklearn_ultrasync" / "models"

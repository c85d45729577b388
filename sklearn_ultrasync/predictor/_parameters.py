"""The parameters of a predictor whose ``pipeline=None`` stands for a default pipeline."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ..embedder import make_default_pipeline
from ..preprocessing import UtteranceEstimator


class DefaultPipelineEstimator(UtteranceEstimator):
    """Exposes the ``pipeline__`` parameters and the metadata routing of the default pipeline."""

    pipeline: Pipeline | None
    random_state: int | np.random.RandomState | None
    #: The names of the ``pipeline__`` parameters that have been set on the default pipeline.
    _pipeline_edits: tuple[str, ...] = ()
    #: The parameters that the default pipeline depends on.
    _DEFAULT_PIPELINE_PARAMETERS: tuple[str, ...] = ("random_state",)

    def make_default_pipeline(self) -> Pipeline:
        """Return the pipeline that stands for ``pipeline=None``.

        Returns
        -------
        Pipeline
            Unfitted.
        """
        return make_default_pipeline(self.random_state)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Include those of the pipeline, which with ``pipeline=None`` is the default one.

        Returns
        -------
        dict
        """
        params = super().get_params(deep)
        if deep and self.pipeline is None:
            with suppress(OSError, TypeError, ValueError):  # fit reports an invalid parameter
                defaults = self.make_default_pipeline().get_params()
                params |= {f"pipeline__{name}": value for name, value in defaults.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        Parameters
        ----------
        **params
            ``pipeline__...`` also works with ``pipeline=None``, and then edits the default one.

        Returns
        -------
        self
        """
        nested = {name: value for name, value in params.items() if "__" in name}
        own = {name: value for name, value in params.items() if name not in nested}
        edits = {name: value for name, value in nested.items() if name.startswith("pipeline__")}
        if "pipeline" in own:
            self._pipeline_edits = ()
        elif self._pipeline_edits and own.keys() & self._DEFAULT_PIPELINE_PARAMETERS:
            # Rebuild the default pipeline and reapply its edits, so call order does not matter.
            current = self.get_params()
            edits = {name: current[name] for name in self._pipeline_edits} | edits
            self.pipeline = None
        self._set_own_params(own)
        uses_default_pipeline = self.pipeline is None or bool(self._pipeline_edits)
        if edits and uses_default_pipeline:
            self.pipeline = self._get_pipeline()
            self._pipeline_edits = tuple(dict.fromkeys([*self._pipeline_edits, *edits]))
        return super().set_params(**(nested | edits))

    def _set_own_params(self, params: dict[str, Any]) -> None:
        """Set parameters without building the default pipeline, which may load a model."""
        valid_names = list(self.get_params(deep=False))
        for name, value in params.items():
            if name not in valid_names:
                raise ValueError(
                    f"Invalid parameter {name!r} for estimator {type(self).__name__}. Valid "
                    f"parameters are: {valid_names}."
                )
            setattr(self, name, value)

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()
        if self._pipeline_edits:
            cloned._pipeline_edits = self._pipeline_edits
        return cloned

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing, which passes the metadata that the steps request to the pipeline.

        Returns
        -------
        MetadataRouter
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
        return router.add(pipeline=self._get_pipeline(), method_mapping=fit_to_fit)

    def _get_pipeline(self) -> Pipeline:
        """Return the unfitted pipeline: the parameter, or else the default."""
        return self.make_default_pipeline() if self.pipeline is None else self.pipeline

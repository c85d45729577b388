"""The base classes of estimators whose input is a list of utterances."""

from collections.abc import Iterator
from contextlib import contextmanager

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackContext, CallbackSupportMixin
from sklearn.utils import Tags


class UtteranceEstimator(CallbackSupportMixin, BaseEstimator):
    """Base class of estimators whose X is a list of utterances or of features, not an array."""

    # No metadata is passed on to scikit-learn's callbacks, so none is requested for them.
    get_metadata_routing = BaseEstimator.get_metadata_routing

    @contextmanager
    def _report_fit(
        self, X: object, y: object, subtask_count: int = 0
    ) -> Iterator[CallbackContext]:
        """Report the block to scikit-learn's callbacks. The caller needs ``@with_callbacks``."""
        context = self._init_callback_context(max_subtasks=subtask_count)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        yield context
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})

    @contextmanager
    def _report_subtask(self, context: CallbackContext, name: str) -> Iterator[CallbackContext]:
        """Report the block as a subtask of `context`."""
        subcontext = context.subcontext(task_name=name)
        subcontext.call_on_fit_task_begin(estimator=self)
        yield subcontext
        subcontext.call_on_fit_task_end(estimator=self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = False
        return tags


class StatelessTransformer(TransformerMixin, UtteranceEstimator):
    """Base class of transformers that learn nothing from the data."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

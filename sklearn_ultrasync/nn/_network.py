"""The base class of the networks, the embedder's module protocol, and operations on weights."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, SupportsIndex

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_GENERATOR_LOCK = threading.RLock()


class TwoStreamModule(Protocol):
    """What ``UltraSyncEmbedder(module=...)`` requires of a ``torch.nn.Module``.

    This is a structural protocol: a module does not inherit from it. In addition to the
    ``module__`` parameters, the constructor receives any of these that its signature declares:
    ``frame_shape``, the (frames, scanlines, samples) of a training window; ``audio_shape``, its
    (steps, coefficients); ``n_mels``, the coefficients alone; ``ratio``, the audio steps for each
    frame; and ``signed_frames`` and ``signed_audio``, whether a ``StreamTransformer`` gives that
    stream negative values.

    A module or a criterion may declare its input in the class attributes ``features`` (of
    ``MFCCWindower``) and ``negatives`` (of ``PairSampler``). A fit then rejects other input.

    Attributes
    ----------
    audio_hop : int
        The audio steps from one vector of :meth:`embed_audio` to the next. It divides ``ratio``.

    See Also
    --------
    PaperNetwork, GatedNetwork, CompactNetwork : The built-in implementations.
    """

    audio_hop: int

    def forward(self, ultrasound: Tensor, audio: Tensor) -> Any:
        """Process a batch of training windows.

        Parameters
        ----------
        ultrasound : Tensor of shape (batch, frames, scanlines, samples)
        audio : Tensor of shape (batch, steps, coefficients)

        Returns
        -------
        object
            The first argument of the criterion. The labels are the second.
        """

    def embed_ultrasound(self, frames: Tensor, hop: int = 1) -> Tensor:
        """Embed the ultrasound of a whole recording.

        Parameters
        ----------
        frames : Tensor of shape (frames, scanlines, samples)
        hop : int, default=1
            Frames from one embedding to the next.

        Returns
        -------
        Tensor of shape (embeddings, dimensions)
        """

    def embed_audio(self, features: Tensor) -> Tensor:
        """Embed the audio of a whole recording.

        Parameters
        ----------
        features : Tensor of shape (steps, coefficients)

        Returns
        -------
        Tensor of shape (embeddings, dimensions)
            One embedding every ``audio_hop`` steps.
        """


class Network(nn.Module):
    """A module that can be rebuilt from its constructor's arguments and its weights.

    Its pickle holds nothing else, so it loads on any device and under any version of torch.

    Parameters
    ----------
    **config
        The arguments of the subclass's constructor.
    """

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copy the ``state_dict`` to NumPy arrays.

        Returns
        -------
        dict of str to ndarray
        """
        return {name: np.array(value.cpu().numpy()) for name, value in self.state_dict().items()}

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not type(self).__module__.startswith("sklearn_ultrasync."):
            # A user's subclass has its own constructor arguments, so it is pickled with its
            # submodules. Those pickles fix the module path and attributes of each layer class.
            return super().__reduce_ex__(protocol)
        return rebuild_network, (type(self), self.config, self.get_weights())


class _SkipInitialisation(TorchFunctionMode):
    """Skip the functions of ``torch.nn.init``, which on the meta device import sympy."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def rebuild_network[N: nn.Module](
    network_class: type[N], config: dict[str, Any], weights: dict[str, np.ndarray]
) -> N:
    """Construct a network and load its weights.

    Parameters
    ----------
    network_class : type
    config : dict
        The arguments of its constructor.
    weights : dict of str to ndarray
        Its ``state_dict``, in any floating-point precision.

    Returns
    -------
    torch.nn.Module
        The network, in evaluation mode.
    """
    # The meta device allocates no memory, whatever sizes a model file declares.
    with torch.device("meta"), _SkipInitialisation():
        network = network_class(**config)
    placeholders = network.state_dict()
    tensors = {
        name: torch.tensor(value, dtype=placeholders[name].dtype).contiguous()
        for name, value in weights.items()
    }
    network.load_state_dict(tensors, assign=True)
    return network.eval()


def interpolate_weights(network: nn.Module, initial: nn.Module, fraction: float) -> None:
    """Interpolate linearly, in place, between fine-tuned weights and their initial values.

    Parameters
    ----------
    network : torch.nn.Module
        The fine-tuned network, which is modified.
    initial : torch.nn.Module
        The same architecture before fine-tuning.
    fraction : float
        0 leaves `network` unchanged, and 1 restores `initial`.
    """
    initial_weights = initial.state_dict()
    for name, weight in network.state_dict().items():
        if weight.is_floating_point():
            weight.lerp_(initial_weights[name], fraction)


@contextmanager
def use_seed(seed: int, *, gpu: bool = False) -> Iterator[None]:
    """Seed torch's global generator inside the block, and restore its state afterwards.

    Dropout and weight initialisation accept no generator argument, and all threads share the
    global one, so the block holds a lock.

    Parameters
    ----------
    seed : int
    gpu : bool, default=False
        Also restore the generators of the CUDA devices.
    """
    devices = range(torch.cuda.device_count()) if gpu else []
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=devices):
        torch.manual_seed(seed)
        yield

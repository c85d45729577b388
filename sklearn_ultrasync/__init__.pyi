from .adaptation import SelfTrainingPredictor as SelfTrainingPredictor
from .correlation import CorrelationEmbedder as CorrelationEmbedder
from .embedder import UltraSyncEmbedder as UltraSyncEmbedder
from .exceptions import RecordingError as RecordingError
from .feature_extraction import EmbeddingTransformer as EmbeddingTransformer
from .models import load_model as load_model
from .models import make_ultrasync_pipeline as make_ultrasync_pipeline
from .models import save_model as save_model
from .predictor import OffsetPredictor as OffsetPredictor
from .preprocessing import MFCCWindower as MFCCWindower
from .preprocessing import PairSampler as PairSampler
from .preprocessing import StreamTransformer as StreamTransformer
from .preprocessing import UltrasoundDecimator as UltrasoundDecimator
from .utterance import Utterance as Utterance

__version__: str

from . import datasets as datasets
from . import estimators as estimators
from . import get as get
from . import io as io
from . import pl as pl
from . import tl as tl
from ._messages import ConvergenceWarning as ConvergenceWarning
from .io import read_expression as read_expression
from .io import read_markers as read_markers
from .io import write_model as write_model

__version__: str

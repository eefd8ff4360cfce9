from ._expression import read_expression as read_expression
from ._markers import read_markers as read_markers
from ._model import write_model as write_model

"""One test body for every back end. A test class inherits it and sets `backend` and `device`."""

from tests.backends.contract.rules import EntropyRules
from tests.backends.contract.summaries import Summaries
from tests.backends.contract.upemd import Upemd
from tests.backends.contract.values import EntropyValues


class BackendContract(EntropyValues, EntropyRules, Summaries, Upemd):
    """All that a back end must do."""

"""How a configuration's seeds ended, as a condition on the rows of a ranking."""

from dlstm.analysis.ranking import HAS_SCORE as HAS_SCORE

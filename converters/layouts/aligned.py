"""Each label stands at its own token, and the model shifts. For the sample Q Q A A, with S = 4:

input_ids   Q  Q  A  A  pad
labels      -  -  A  A  -
"""

from converters.layouts.causal import CausalLayout
from converters.layouts.rows import RowSettings
from converters.layouts.targets import ALIGNED


class Aligned(CausalLayout):
    name = ALIGNED

    def row_length(self, settings: RowSettings) -> int:
        return settings.seq_length + 1

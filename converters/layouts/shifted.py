"""Each label is the next token, and nothing shifts again. For the sample Q Q A A, with S = 5:

input_ids   Q  Q  A  A  pad
labels      -  A  A  -  -

In a full row, the sample's last token is stored only as a label.
"""

from converters.layouts.causal import CausalLayout
from converters.layouts.targets import SHIFTED


class Shifted(CausalLayout):
    name = SHIFTED
    labels_shifted = True

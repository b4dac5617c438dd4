"""`python -m benches.interruption`: print every figure, and the clips that went wrong."""

import json

from benches.interruption.run import measure

print(json.dumps(measure(), indent=2, ensure_ascii=False))

"""Write the kept model files and their predictions: `python -m tests.saved.regenerate [KIND...]`.

These files stand for the ones that users hold. Once a release has shipped them, add new kinds here
but do not write the old ones again: a release that cannot open them must learn to.
"""

import sys

import outlive as ol
from tests.saved.kinds import FILES, KINDS

if __name__ == "__main__":
    for name in sys.argv[1:] or KINDS:
        fit = KINDS[name].fitted()
        KINDS[name].predict(fit).to_csv(FILES / f"{name}.csv", index=False)
        print(ol.save(fit, FILES / f"{name}.json").name)

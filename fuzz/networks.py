"""Fuzz the readers and writers of network files. It needs ``pip install atheris``, and is not part of CI.

    mkdir -p build/corpus
    python -m fuzz.networks build/corpus tests/data/networks -max_total_time=180 -timeout=5

Any bytes must either be refused with one of the package's errors, or give a network that survives being written and
read back in every format. Keep each input that breaks this as a test.
"""

import sys
import warnings

import atheris
import numpy as np

from pgm_discrim.io.networks.writer import with_names

with atheris.instrument_imports(include=["pgm_discrim.io.networks"]):
    import pgm_discrim as pgd
    from pgm_discrim.io.networks.reader import network_text, parse_network
    from pgm_discrim.io.networks.renaming import writable
    from pgm_discrim.io.networks.writer import FORMATS


def tables(network):
    return {cpd.variables: cpd.values.tobytes() for cpd in network.cpds.values()}


@atheris.instrument_func
def check(data):
    try:
        network = parse_network(network_text(data, "fuzz"), "fuzz")
    except (pgd.FileError, pgd.TooLargeError) as error:
        if not str(error).startswith("fuzz"):
            raise
        return
    for cpd in network.cpds.values():
        assert cpd.values.shape == tuple(len(network.states(name)) for name in cpd.variables)
        assert cpd.values.min() >= 0
        assert np.allclose(cpd.values.sum(axis=0), 1, rtol=0, atol=0.011)
    for lines, rules in dict.fromkeys(FORMATS.values()):
        written = with_names(network, writable(network.space, rules)[0])
        again = parse_network("\n".join(lines(written)), "written")
        assert again.space.state_names() == written.space.state_names()
        assert tables(again) == tables(written)


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", pgd.PgmDiscrimWarning)
    pgd.set_limits(memory=2**24)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()

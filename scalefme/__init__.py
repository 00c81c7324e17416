"""Labels and embeddings from few labels and more data than fits one machine."""

import lazy_loader

__version__ = "0.3.0"

# The stub beside this file lists the public names. Each is imported on first use, since the
# numerical libraries take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

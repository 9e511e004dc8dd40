"""Network files. Each format's parser fills a ``NetworkBuilder``, which becomes a ``Network``."""

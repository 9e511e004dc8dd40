"""Other libraries' boosted models, read from their own dumps and attributes. None of them is imported."""
